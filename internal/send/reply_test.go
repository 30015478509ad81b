package send

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// statusFromPath answers /404 with 404.
func statusFromPath(w http.ResponseWriter, r *http.Request) {
	status, _ := strconv.Atoi(r.URL.Path[1:])
	w.WriteHeader(status)
}

func TestTheStatusDecides(t *testing.T) {
	verdicts := map[int]webhook.Verdict{
		200: webhook.Accepted, 201: webhook.Accepted, 202: webhook.Accepted, 204: webhook.Accepted, 299: webhook.Accepted,
		400: webhook.Rejected, 403: webhook.Rejected, 408: webhook.Rejected, 500: webhook.Rejected, 999: webhook.Rejected,
		410: webhook.Gone, 429: webhook.Throttled, 502: webhook.Down, 503: webhook.Down, 504: webhook.Down,
	}
	eachProtocol(t, func(t *testing.T, p protocol) {
		s, r := pair(t, p, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", "3")
			w.WriteHeader(http.StatusEarlyHints)
			statusFromPath(w, r)
		})
		for status, verdict := range verdicts {
			got := s.Send(t.Context(), message(t, r.URL+"/"+strconv.Itoa(status)))
			expect(t, got, verdict, "")
			if got.Status != status || got.Duration <= 0 || (got.RetryAfter == 3*time.Second) != (status == 429 || status == 503) {
				t.Errorf("%d: got %+v", status, got)
			}
		}
		r.expectCounts(t, int32(len(verdicts)), 1)
	})
}

func TestTheExcerptKeepsItsBytesAndTheConnection(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		for _, body := range []string{"ok", "\x00\xff\xfe", "x" + strings.Repeat("🔔", 5000)} {
			s, r := pair(t, p, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Encoding", "gzip") // must not be inflated
				if r.URL.Path == "/sized" {
					w.Header().Set("Content-Length", strconv.Itoa(len(body)))
				}
				w.(http.Flusher).Flush()
				_, _ = io.WriteString(w, body)
			})
			for _, path := range []string{"/sized", "/streamed", "/sized"} {
				got := s.Send(t.Context(), message(t, r.URL+path))
				expect(t, got, webhook.Accepted, "")
				if want := body[:min(len(body), webhook.MaxResponseBody)]; string(got.Body) != want {
					t.Errorf("%s: got %d bytes, want %d", path, len(got.Body), len(want))
				}
			}
			r.expectCounts(t, 3, 1)
		}
	})
}

func TestBodiesThatNeverEnd(t *testing.T) {
	t.Parallel()
	for name, pause := range map[string]time.Duration{"endless": 0, "dripping": 50 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachProtocol(t, func(t *testing.T, p protocol) {
				s, r := pair(t, p, func(w http.ResponseWriter, _ *http.Request) {
					for http.NewResponseController(w).Flush() == nil {
						_, _ = w.Write(make([]byte, 100))
						time.Sleep(pause)
					}
				})
				got := s.Send(t.Context(), message(t, r.URL))
				expect(t, got, webhook.Accepted, "")
				if len(got.Body) == 0 || len(got.Body) > webhook.MaxResponseBody || got.Duration > 3*bodyTimeout {
					t.Errorf("kept %d bytes after %s", len(got.Body), got.Duration)
				}
			})
		})
	}
}

func TestHeadersThatNeverEnd(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		s, r := pair(t, p, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			for r.URL.Path == "/hints" && r.Context().Err() == nil {
				w.WriteHeader(http.StatusEarlyHints)
			}
			for i := range 10 << 10 {
				w.Header().Set("X-"+strconv.Itoa(i), strings.Repeat("x", 1<<10))
			}
		})
		expect(t, s.Send(t.Context(), message(t, r.URL+"/hints")), webhook.Rejected, "1xx")
		if got := s.Send(t.Context(), message(t, r.URL)); p == h2 {
			expect(t, got, webhook.Down, "its limits") // HTTP/2 reports only a protocol error
		} else {
			expect(t, got, webhook.Rejected, "too large")
		}
		if n := r.requests.Load(); n != 2 {
			t.Errorf("%d requests, want 2", n)
		}
	})
}

func TestOddReplies(t *testing.T) {
	for _, c := range []struct {
		reply   string
		verdict webhook.Verdict
		reason  string
	}{
		{"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\ncut short", webhook.Accepted, ""},
		{"HTTP/1.0 200 OK\r\n\r\nuntil the close", webhook.Accepted, ""},
		{"HTTP/1.1 101 Go on\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\n", webhook.Rejected, ""},
		{"HTTP/1.1 000 None\r\n\r\n", webhook.Rejected, "not valid HTTP"},
		{marker + "\x00\xff\r\n\r\n", webhook.Rejected, "not valid HTTP"},
		{"HTTP/1.1 200 OK\r\n" + marker + "\r\n\r\n", webhook.Rejected, "not valid HTTP"},
		{"HTTP/1.1 200 OK\r\nContent-Length: " + marker + "\r\n\r\n", webhook.Rejected, "not valid HTTP"},
		{"HTTP/1.1 200 OK\r\n", webhook.Down, "closed the connection"},
		{"", webhook.Down, "was reset"},
	} {
		s, r := pair(t, plain, raw(c.reply))
		expect(t, s.Send(t.Context(), marked(t, r.URL)), c.verdict, c.reason)
		r.expectCounts(t, 1, 1)
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	second := newReceiver(t, nil).start(plain)
	s, r := pair(t, plain, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", second.URL+"/"+marker)
		statusFromPath(w, r)
	})
	for _, status := range []string{"301", "302", "307", "308"} {
		got := s.Send(t.Context(), message(t, r.URL+"/"+status))
		expect(t, got, webhook.Rejected, "not followed")
		if got.Location != second.URL+"/"+marker {
			t.Errorf("%s: got the Location %q", status, got.Location)
		}
	}
	second.expectCounts(t, 0, 0)
}

func TestALocationIsFitToStore(t *testing.T) {
	s, r := pair(t, plain, raw("HTTP/1.1 302 Found\r\nLocation: /\xff"+strings.Repeat("🔔", 5000)+"\r\n\r\n"))
	got := s.Send(t.Context(), message(t, r.URL)).Location
	if got == "" || len(got) > 2*maxLocation || !utf8.ValidString(got) {
		t.Errorf("got %d bytes: %.20q", len(got), got)
	}
}

func TestParseRetryAfter(t *testing.T) {
	now := time.Date(1994, 11, 6, 8, 49, 7, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		"3":                              3 * time.Second,
		"3601":                           time.Hour,
		strings.Repeat("9", 20):          time.Hour,
		"Sun, 06 Nov 1994 08:49:37 GMT":  30 * time.Second,
		"Sunday, 06-Nov-94 08:49:37 GMT": 30 * time.Second,
		"Sun Nov  6 08:49:37 1994":       30 * time.Second,
		"Fri, 31 Dec 9999 23:59:59 GMT":  time.Hour,
		"Sat, 05 Nov 1994 08:49:37 GMT":  0,
		strings.Repeat("9", 20) + "x":    0,

		"": 0, "0": 0, "-5": 0, "+5": 0, "1.5": 0, "soon": 0,
	} {
		if got := parseRetryAfter(value, now); got != want {
			t.Errorf("%q: got %s, want %s", value, got, want)
		}
	}
}
