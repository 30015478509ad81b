package store_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func newNode(t *testing.T, url string) *rig {
	r := newRig(t, store.Config{URL: url}, webhook.Unordered)
	r.beat()
	return r
}

// beat renews the lease of a node that serves none of the shards that it holds.
func (r *rig) beat() {
	r.t.Helper()
	roster, err := r.Beat(r.t.Context(), store.Node{ID: r.NodeID(), State: store.NodeActive}, nil)
	r.must(err)
	r.SetLease(&webhook.Lease{Fences: roster.Fences, Until: time.Now().Add(time.Hour)}, roster)
}

func (r *rig) follow() {
	var following sync.WaitGroup
	following.Go(func() { r.Follow(r.t.Context()) })
	r.t.Cleanup(following.Wait)
}

// The leader reads the operator's account like this, and tells nothing while it has no endpoints.
func TestANodeHearsOfChangesToAccountsThatItDoesNotServe(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	other, r := newNode(t, url), newNode(t, url)
	r.follow()
	endpoints := func() int {
		account, err := r.Account(t.Context(), webhook.OperatorAccount)
		r.must(err)
		return len(account.Endpoints())
	}
	endpoints()
	ep := *other.endpoint
	ep.Account = webhook.OperatorAccount
	r.must(other.CreateEndpoint(t.Context(), &ep, func(*webhook.Account) error { return nil }))
	for deadline := time.Now().Add(20 * time.Second); endpoints() == 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the account still has no endpoint")
		}
	}
}

func TestANodeThatStalledKnowsThatItMissedARemovedNodesNews(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	gone, r := newNode(t, url), newNode(t, url)
	stalled, uncertain, thawed := make(chan struct{}), make(chan struct{}), make(chan struct{})
	stall, doubt := sync.OnceFunc(func() { close(stalled); <-thawed }), sync.OnceFunc(func() { close(uncertain) })
	thaw := sync.OnceFunc(func() { close(thawed) })
	defer thaw()
	r.Listen(func(changes *store.Changes) {
		if stall(); changes.Uncertain {
			doubt()
		}
	})
	r.follow()
	r.must(gone.SetPaused(t.Context(), true))
	<-stalled
	r.must(gone.SetPaused(t.Context(), false))

	conn, err := pgx.Connect(t.Context(), url)
	r.must(err)
	defer func() { r.must(conn.Close(context.Background())) }()
	_, err = conn.Exec(t.Context(), "UPDATE doorbell.nodes SET alive_until = 0 WHERE id = $1", int64(gone.NodeID()))
	r.must(err)
	r.must(r.Evict(t.Context()))
	r.beat()
	thaw()
	select {
	case <-uncertain:
	case <-time.After(20 * time.Second):
		t.Fatal("the node believes that sending is still paused")
	}
}

// All of a shard's accounts wait for its hand-over, and a backlog may take minutes to fail.
func TestExpiryIsLeftToTheNextOwnerOfAShard(t *testing.T) {
	t.Parallel()
	r := newNode(t, pgtest.URL(t))
	r.must(r.Claim(t.Context(), webhook.ShardCount))
	r.beat()
	r.publish("", 3)
	expire := func() {
		r.must(r.Expire(t.Context(), r.endpoint.ID, r.Fence(r.endpoint.ID.Account), r.nextMillisecond(), webhook.ReasonExpired))
	}
	expire()
	r.wantTally(tally{"pending": 3})

	serving := *r.Lease()
	serving.Serving = webhook.AllShards
	r.SetLease(&serving, &store.Roster{})
	expire()
	r.wantTally(tally{"expired": 3})
}

func TestAnInstallationIsFoundFurtherAlongTheSearchPath(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	if !strings.Contains(url, "?") {
		url += "?sslmode=prefer"
	}
	r := newRig(t, store.Config{URL: url + "&search_path=public"}, webhook.Unordered)
	r.publish("", 1)
	for _, path := range []string{"missing,public", "%22%24user%22,%20public"} {
		r.config.URL = url + "&search_path=" + path
		r.reopen()
		r.wantTally(tally{"pending": 1})
	}
}

func TestNodesHaveTheirOwnIDsThoughStoredStampsAreAheadOfTheClock(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	r := newNode(t, url)
	r.NewID(time.Now().Add(time.Minute), 0)
	r.publish("", 1)
	ids := map[webhook.Stamp]bool{}
	for range 2 {
		st, err := store.Open(t.Context(), r.config)
		r.must(err)
		ids[st.NodeID()] = true
		r.must(st.Close(t.Context()))
	}
	if len(ids) != 2 {
		t.Errorf("both are %v", ids)
	}
}
