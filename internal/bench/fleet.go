package bench

import (
	"cmp"
	"context"
	"fmt"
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
	name          string
	accounts      int
	endpointsEach float64   // on average; unset, 1
	size          SizeRange // unset, --size
	paused        bool
	// ownPorts gives each endpoint a port. The server allows few connections
	// to one port's unproven URLs, which would hide the cost of hanging ones.
	ownPorts bool
}

func (t *trial) newFleet(plan fleetPlan) *fleet {
	f := &fleet{payloads: newPayloads(cmp.Or(plan.size, t.Size)), verify: t.Verify, errorRate: t.ErrorRate}
	for i := range plan.accounts {
		endpointsSoFar := int(math.Round(float64(i+1) * cmp.Or(plan.endpointsEach, 1)))
		a := &account{
			fleet:     f,
			index:     uint32(i),
			name:      fmt.Sprintf("bench_%s_%s_%d", t.id, plan.name, i),
			endpoints: uint32(endpointsSoFar - len(f.endpoints)),
		}
		f.accounts = append(f.accounts, a)
		for slot := range a.endpoints {
			f.endpoints = append(f.endpoints, &endpoint{account: a, slot: slot})
		}
	}
	return f
}

// addFleet starts receivers and creates their endpoints.
func (t *trial) addFleet(ctx context.Context, plan fleetPlan) (*fleet, error) {
	f := t.newFleet(plan)
	// Receivers outlive an interrupt, so that the server can drain.
	receiving, stop := context.WithCancel(context.WithoutCancel(ctx))
	f.close = stop
	t.fleets = append(t.fleets, f)

	ports := sharedPorts
	if plan.ownPorts {
		ports = maxOwnPorts
	}
	urls, err := f.listen(receiving, min(ports, len(f.endpoints)), t.security)
	if err != nil {
		return nil, err
	}
	fields := t.EndpointFields
	if plan.paused {
		fields = fields.with("status", "paused")
	}
	return f, t.forEachEndpoint(ctx, "creating endpoints", f.endpoints, func(i int, ep *endpoint) error {
		url := urls[i%len(urls)] + hooksPath + strconv.Itoa(i)
		return ep.create(t.api, fields.with("account", ep.account.name).with("url", url))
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
