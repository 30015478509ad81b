package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/archive"
)

// A busy server is asked once a second for about a minute.
const batchTries = 60

var errBusy = errors.New("the server is busy")

// batchClient calls POST /v1/events/batch.
type batchClient struct{ url, key string }

type batchEvent struct {
	archive.Event
	IdempotencyKey string `json:"idempotency_key"`
}

func newBatchClient(base, key string) (*batchClient, error) {
	u, err := url.Parse(strings.TrimSpace(base))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
		return nil, errors.New("--url must look like http://127.0.0.1:8470")
	}
	return &batchClient{u.JoinPath("v1/events/batch").String(), key}, nil
}

// publish returns, for each event, nil or why it was refused. Their keys make repeating the batch safe.
func (c *batchClient) publish(ctx context.Context, events []batchEvent) ([]error, error) {
	body := []byte(`{"events":[`)
	for _, e := range events {
		data, versions := e.Data, e.Versions
		e.Data, e.Versions = nil, nil // the encoder would rewrite them
		fields, err := json.Marshal(e)
		if err != nil {
			return nil, err
		}
		if body = append(body, fields[:len(fields)-1]...); versions != nil {
			body = fmt.Appendf(body, `,"versions":%s`, []byte(versions))
		}
		body = fmt.Appendf(body, `,"data":%s},`, []byte(data))
	}
	body = append(body[:len(body)-1], "]}"...)
	for try := 1; ; try++ {
		refusals, err := c.post(ctx, body, len(events))
		if !errors.Is(err, errBusy) || try == batchTries {
			return refusals, err
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *batchClient) post(ctx context.Context, body []byte, events int) ([]error, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + c.key}, "Content-Type": {"application/json"}}
	reply, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		var problem api.Problem
		_ = json.UnmarshalRead(reply.Body, &problem) // a proxy's answer has only its status
		problem.Status = reply.StatusCode
		return nil, refusalOf(&problem)
	}
	var receipt api.BatchReceipt
	if err := json.UnmarshalRead(reply.Body, &receipt); err != nil || len(receipt.Data) != events {
		return nil, errors.Join(fmt.Errorf("%s did not answer as Doorbell does", c.url), err)
	}
	refusals := make([]error, events)
	for i, result := range receipt.Data {
		if result.Error == nil {
			continue
		}
		if refusals[i] = refusalOf(result.Error); errors.Is(refusals[i], errBusy) {
			return nil, refusals[i]
		}
	}
	return refusals, nil
}

func refusalOf(p *api.Problem) error {
	err := fmt.Errorf("%d %s: %s", p.Status, http.StatusText(p.Status), p.Detail)
	if p.Status == http.StatusTooManyRequests || p.Status >= http.StatusBadGateway && p.Status <= http.StatusGatewayTimeout {
		return fmt.Errorf("%w: %w", errBusy, err)
	}
	return err
}
