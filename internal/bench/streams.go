package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
)

func followStreams(ctx context.Context, c *Command) ([]result, error) {
	streams := c.scaled(1000)
	spread, err := c.runTrial(ctx, "an account each", doorbell, follow(streams, 1, 500))
	if err != nil {
		return nil, err
	}
	// Every event goes to every stream, so fewer make far more work.
	shared, err := c.runTrial(ctx, "all on one account", doorbell, follow(1, streams, 20))
	return []result{spread, shared}, err
}

// follow times events to the readers of streams. Streams stand in for a fleet's
// endpoints, so the ledger counts what each one misses or repeats.
func follow(accounts, streamsEach int, rate float64) script {
	return func(ctx context.Context, t *trial) error {
		f := t.newFleet(fleetPlan{name: "followed", accounts: accounts, endpointsEach: float64(streamsEach)})
		reading := t.adopt(ctx, f)
		transport := &http.Transport{ResponseHeaderTimeout: requestTimeout, DisableCompression: true}
		err := t.forEachEndpoint(ctx, "opening streams", f.endpoints, func(_ int, ep *endpoint) error {
			stream, err := t.api.openStream(reading, transport, ep.account.name)
			if err == nil {
				f.open.Add(1)
				go ep.readStream(stream)
			}
			return err
		})
		if err != nil {
			return err
		}
		err = t.measureLoads(ctx, f, forDuration, t.loadOn(f.accounts, cmp.Or(t.Rate, rate)))
		t.figures[openStreams] = float64(f.open.Load())
		return err
	}
}

// openStream returns once the server has fixed where the stream starts.
func (c *client) openStream(ctx context.Context, transport http.RoundTripper, account string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+"/v1/events/stream?account="+account, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", c.authorization)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("opening a stream: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		problem, _ := io.ReadAll(response.Body)
		return nil, &statusError{status: response.StatusCode, body: string(problem)}
	}
	return response.Body, nil
}

// readStream does not reconnect: what follows a break counts as lost.
func (ep *endpoint) readStream(stream io.ReadCloser) {
	f := ep.account.fleet
	defer f.open.Add(-1)
	defer stream.Close()
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, maxDeliverySize)
	for lines.Scan() {
		if !bytes.HasPrefix(lines.Bytes(), []byte("data:")) {
			continue
		}
		s, rest, stamped := findStamp(lines.Bytes())
		if !stamped || s.account != ep.account.index || f.verify && !f.intact(s, rest) {
			f.invalid.Add(1)
			continue
		}
		f.arrive(s.delivery+ep.slot, s.sent, clock())
	}
}
