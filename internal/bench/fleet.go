package bench

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/doorbellhq/doorbell/signature"
)

const (
	hooksPath        = "/hooks/"
	sharedPorts      = 8
	maxOwnPorts      = 1000
	setupConcurrency = 64
)

// fleet is a set of accounts, and the receivers behind their endpoints, which
// all behave alike.
type fleet struct {
	ledger
	accounts  []*account
	endpoints []*endpoint
	payloads  []payload
	quantiles map[metric]float64 // of its latency, to report
	close     context.CancelFunc

	verify    bool
	silent    bool
	failEvery uint32
	errorRate float64
	failing   atomic.Bool // whether errorRate applies yet
	hanging   atomic.Bool
	delay     atomic.Int64 // a time.Duration, before each answer
	open      atomic.Int64 // requests in that delay
	rejected  bitset
}

type account struct {
	fleet     *fleet
	index     uint32
	name      string
	endpoints uint32
}

type endpoint struct {
	account *account
	slot    uint32 // among the account's endpoints
	id      string
	secret  atomic.Pointer[signature.Secret] // learnt while receivers already run
}

type fleetPlan struct {
	name          string // fleets of one name share their accounts
	accounts      int
	endpointsEach float64   // on average; unset, 1
	size          SizeRange // unset, --size
	payloads      []payload // unset, generated to the size
	// fields sets its i'th endpoint's, over --endpoint-fields.
	fields func(i int) Fields
	paused bool
	silent bool // nothing should arrive, so whatever does is misrouted
	// failEvery answers one delivery in so many with a 500, and counts it as arrived.
	failEvery uint32
	// ownPorts gives each endpoint a port. The server allows few connections
	// to one port's unproven URLs, which would hide the cost of hanging ones.
	ownPorts bool
}

func (t *trial) newFleet(plan fleetPlan) *fleet {
	f := &fleet{payloads: plan.payloads, verify: t.Verify, silent: plan.silent, failEvery: plan.failEvery, errorRate: t.ErrorRate}
	if f.payloads == nil {
		f.payloads = newPayloads(cmp.Or(plan.size, t.Size))
	}
	for i := range plan.accounts {
		endpointsSoFar := int(math.Round(float64(i+1) * cmp.Or(plan.endpointsEach, 1)))
		a := &account{
			fleet:     f,
			index:     uint32(i),
			name:      t.accountName(plan.name, i),
			endpoints: uint32(endpointsSoFar - len(f.endpoints)),
		}
		f.accounts = append(f.accounts, a)
		for slot := range a.endpoints {
			f.endpoints = append(f.endpoints, &endpoint{account: a, slot: slot})
		}
	}
	return f
}

func (t *trial) accountName(fleet string, index int) string {
	return fmt.Sprintf("bench_%s_%s_%d", t.id, fleet, index)
}

// adopt has the trial account for f, and returns the context of its receivers.
// They outlive an interrupt, so that the server can drain.
func (t *trial) adopt(ctx context.Context, f *fleet) context.Context {
	ctx, f.close = context.WithCancel(context.WithoutCancel(ctx))
	t.fleets = append(t.fleets, f)
	return ctx
}

// addFleet starts receivers and creates their endpoints.
func (t *trial) addFleet(ctx context.Context, plan fleetPlan) (*fleet, error) {
	f := t.newFleet(plan)
	ports := sharedPorts
	if plan.ownPorts {
		ports = maxOwnPorts
	}
	urls, err := f.listen(t.adopt(ctx, f), min(ports, len(f.endpoints)), t.security, t.netHTTP)
	if err != nil {
		return nil, err
	}
	fields := t.EndpointFields
	if plan.paused {
		fields = fields.with("status", "paused")
	}
	return f, t.forEachEndpoint(ctx, "creating endpoints", f.endpoints, func(i int, ep *endpoint) error {
		url := urls[i%len(urls)] + hooksPath + strconv.Itoa(i)
		own := fields.with("account", ep.account.name).with("url", url)
		if plan.fields != nil {
			maps.Copy(own, plan.fields(i))
		}
		return ep.create(t.api, own)
	})
}

func (t *trial) addProvenFleet(ctx context.Context, plan fleetPlan) (*fleet, error) {
	f, err := t.addFleet(ctx, plan)
	if err != nil {
		return nil, err
	}
	return f, t.prove(ctx, f)
}

func (ep *endpoint) create(api *client, fields Fields) error {
	id, secretText, err := api.createEndpoint(fields)
	ep.id = id
	if err != nil || !ep.account.fleet.verify {
		return err
	}
	secret, err := signature.ParseSecret(secretText)
	ep.secret.Store(&secret)
	return err
}

func (t *trial) deleteEndpoints(ctx context.Context) error {
	if t.keepEndpoints {
		return nil
	}
	var created []*endpoint
	for _, f := range t.fleets {
		created = append(created, f.endpoints...)
	}
	created = slices.DeleteFunc(created, func(ep *endpoint) bool { return ep.id == "" })
	return t.forEachEndpoint(ctx, "deleting endpoints", created, func(_ int, ep *endpoint) error {
		return t.api.deleteEndpoint(ep.id)
	})
}

func (t *trial) forEachEndpoint(ctx context.Context, activity string, endpoints []*endpoint, call func(int, *endpoint) error) error {
	var done atomic.Int64
	defer t.showProgress(activity, int64(len(endpoints)), done.Load)()
	calls, callCtx := errgroup.WithContext(ctx)
	calls.SetLimit(setupConcurrency)
	for i, ep := range endpoints {
		if callCtx.Err() != nil {
			break
		}
		calls.Go(func() error {
			defer done.Add(1)
			return retry(callCtx, func() error { return call(i, ep) })
		})
	}
	if err := cmp.Or(calls.Wait(), ctx.Err()); err != nil {
		return fmt.Errorf("%s: %w", activity, err)
	}
	return nil
}
