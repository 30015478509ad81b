package chaos

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sys/unix"
)

// listenHealthy serves every healthy endpoint, at its index among the targets.
func (c *campaign) listenHealthy() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.check(err)
	server := &fasthttp.Server{Handler: c.receive, Logger: quiet{}}
	go func() { _ = server.Serve(listener) }() // until Shutdown
	c.t.Cleanup(func() { c.check(server.Shutdown()) })
	return "http://" + listener.Addr().String()
}

// quiet drops the complaints about connections that a kill cut.
type quiet struct{}

func (quiet) Printf(string, ...any) {}

func (c *campaign) receive(call *fasthttp.RequestCtx) {
	header, body := &call.Request.Header, call.PostBody()
	index, _ := strconv.Atoi(string(call.Path()[1:]))
	sequence, _ := strconv.ParseInt(string(header.Peek("Webhook-Sequence")), 10, 32)
	to, id := c.targets[index], string(header.Peek("Webhook-Id"))
	to.account.mu.Lock()
	defer to.account.mu.Unlock()

	mac := hmac.New(sha256.New, to.key)
	mac.Write([]byte(id + "." + string(header.Peek("Webhook-Timestamp")) + "."))
	mac.Write(body)
	envelope, data, _ := bytes.Cut(bytes.TrimSuffix(body, []byte("}")), []byte(`,"data":`))
	number, whole := to.account.numberIn(data)
	switch {
	case string(header.Peek("Webhook-Signature")) != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)):
		c.complain("%s came to %s with a wrong signature", id, to.id)
	case !whole || !bytes.HasPrefix(envelope, []byte(`{"id":"`+id+`","type":"t","account":"`+to.account.name+`"`)):
		c.complain("%s came to %s of %s as %q", id, to.id, to.account.name, body)
	case !c.sight(to, number, id, int32(sequence)):
		call.SetStatusCode(http.StatusInternalServerError)
	}
}

func keyOf(secret string) []byte {
	key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_")) // a wrong key verifies nothing
	return key
}

// hostility is a way to answer badly: with a start, then with more of the same until the sender hangs up.
type hostility struct {
	name, start, more string
	pause             time.Duration
	succeeds          bool
}

const (
	closing    = "Connection: close\r\nContent-Length: 0\r\n\r\n"
	closedPort = "closed-port"
)

var hostilities = []*hostility{
	{name: closedPort},
	{name: "reset"},
	{name: "silent", pause: 2 * time.Second},
	{name: "not-http", start: "\x00\xffhello\r\n\r\n"},
	{name: "forbidden", start: "HTTP/1.1 403 No\r\n" + closing},
	{name: "gone", start: "HTTP/1.1 410 Gone\r\n" + closing},
	{name: "redirect", start: "HTTP/1.1 307 There\r\nLocation: /elsewhere\r\n" + closing},
	{name: "retry-after", start: "HTTP/1.1 429 Later\r\nRetry-After: 99999999999999999999\r\n" + closing},
	{name: "endless-headers", start: "HTTP/1.1 200 OK\r\n", more: "X-Filler: " + strings.Repeat("x", 4000) + "\r\n"},
	{name: "endless-103", more: "HTTP/1.1 103 Early Hints\r\n\r\n", pause: 5 * time.Millisecond},
	{name: "endless-body", start: "HTTP/1.1 200 OK\r\n\r\n", more: strings.Repeat("x", 4000), pause: time.Millisecond, succeeds: true},
	{name: "dripping-body", start: "HTTP/1.1 200 OK\r\n\r\n", more: "x", pause: 100 * time.Millisecond, succeeds: true},
	{name: "not-text", start: "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\n\x00\xff\xe2\x82", succeeds: true},
}

// listenHostile returns what gives a hostility's URL.
func (c *campaign) listenHostile() func(*hostility) string {
	routes := http.NewServeMux()
	for _, h := range hostilities {
		routes.Handle("/"+h.name, h)
	}
	routes.HandleFunc("/elsewhere", func(http.ResponseWriter, *http.Request) { c.complain("a redirect was followed") })
	server := httptest.NewServer(routes)
	c.t.Cleanup(server.Close)
	closed := c.reservePort()
	return func(h *hostility) string {
		if h.name == closedPort {
			return fmt.Sprint("http://127.0.0.1:", closed)
		}
		return server.URL + "/" + h.name
	}
}

// reservePort binds a port without listening, so that it refuses and nobody else can take it.
func (c *campaign) reservePort() int {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	c.check(err)
	c.t.Cleanup(func() { c.check(unix.Close(socket)) })
	c.check(unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := unix.Getsockname(socket)
	c.check(err)
	return address.(*unix.SockaddrInet4).Port
}

func (h *hostility) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	_, _ = io.Copy(io.Discard, request.Body) // the sender may have been killed
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	if h.start == "" {
		_ = conn.(*net.TCPConn).SetLinger(0) // closing then resets
	}
	_, err = io.WriteString(conn, h.start)
	for time.Sleep(h.pause); err == nil && h.more != ""; time.Sleep(h.pause) {
		_, err = io.WriteString(conn, h.more)
	}
}
