package bench

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
)

// payloadSchema describes every payload that the faker writes.
//
//go:embed payload.schema.json
var payloadSchema []byte

// passAllFilter reads both ends of the data, and is true of every payload.
const passAllFilter = `size(data.items) < 100000 && data.note != "test"`

// variant is a saturated trial that differs from its baseline in one thing.
type variant struct {
	name    string
	play    script
	fields  map[string]string
	tls     string
	netHTTP bool
}

// compareFeatures measures groups of variants, each against the first of its group.
func compareFeatures(ctx context.Context, c *Command) (results []result, _ error) {
	crowd := max(2, c.scaled(1000))
	for _, group := range [][]variant{{
		{name: "plain", play: mix},
		{name: "ed25519", play: mix, fields: map[string]string{"signature": "ed25519"}},
		{name: "filter", play: mix, fields: map[string]string{"filter": passAllFilter}},
		{name: "schema", play: mixUnderSchema},
	}, {
		// HTTPS receivers are on net/http, whose own cost is not the server's.
		{name: "plain (net/http)", play: mix, netHTTP: true},
		{name: "HTTPS/1.1 (net/http)", play: mix, tls: "http1"},
		{name: "HTTPS/2 (net/http)", play: mix, tls: "http2"},
	}, {
		{name: "1 endpoint", play: oneMatchAmong(1)},
		{name: fmt.Sprintf("1 of %d endpoints", crowd), play: oneMatchAmong(crowd)},
	}} {
		first := len(results)
		for i, v := range group {
			r, err := v.applyTo(*c).runTrial(ctx, v.name, doorbell, v.play)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", v.name, err)
			}
			if i > 0 {
				r.compareWith(results[first], eventRate, eventRatio)
				r.compareWith(results[first], deliveryRate, deliveryRatio)
			}
			results = append(results, r)
		}
	}
	return results, nil
}

func (v variant) applyTo(c Command) *Command {
	for name, value := range v.fields {
		c.EndpointFields = c.EndpointFields.with(name, value)
	}
	if c.netHTTP = v.netHTTP; v.tls != "" {
		c.TLS = v.tls
	}
	return &c
}

func mixUnderSchema(ctx context.Context, t *trial) error {
	enforced := Fields{"schema": payloadSchema}.with("validation", "enforce")
	for _, eventType := range eventTypes {
		if _, err := t.api.sendFields(http.MethodPut, "/v1/event_types/"+eventType, enforced); err != nil {
			return err
		}
	}
	// A schema that is not applied would look free.
	misfit := Fields{"data": []byte("{}")}.with("account", t.accountName("misfit", 0)).with("type", eventTypes[0])
	if _, err := t.api.sendFields(http.MethodPost, "/v1/events", misfit); !isRefusal(err) {
		return errors.Join(errors.New("an event that does not fit its schema was not refused"), err)
	}
	return mix(ctx, t)
}

// oneMatchAmong saturates one account, all but one of whose endpoints take
// types that are never published.
func oneMatchAmong(endpoints int) script {
	return func(ctx context.Context, t *trial) error {
		const name = "single"
		if err := t.api.allowEndpoints(t.accountName(name, 0), endpoints); err != nil {
			return err
		}
		if endpoints > 1 {
			otherType := func(i int) Fields { return subscribedTo("order.step_" + strconv.Itoa(i)) }
			others := fleetPlan{name: name, accounts: 1, endpointsEach: float64(endpoints - 1), fields: otherType, silent: true}
			if _, err := t.addFleet(ctx, others); err != nil {
				return err
			}
		}
		f, err := t.addProvenFleet(ctx, fleetPlan{name: name, accounts: 1})
		if err != nil {
			return err
		}
		return t.measureLoads(ctx, f, forDuration, t.loadOn(f.accounts, 0))
	}
}

// compareMetrics sets a server that is scraped every second against one that keeps no
// metrics. They take turns, since the machine's speed drifts by more than they differ.
func compareMetrics(ctx context.Context, c *Command) (results []result, _ error) {
	without := *c
	without.ServeFlag = append([]string{"--no-metrics"}, c.ServeFlag...)
	for round := range 3 {
		plain, err := without.runTrial(ctx, fmt.Sprint("none ", round+1), doorbell, mix)
		if err != nil {
			return nil, err
		}
		scraped, err := c.runTrial(ctx, fmt.Sprint("scraped ", round+1), doorbell, mixWhileScraped)
		if err != nil {
			return nil, err
		}
		scraped.compareWith(plain, deliveryRate, deliveryRatio)
		results = append(results, plain, scraped)
	}
	return results, nil
}

func mixWhileScraped(ctx context.Context, t *trial) error {
	healthy, err := t.addHealthyFleet(ctx, t.Accounts)
	if err != nil {
		return err
	}
	return t.measureLoads(ctx, healthy, func(ctx context.Context, t *trial) (err error) {
		scrapes := t.api.newExchange(http.MethodGet, "/metrics")
		for start := clock(); err == nil && clock()-start < t.Duration; {
			if _, err = scrapes.send(nil); err == nil {
				err = routine.Sleep(ctx, min(time.Second, t.Duration))
			}
		}
		return err
	}, t.loadOn(healthy.accounts, 0))
}
