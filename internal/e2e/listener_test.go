package e2e

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
)

func TestTheAPIOverTLS(t *testing.T) {
	own := newIdentity(t, "doorbell", nil)
	n := onSQLite(t).start(func(c *server.Config) {
		c.TLSCert, c.TLSKey, c.EgressIPs = fileWith(t, own.certPEM), fileWith(t, own.keyPEM), []string{"192.0.2.1", " 2001:db8::/64"}
	})
	n.http.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: own.pool()}}
	n.publish("a", "t", "1")
	if ips := get[api.Meta](n.withKey(""), "/v1/meta").EgressIPs; !strings.HasPrefix(n.url, "https://") || !slices.Equal(ips, []string{"192.0.2.1", "2001:db8::/64"}) {
		t.Errorf("%s says that it sends from %q", n.url, ips)
	}
}

// stall opens a connection, writes the start of a request, and no more.
func (c *client) stall(start string) net.Conn {
	c.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.url, "http://"))
	check(c.t, err)
	c.t.Cleanup(func() { conn.Close() })
	check(c.t, conn.SetDeadline(time.Now().Add(patience/2)))
	_, err = io.WriteString(conn, start)
	check(c.t, err)
	return conn
}

func postHead(path, key, framing string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: doorbell\r\nAuthorization: Bearer %s\r\n%s\r\n\r\n", path, key, framing)
}

func TestSlowHeadersAreCutOff(t *testing.T) {
	n := onSQLite(t).start()
	conn := n.stall("GET /healthz HTTP/1.1\r\nHost: door")
	n.publish("a", "t", "1")
	if _, err := io.ReadAll(conn); err != nil {
		t.Errorf("the connection was kept: %v", err)
	}
}

func TestRequestsAreRefusedBeforeTheirBodyIsRead(t *testing.T) {
	n := onSQLite(t).start()
	const huge, path = "Content-Length: 1000000000", "/v1/webhook_endpoints"
	for start, want := range map[string]int{
		postHead("/v1/events", adminKey, huge):                                                          413,
		postHead("/v1/events/batch", adminKey, huge):                                                    413,
		postHead(path, adminKey, huge):                                                                  413,
		postHead(path, "unknown", huge):                                                                 401,
		postHead(path, adminKey, "X: "+strings.Repeat("x", 40<<10)):                                     431,
		postHead(path, adminKey, "Transfer-Encoding: chunked") + "fffff\r\n" + strings.Repeat(" ", 3e5): 413,
	} {
		conn := n.stall(start)
		reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
		check(t, err)
		conn.Close()
		if reply.Body.Close(); reply.StatusCode != want {
			t.Errorf("%.150q: got %d, want %d", start, reply.StatusCode, want)
		}
	}
}

func TestStalledUploadsCostOnlyTheirAccount(t *testing.T) {
	n := onSQLite(t).start()
	const path = "/v1/webhook_endpoints"
	key := n.makeKey("account", "slow").Key
	await(t, "the account's budget to run out", func() bool {
		for range 4 {
			n.stall(postHead(path, key, "Content-Length: 262144"))
		}
		return n.withKey(key).call("POST", path, "{}").status == http.StatusServiceUnavailable
	})
	n.publish("a", "t", "1")
	n.withKey(n.makeKey("account", "a").Key).createEndpoint(object{"url": n.url})
}
