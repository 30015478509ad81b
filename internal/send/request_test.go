package send

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	official "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/doorbellhq/doorbell/internal/egress"
	"github.com/doorbellhq/doorbell/internal/webhook"
	"github.com/doorbellhq/doorbell/signature"
)

type arrival struct {
	*http.Request
	body []byte
}

// recorder returns a handler, and a function that sends a message and returns what arrived.
func recorder(t *testing.T) (http.HandlerFunc, func(*Sender, Message) (arrival, webhook.Result)) {
	arrivals := make(chan arrival, 1)
	handler := func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		arrivals <- arrival{r, body}
	}
	return handler, func(s *Sender, m Message) (arrival, webhook.Result) {
		t.Helper()
		result := s.Send(t.Context(), m)
		if result.Status != http.StatusOK {
			t.Fatalf("not delivered: %+v", result)
		}
		return <-arrivals, result
	}
}

func officiallyVerified(secret string, body []byte, header http.Header) bool {
	judge, err := official.NewWebhook(secret)
	return err == nil && judge.Verify(body, header) == nil
}

func TestDataKeepsItsBytes(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		handler, deliver := recorder(t)
		s, r := pair(t, p, handler)
		all := []string{`{"z":1, "a":2,"z":4}`, `9007199254740993`, `1.10`, `1e308`, `"<b>&"`, `"\u0000"`, `"` + strings.Repeat("🔔", 50<<10) + `"`}
		for _, data := range all {
			m := message(t, r.URL)
			m.Event.Data = []byte(data)
			got, _ := deliver(s, m)
			want := `{"id":"` + m.id() + `","type":"order.paid","account":"acct_9","created_at":"2027-01-02T09:00:00.000Z","data":` + data + `}`
			if string(got.body) != want || !officiallyVerified(testSecret, got.body, got.Header) {
				t.Errorf("got %.200s, want %.200s, signed", got.body, want)
			}
			if got.ContentLength != int64(len(want)) || got.TransferEncoding != nil || got.Header.Get("Expect") != "" {
				t.Errorf("length %d of %d, encoding %v, headers %v", got.ContentLength, len(want), got.TransferEncoding, got.Header)
			}
			if (got.ProtoMajor == 2) != (p == h2) {
				t.Errorf("sent over %s", got.Proto)
			}
		}
		r.expectCounts(t, int32(len(all)), 1)
	})
}

func TestOptionalParts(t *testing.T) {
	m := message(t, "https://a.test")
	m.Sequence = 0
	m.Event.Account, m.Event.APIVersion = `a"\<ü>`, "2027-01"
	m.Event.OccurredAt = time.Date(2027, 1, 1, 13, 0, 0, 5e6, time.FixedZone("", 3600))
	got := devSender(t, Config{}).Describe(m, "v1,x")
	want := `"account":"a\"\\<ü>","created_at":"2027-01-02T09:00:00.000Z","api_version":"2027-01","occurred_at":"2027-01-01T12:00:00.005Z","data":{}}`
	if !strings.HasSuffix(string(got.Body), want) {
		t.Errorf("got %s, want it to end in %s", got.Body, want)
	}
	if sequence, ok := got.Headers["webhook-sequence"]; ok {
		t.Errorf("got the sequence %q, want none", sequence)
	}
}

func TestDescribeShowsWhatWasSent(t *testing.T) {
	handler, deliver := recorder(t)
	r := newReceiver(t, handler).start(plain)
	s := devSender(t, Config{UserAgent: "Doorbell/1.2"})
	m := message(t, strings.Replace(r.URL, "://", "://ann:p%40ss@", 1)+"/hooks")
	got, result := deliver(s, m)
	if user, password, _ := got.BasicAuth(); user != "ann" || password != "p@ss" {
		t.Errorf("got Basic auth %q:%q", user, password)
	}
	for name, want := range map[string]string{"user-agent": "Doorbell/1.2", "content-type": "application/json", "webhook-id": m.id(), "webhook-sequence": "42"} {
		if value := got.Header.Get(name); value != want {
			t.Errorf("%s: got %q, want %q", name, value, want)
		}
	}

	m.Endpoint.Secrets = nil
	shown := s.Describe(m, result.Signature)
	got.Header.Del("Content-Length")
	got.Header.Set("Authorization", "Basic "+webhook.Mask)
	for name := range got.Header {
		if value := shown.Headers[strings.ToLower(name)]; value != got.Header.Get(name) {
			t.Errorf("%s: shown as %q, want %q", name, value, got.Header.Get(name))
		}
	}
	if len(shown.Headers) != len(got.Header) || !bytes.Equal(shown.Body, got.body) || !strings.Contains(shown.URL, "ann:"+webhook.Mask+"@") {
		t.Errorf("shown as %s, %v, %s", shown.URL, shown.Headers, shown.Body)
	}
}

func TestEverySecretInForceSigns(t *testing.T) {
	handler, deliver := recorder(t)
	s, r := pair(t, plain, handler)
	m := message(t, r.URL)
	old, expired := signature.NewSecret(), signature.NewSecret()
	m.Endpoint.Secrets = []webhook.Secret{{Text: testSecret}, {Text: old, ExpiresAt: m.At.Add(time.Second)}, {Text: expired, ExpiresAt: m.At}}
	got, _ := deliver(s, m)
	for secret, want := range map[string]bool{testSecret: true, old: true, expired: false} {
		if officiallyVerified(secret, got.body, got.Header) != want {
			t.Errorf("%s: want verified: %t", secret, want)
		}
	}

	for _, unusable := range [][]webhook.Secret{nil, {{Text: marker}}} {
		m.Endpoint.Secrets = unusable
		expect(t, s.Send(t.Context(), m), webhook.OurFault, "cannot be signed")
	}
	r.expectCounts(t, 1, 1)
}

func TestConcurrentBodiesStayApart(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		s, r := pair(t, p, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/early" {
				return
			}
			if body, _ := io.ReadAll(r.Body); !officiallyVerified(testSecret, body, r.Header) {
				w.WriteHeader(http.StatusBadRequest)
			}
		})
		var senders sync.WaitGroup
		for i := range 16 {
			m := message(t, r.URL+[]string{"/", "/early"}[i%2])
			m.Event.Data = bytes.Repeat([]byte{'1' + byte(i%9)}, 200*(i+1))
			senders.Go(func() {
				for range 30 {
					expect(t, s.Send(t.Context(), m), webhook.Accepted, "")
				}
			})
		}
		senders.Wait()
	})
}

func TestATypicalRequestIsOneWrite(t *testing.T) {
	r := newReceiver(t, nil).start(plain)
	connect, taps := tapped(egress.ConnectTCP)
	m := marked(t, r.URL)
	m.Event.Data = bytes.Repeat([]byte("1"), 3<<10)
	expect(t, startSender(t, Config{Guard: dev}, connect).Send(t.Context(), m), webhook.Accepted, "")
	if writes := (<-taps).writes.Load(); writes != 1 {
		t.Errorf("%d writes", writes)
	}
}

func TestURLsAsPeoplePasteThem(t *testing.T) {
	handler, deliver := recorder(t)
	r := newReceiver(t, handler).start(secure)
	s := devSender(t, Config{RootCAs: r.roots()})
	host := r.Listener.Addr().String()
	for url, target := range map[string]string{
		r.URL + "/a%2Fb//c?z=1&a=%2B+x&flag": "/a%2Fb//c?z=1&a=%2B+x&flag",
		"  " + r.URL + "/a \n":               "/a",
		"HTTPS://" + host + "/A":             "/A",
		r.URL:                                "/",
		r.URL + "?a":                         "/?a",
		r.URL + "/a#fragment":                "/a",
	} {
		if got, _ := deliver(s, message(t, url)); got.RequestURI != target {
			t.Errorf("%q: got %q, want %q", url, got.RequestURI, target)
		}
	}
}

func TestHostNames(t *testing.T) {
	handler, deliver := recorder(t)
	_, port, _ := net.SplitHostPort(newReceiver(t, handler).start(plain).Listener.Addr().String())
	s := devSender(t, Config{Resolver: names{"worker": {loopback}, "my_app": {loopback}, "xn--bcher-kva.test": {loopback}}})
	for host, want := range map[string]string{"worker": "worker", "my_app": "my_app", "bücher.test": "xn--bcher-kva.test"} {
		if got, _ := deliver(s, message(t, "http://"+host+":"+port)); got.Host != want+":"+port {
			t.Errorf("%s: got the Host %q", host, got.Host)
		}
	}
}

func TestIPv6Literal(t *testing.T) {
	// Not every machine has an IPv6 loopback, so the connection goes to the other.
	var dialled netip.Addr
	s := startSender(t, Config{Guard: dev}, func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		dialled = to.Addr()
		return egress.ConnectTCP(ctx, netip.AddrPortFrom(loopback, to.Port()))
	})
	url := strings.Replace(newReceiver(t, nil).start(plain).URL, "127.0.0.1", "[::1]", 1)
	if expect(t, s.Send(t.Context(), message(t, url)), webhook.Accepted, ""); dialled != netip.IPv6Loopback() {
		t.Errorf("dialled %v", dialled)
	}
}

func TestCheckURL(t *testing.T) {
	private, public := netip.MustParseAddr("10.1.2.3"), netip.MustParseAddr("11.0.0.1")
	resolver := names{"private.test": {private}, "public.test": {public}, "mixed.test": {private, public}, "localhost": {loopback}}
	for _, c := range []struct {
		guard     egress.Guard
		url, want string // "" if accepted
	}{
		{egress.Guard{}, "https://public.test", ""},
		{egress.Guard{}, "https://mixed.test", ""},
		{egress.Guard{}, "https://unknown.test", ""},
		{egress.Guard{}, "http://unknown.test", "--allow-http"},
		{egress.Guard{}, "https://private.test", "--allow-cidr"},
		{egress.Guard{}, "https://[::1]", "--dev"},
		{egress.Guard{}, "https://0x7f000001", "four decimal numbers"},
		{dev, "http://localhost", ""},
		{dev, "http://public.test", "--allow-http"},
	} {
		s := startSender(t, Config{Guard: c.guard, Resolver: resolver}, nil) // it cannot connect
		err := s.CheckURL(t.Context(), "url", marked(t, c.url).Endpoint.Target)
		if err == nil && c.want == "" {
			continue
		}
		refusal, ok := errors.AsType[*webhook.Error](err)
		if !ok || c.want == "" || refusal.Code != webhook.CodeURLRefused || refusal.Field != "url" || !strings.Contains(refusal.Detail, c.want) {
			t.Errorf("%s: got %v, want %q", c.url, err, c.want)
		} else if strings.Contains(refusal.Detail, marker) || strings.Contains(refusal.Detail, private.String()) {
			t.Errorf("%s: the refusal tells too much: %v", c.url, err)
		}
	}
}
