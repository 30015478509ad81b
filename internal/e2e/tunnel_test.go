package e2e

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/doorbellhq/doorbell/internal/server"
)

// tunnelTo answers a CONNECT for one of the test's gateways.
func tunnelTo(w http.ResponseWriter, to *gateway) {
	far, err := net.Dial("tcp", to.Listener.Addr().String())
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(far, near) // until either side hangs up
		far.Close()
	}()
	_, _ = io.Copy(near, far)
}

func TestTheEgressProxy(t *testing.T) {
	in, ca := onSQLite(t), newIdentity(t, "ca", nil)
	to := newGateway(t, ca.serverConfig(t, tls.NoClientCert), consenting)
	var status atomic.Int32
	proxy := newGateway(t, nil, func(w http.ResponseWriter, _ visit) {
		switch status := int(status.Load()); status {
		case 200:
			tunnelTo(w, to)
		case 0:
			panic(http.ErrAbortHandler)
		case 503:
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(status)
		default:
			w.Header().Set("X-Smokescreen-Error", "marker")
			w.WriteHeader(status)
		}
	})
	n := in.start(func(c *server.Config) { c.EgressProxy = strings.Replace(proxy.URL, "//", "//ann:pw@", 1) })
	id := to.endpoint(n.client, object{"tls": object{"ca": ca.certPEM}, "retry_schedule": []string{}}).ID
	for refusal, want := range map[int32]string{407: "does not allow", 403: "does not allow", 502: "could not connect", 504: "could not connect"} {
		status.Store(refusal)
		if reason := n.ringError(id); !strings.Contains(reason, want) || strings.Contains(reason, "marker") {
			t.Errorf("after %d: %q", refusal, reason)
		}
	}

	// With no retries, the delivery would fail if these counted.
	status.Store(0)
	event := n.publish("a", "t", "1").ID
	for _, outage := range []int32{0, 429, 503} {
		status.Store(outage)
		seen := len(proxy.got("CONNECT"))
		await(t, "another try", func() bool { return len(proxy.got("CONNECT")) > seen })
	}
	status.Store(200)
	n.awaitDeliveries("state=succeeded&event="+event, 1)
	connects := proxy.got("CONNECT")
	if v := connects[0]; v.Host != to.Listener.Addr().String() || v.Header.Get("Proxy-Authorization") != "Basic YW5uOnB3" || to.got("POST")[0].Header.Get("Proxy-Authorization") != "" {
		t.Errorf("the proxy was asked for %s with %v, or the receiver saw that", v.Host, v.Header)
	}

	n.config.Dev = false
	n.restart()
	if reason := n.ringError(id); !strings.Contains(reason, "--allow-cidr") || len(proxy.got("CONNECT")) != len(connects) {
		t.Errorf("a refused address gave %q, or reached the proxy", reason)
	}
}
