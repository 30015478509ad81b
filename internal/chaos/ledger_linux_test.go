package chaos

import (
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/client"
	"github.com/doorbellhq/doorbell/internal/webhook"
	"github.com/doorbellhq/doorbell/signature"
)

const (
	plainAccounts   = 24
	orderedAccounts = 4
	orderingKeys    = 2
)

// account has events that are numbered from 0, in their data and their idempotency keys.
type account struct {
	name string
	// run is how many events in a row a batch has of it.
	run      int
	healthy  int // how many of its endpoints are
	followed bool

	mu     sync.Mutex      // also guards its targets
	stamps []webhook.Stamp // of each event's id, from whoever saw that first
	fed    int             // how many events catch-up has returned
}

// target is an endpoint. A healthy one notes what it got of each event.
type target struct {
	account  *account
	id       string
	key      []byte
	ordering string
	hostile  *hostility

	seen      []sighting
	lastOfKey [orderingKeys]int32 // the sequence number last accepted for the first time
}

type sighting struct {
	sequence   int32
	refused    bool
	acceptedAt int64 // the last time, in Unix milliseconds
}

// dataOf returns JSON that any decoding and encoding would respell.
func dataOf(number int) []byte {
	return append(strconv.AppendInt(append(make([]byte, 0, 64), `{"n":`...), int64(number), 10), `, "z":1.10,"z":"<é\u0000"}`...)
}

func (c *campaign) subscribe(healthyURL string, hostileURL func(*hostility) string) {
	open := func(name string, run int) *account {
		c.accounts = append(c.accounts, &account{name: name, run: run})
		return c.accounts[len(c.accounts)-1]
	}
	var settings []client.Settings
	addHealthy := func(a *account, ordering string) {
		a.healthy++
		settings = append(settings, client.Settings{URL: fmt.Sprint(healthyURL, "/", len(c.targets)), Ordering: ordering})
		c.targets = append(c.targets, &target{account: a, ordering: ordering})
	}
	for i := range plainAccounts {
		a := open(fmt.Sprint("plain-", i), max(4, min(200, *events/1000)))
		if addHealthy(a, "none"); i == 0 {
			addHealthy(a, "none")
		}
		a.followed = i < 2
	}
	for i := range orderedAccounts {
		a := open(fmt.Sprint("ordered-", i), 6)
		addHealthy(a, []string{"key", "endpoint"}[i%2])
		a.followed = true
	}
	for _, h := range hostilities {
		a := open(h.name, 1)
		addHealthy(a, "none")
		gap := client.Duration(100 * time.Millisecond)
		settings = append(settings, client.Settings{URL: hostileURL(h), Timeout: client.Duration(time.Second), RetrySchedule: []client.Duration{gap, gap}})
		c.targets = append(c.targets, &target{account: a, hostile: h})
	}
	for i, to := range c.targets {
		secret := signature.NewSecret()
		endpoint, err := c.nodes[0].CreateEndpoint(c.t.Context(), client.NewEndpoint{Account: to.account.name, Secret: secret, Settings: settings[i]})
		c.check(err)
		to.account.mu.Lock()
		to.id, to.key = endpoint.ID, keyOf(secret)
		to.account.mu.Unlock()
	}
}

// identify requires that an event has one id, whoever tells it. The account must be locked.
func (c *campaign) identify(a *account, number int, id string) {
	parsed, ok := webhook.KindEvent.Parse(id)
	switch {
	case !ok:
		c.complain("event %d of %s has the id %q", number, a.name, id)
	case a.stamps[number] == 0:
		a.stamps[number] = parsed.Stamp
	case a.stamps[number] != parsed.Stamp:
		c.complain("event %d of %s is stored twice, or was lost and stored again: %s, and one of %v", number, a.name, id, a.stamps[number].Time())
	}
}

// sight notes a request to a healthy endpoint, and says whether to accept it. The account must be locked.
func (c *campaign) sight(to *target, number int, id string, sequence int32) (accept bool) {
	c.identify(to.account, number, id)
	if missing := number + 1 - len(to.seen); missing > 0 {
		to.seen = append(to.seen, make([]sighting, missing)...)
	}
	s := &to.seen[number]
	if s.sequence != 0 && s.sequence != sequence {
		c.complain("%s came to %s as number %d, and then as %d", id, to.id, s.sequence, sequence)
	}
	// A few are refused once, so that retries meet the faults too, and order is put to the test.
	oneIn := 499
	if to.ordering != "none" {
		oneIn = 19
	}
	if s.sequence = sequence; number%oneIn == 7 && !s.refused {
		s.refused = true
		return false
	}
	if s.acceptedAt == 0 {
		c.arrived.Add(1)
		c.keepsOrder(to, number, sequence)
	} else if c.repeats.Add(1); !c.upsets.since(s.acceptedAt) {
		c.complain("%s came to %s of %s again, with no fault since it was accepted at %v", id, to.id, to.account.name, time.UnixMilli(s.acceptedAt))
	}
	s.acceptedAt = time.Now().UnixMilli()
	return true
}

func (c *campaign) keepsOrder(to *target, number int, sequence int32) {
	if to.ordering == "none" {
		return
	}
	last := &to.lastOfKey[0]
	if to.ordering == "key" {
		last = &to.lastOfKey[number%orderingKeys]
	}
	if sequence < *last {
		c.complain("%s of %s got number %d after %d", to.id, to.account.name, sequence, *last)
	}
	*last = sequence
}
