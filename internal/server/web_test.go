package server

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
)

// pipes is a listener without sockets, so that a test's clock can jump.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }

func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

// servePipes answers 200 once it has read a whole body, and after the time that the query gives.
func servePipes(t *testing.T, connections int) pipes {
	listener := make(pipes)
	web := newWebServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, err := io.ReadAll(request.Body); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
		delay, _ := time.ParseDuration(request.URL.RawQuery)
		time.Sleep(delay)
	}), connections)
	web.Protocols = new(http.Protocols)
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = web.Serve(listener) }()
	t.Cleanup(func() {
		web.Close()
		time.Sleep(time.Second) // net/http lingers after a refusal
	})
	return listener
}

func (p pipes) dial(start string) net.Conn {
	near, far := net.Pipe()
	p <- far
	write(near, start)
	return near
}

func write(conn net.Conn, text string) {
	if text != "" {
		go func() { _, _ = io.WriteString(conn, text) }()
	}
	synctest.Wait()
}

// finish sends the rest of a request, and returns the status, or zero if the connection was closed.
func finish(conn net.Conn, rest string) int {
	write(conn, rest)
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0
	}
	defer synctest.Wait()
	defer reply.Body.Close()
	return reply.StatusCode
}

const (
	wholeCall   = "GET / HTTP/1.1\r\nHost: doorbell\r\n\r\n"
	stalledCall = "POST / HTTP/1.1\r\nHost: doorbell\r\nContent-Length: 1\r\n\r\n"
)

func TestTheTimeoutsFromBothSides(t *testing.T) {
	slowly := func(start, rest string) func(pipes, time.Duration) int {
		return func(p pipes, pause time.Duration) int {
			conn := p.dial(start)
			time.Sleep(pause)
			return finish(conn, rest)
		}
	}
	for name, limit := range map[string]struct {
		most time.Duration
		try  func(pipes, time.Duration) int
	}{
		"silence": {10 * time.Second, slowly("", wholeCall)},
		"headers": {10 * time.Second, slowly(wholeCall[:20], wholeCall[20:])},
		"body":    {time.Minute, slowly(stalledCall, "1")},
		"reply": {2 * time.Minute, func(p pipes, pause time.Duration) int {
			return finish(p.dial(""), strings.Replace(wholeCall, "/", "/?"+pause.String(), 1))
		}},
		"idle": {2 * time.Minute, func(p pipes, pause time.Duration) int {
			conn := p.dial("")
			finish(conn, wholeCall)
			time.Sleep(pause)
			return finish(conn, wholeCall)
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := servePipes(t, 10)
			if within, past := limit.try(p, limit.most-time.Millisecond), limit.try(p, limit.most+time.Millisecond); within != http.StatusOK || past == http.StatusOK {
				t.Errorf("%s: %d just within %v, and %d just past it", name, within, limit.most, past)
			}
		})
	}
}

func TestAnHTTP2CallerThatReadsNothingIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := bytes.NewBufferString(http2.ClientPreface)
		_ = http2.NewFramer(start, nil).WriteSettings()
		conn := servePipes(t, 10).dial(start.String())
		time.Sleep(30*time.Second + time.Millisecond)
		if n, err := conn.Read(make([]byte, 1)); err == nil {
			t.Errorf("the connection is open, and gave %d bytes", n)
		}
	})
}

func TestAConnectionTooManyClosesTheLongestQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := servePipes(t, 3)
		want := func(what string, conn net.Conn, rest string, status int) {
			t.Helper()
			if got := finish(conn, rest); got != status {
				t.Errorf("%s: got %d, want %d", what, got, status)
			}
		}
		busy, used, silent := p.dial(stalledCall), p.dial(""), p.dial("")
		want("at the limit", used, wholeCall, http.StatusOK)
		fourth := p.dial(stalledCall)
		want("the longest quiet", silent, wholeCall, 0)
		want("one that was used since", used, wholeCall, http.StatusOK)

		write(used, stalledCall)
		want("a new one while all are busy", p.dial(""), wholeCall, 0)
		for _, conn := range []net.Conn{busy, used, fourth} {
			want("a call under way", conn, "1", http.StatusOK)
		}
		fourth.Close()
		synctest.Wait()
		want("in the place of a closed one", p.dial(""), wholeCall, http.StatusOK)
		want("the longest quiet, while there is room", busy, wholeCall, http.StatusOK)
	})
}

func TestStalledCallsKeepNobodyOutForLongerThanASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := servePipes(t, 3)
		oldest, older, old := p.dial(stalledCall), p.dial(stalledCall), p.dial(stalledCall)
		time.Sleep(time.Second - time.Millisecond)
		early := finish(p.dial(""), wholeCall)
		time.Sleep(time.Millisecond)
		first, second := p.dial(""), p.dial("")
		got := []int{early, finish(first, wholeCall), finish(second, wholeCall), finish(oldest, "1"), finish(older, "1")}
		time.Sleep(time.Second)
		// Now a quiet one has lingered too, and goes first.
		got = append(got, finish(p.dial(""), wholeCall), finish(first, wholeCall), finish(old, "1"))
		if want := []int{0, 200, 200, 0, 0, 200, 0, 200}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestOverlappingCallsOnHTTP2DoNotPassForAStalledOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := servePipes(t, 1)
		transport := &http.Transport{Protocols: new(http.Protocols), DialContext: func(context.Context, string, string) (net.Conn, error) { return p.dial(""), nil }}
		transport.Protocols.SetUnencryptedHTTP2(true)
		var calls sync.WaitGroup
		for range 5 {
			calls.Go(func() {
				request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://doorbell/?800ms", nil)
				if reply, err := transport.RoundTrip(request); err != nil {
					t.Error(err)
				} else {
					reply.Body.Close()
				}
			})
			time.Sleep(500 * time.Millisecond)
		}
		if status := finish(p.dial(""), wholeCall); status != 0 {
			t.Errorf("one too many got %d", status)
		}
		calls.Wait()
	})
}

func TestCallersGetHalfOfTheDescriptorsIfMemoryAllows(t *testing.T) {
	if few, small := budgetFor(8192, 1<<30).callers, budgetFor(1<<20, 256<<20).callers; few != 4096 || small != 4096 {
		t.Errorf("8,192 descriptors allow %d, and 256 MiB allow %d", few, small)
	}
}

func TestBodiesAndPagesEachGetAnEighthOfTheMemoryWithinBounds(t *testing.T) {
	for memory, want := range map[uint64][2]int{64: {32, 128}, 1024: {128, 128}, 4096: {256, 512}, 1 << 20: {256, 1024}} {
		if got := budgetFor(1024, memory<<20); [2]int{got.bodies >> 20, got.pages >> 20} != want {
			t.Errorf("%d MiB allow %d and %d MiB", memory, got.bodies>>20, got.pages>>20)
		}
	}
}
