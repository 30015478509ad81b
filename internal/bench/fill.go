package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

const (
	deliveredFamily = "order."
	commonType      = "order.paid"
	pendingType     = "dispute.opened" // paused endpoints take it
	skippedType     = "dispute.closed" // disabled ones do
	rareType        = "payout.failed"
	// rareEvents is less than a page, so that a list must look everywhere for them.
	rareEvents = 20
)

// storedTypes starts with commonType and ends with rareType.
var storedTypes = []string{
	commonType, "order.created", "order.shipped", pendingType, skippedType,
	"invoice.created", "invoice.sent", "invoice.paid", "invoice.voided",
	"customer.created", "customer.updated", "customer.deleted", "customer.card.added",
	"subscription.created", "subscription.renewed", "subscription.ended",
	"product.created", "product.updated", "product.deleted", rareType,
}

// population is whose events fill the store.
type population struct {
	total int
	// big has half of the events, rare a handful, and wide 100 endpoints.
	big, rare, wide, others *fleet
	// paused and disabled are more endpoints of the big account.
	paused, disabled *fleet
	// When the fill reached its first hundredth, its second and its last.
	oldFrom, oldUntil, recent time.Time
}

// fill stores a long history, and returns values to filter it by.
func fill(ctx context.Context, t *trial) (samples, error) {
	t.keepEndpoints = true // deleting them would skip what is pending
	p := &population{total: max(t.scaled(5_000_000), maxBatchEvents)}
	if err := p.addFleets(ctx, t); err != nil {
		return nil, err
	}
	start := clock()
	history := t.bulkLoad(p.big, p.total)
	history.choose, history.referenced = p.choose, true
	if err := t.publishAll(ctx, "filling the store", history); err != nil {
		return nil, err
	}
	for _, f := range t.fleets {
		if _, err := t.drain(ctx, f); err != nil {
			return nil, err
		}
	}
	t.figures[fillTime] = (clock() - start).Seconds()
	return p.samples(t.api)
}

func (p *population) addFleets(ctx context.Context, t *trial) (err error) {
	payloads := newPayloads(smallEvents)[:len(storedTypes)]
	for i, name := range storedTypes {
		payloads[i].eventType, payloads[i].unrouted = name, !strings.HasPrefix(name, deliveredFamily)
	}
	add := func(plan fleetPlan) (f *fleet) {
		if plan.payloads = payloads; err == nil {
			f, err = t.addFleet(ctx, plan)
		}
		return f
	}
	// Failures are rare enough to leave the breakers closed.
	live := func(name string, accounts int, endpointsEach float64) *fleet {
		return add(fleetPlan{name: name, accounts: accounts, endpointsEach: endpointsEach, failEvery: 53, fields: func(i int) Fields {
			fields := subscribedTo(deliveredFamily+"*").with("external_id", strconv.Itoa(i))
			fields["retry_schedule"] = []byte("[]")
			return fields
		}})
	}
	held := func(name string, accounts int, status, eventType string) *fleet {
		fields := func(int) Fields { return subscribedTo(eventType).with("status", status) }
		return add(fleetPlan{name: name, accounts: accounts, fields: fields, silent: true})
	}
	others := max(1, t.Accounts-3)
	p.big, p.rare, p.wide, p.others = live("big", 1, 1), live("rare", 1, 1), live("wide", 1, 100), live("other", others, 1)
	p.paused, p.disabled = held("big", 1, "paused", pendingType), held("big", 1, "disabled", skippedType)
	held("other", others/20, "paused", pendingType)
	held("other", others/20, "disabled", skippedType)
	return err
}

// choose spreads every account and type over the whole fill.
func (p *population) choose(event int) (_ *account, payload int) {
	switch event {
	case p.total / 100:
		p.oldFrom = time.Now()
	case p.total / 50:
		p.oldUntil = time.Now()
	case p.total - p.total/100:
		p.recent = time.Now()
	}
	const common, wideEvery = 0, 2000
	rare, gap := len(storedTypes)-1, p.total/rareEvents
	payload = rand.IntN(rare)
	if event%gap == 0 {
		payload = rare
	}
	switch {
	case event == 1: // however small the fill, these have a delivery
		return p.wide.accounts[0], common
	case event == 2:
		return p.big.accounts[0], common
	case event%gap == gap/2:
		return p.rare.accounts[0], common
	case event%wideEvery == 1:
		return p.wide.accounts[0], payload
	case rand.IntN(2) == 0:
		return p.big.accounts[0], payload
	}
	return p.others.accounts[rand.IntN(len(p.others.accounts))], payload
}

func (p *population) samples(api *client) (samples, error) {
	at := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	s := samples{
		"type": {
			{"common", commonType}, {"rare", rareType}, {"common family", deliveredFamily + "*"},
			{"rare family", "payout.*"}, {"never delivered", "invoice.paid"},
		},
		"reference":    {{"old", referencePrefix + "2"}, {"unknown", "none"}},
		"created[gte]": {{"old", at(p.oldFrom)}, {"recent", at(p.recent)}},
		"created[lt]":  {{"old", at(p.oldUntil)}},
		"external_id":  {{"first", "0"}},
		"endpoint":     {{"paused", p.paused.endpoints[0].id}, {"disabled", p.disabled.endpoints[0].id}},
	}
	for label, f := range map[string]*fleet{"big": p.big, "rare": p.rare, "wide": p.wide, "typical": p.others} {
		s["account"] = append(s["account"], choice{label, f.accounts[0].name})
		s["endpoint"] = append(s["endpoint"], choice{label, f.endpoints[0].id})
		if f != p.big && f != p.wide {
			continue
		}
		oldest, err := getJSON[struct{ Data []struct{ Event string } }](api, "/v1/deliveries?order=asc&limit=1&endpoint="+f.endpoints[0].id)
		if err != nil {
			return nil, err
		}
		if len(oldest.Data) == 0 {
			return nil, fmt.Errorf("the %s account has no deliveries", label)
		}
		s["event"] = append(s["event"], choice{"old, of " + label, oldest.Data[0].Event})
	}
	s["after"] = s["event"]
	return s, nil
}
