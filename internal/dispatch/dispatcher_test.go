package dispatch_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/doorbellhq/doorbell/internal/catalog"
	"github.com/doorbellhq/doorbell/internal/dispatch"
	"github.com/doorbellhq/doorbell/internal/egress"
	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestNoRequestStartsAfterAReadThatOutlastsTheLease(t *testing.T) {
	ctx, url := t.Context(), pgtest.URL(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	await := func(holds func() bool) {
		t.Helper()
		for began := time.Now(); !holds(); time.Sleep(time.Millisecond) {
			if time.Since(began) > time.Minute {
				t.Fatal("gave up waiting")
			}
		}
	}
	var requests atomic.Int32
	release := make(chan struct{})
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		requests.Add(1)
		<-release
	}))
	defer receiver.Close()
	st, err := store.Open(ctx, store.Config{URL: url, EncryptionKey: make([]byte, store.KeySize)})
	must(err)
	defer func() { must(st.Close(context.Background())) }()

	settings, endpoint := webhook.DefaultSettings(), &webhook.Endpoint{Account: "acme"}
	settings.URL, settings.MaxConcurrency = receiver.URL, 1
	must(endpoint.Configure(time.Now(), settings))
	must(endpoint.Rotate(time.Now(), "", 0))
	must(st.CreateEndpoint(ctx, endpoint, func(*webhook.Account) error { return nil }))
	types, err := catalog.Load(ctx, st)
	must(err)
	for range 2 { // each too large to come with a page of the queue
		request := &publish.Request{Event: webhook.Event{Account: "acme", Type: "t", Priority: webhook.Normal, Data: []byte(strings.Repeat("1", 20<<10))}}
		publish.New(st, types).Publish(ctx, request)
		must(request.Err)
	}
	sender := send.New(send.Config{Guard: egress.Guard{Dev: true}, Timeout: time.Minute, MaxConnections: 10})
	defer sender.Close()
	d, err := dispatch.New(ctx, lane.Config{DisableAfter: webhook.Day, Connections: 100, Bytes: 1 << 20, Rand: rand.New(rand.NewPCG(1, 1))}, st, sender)
	must(err)
	st.Listen(d.Apply)
	st.SetLease(&webhook.Lease{Serving: webhook.AllShards}, &store.Roster{})
	d.Start()
	d.LeaseChanged()
	defer d.Stop(ctx)
	await(func() bool { return requests.Load() == 1 })
	first := d.Status(endpoint).Sending[0]

	conn, err := pgx.Connect(ctx, url)
	must(err)
	_, err = conn.Exec(ctx, "BEGIN; LOCK TABLE doorbell.events")
	must(err)
	close(release)
	await(func() bool {
		sending := d.Status(endpoint).Sending
		return len(sending) == 1 && sending[0] != first
	})

	st.SetLease(&webhook.Lease{Serving: webhook.AllShards, Until: time.Now()}, &store.Roster{})
	must(conn.Close(ctx))
	if await(func() bool { return d.Occupied() == webhook.Shards{} }); requests.Load() > 1 {
		t.Fatal("a request was made without the lease")
	}
	st.SetLease(&webhook.Lease{Serving: webhook.AllShards}, &store.Roster{})
	d.LeaseChanged()
	await(func() bool { return requests.Load() == 2 })
}
