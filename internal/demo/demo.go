// Package demo gives a server a sample catalog, receivers on loopback and steady traffic.
package demo

import (
	"context"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Account is the sample account that has every kind of receiver.
const Account = "acct_teashop"

//go:embed catalog.yaml
var catalog []byte

// accounts have the last so many of the receivers.
var accounts = []struct {
	id, name  string
	receivers int
}{{Account, "Tea Shop", 4}, {"acct_bikes", "Bike Parts", 2}, {"acct_prints", "Art Prints", 1}}

// Start sets the demo up. Its receivers and its traffic run until ctx ends.
func Start(ctx context.Context, operator *manage.Session, publisher *publish.Publisher) error {
	if _, err := operator.ImportCatalog(ctx, catalog); err != nil {
		return err
	}
	var urls []string
	for _, r := range receivers {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		web := &http.Server{Handler: r.handler(time.Now()), ReadHeaderTimeout: time.Minute}
		go func() { _ = web.Serve(listener) }()
		context.AfterFunc(ctx, func() { _ = web.Close() })
		urls = append(urls, "http://"+listener.Addr().String()+r.path)
	}
	for _, account := range accounts {
		if _, err := operator.ChangeAccount(ctx, account.id, webhook.Patch{"name": fmt.Appendf(nil, "%q", account.name)}); err != nil {
			return err
		}
		for i := len(receivers) - account.receivers; i < len(receivers); i++ {
			var fields webhook.Patch
			text := fmt.Appendf(nil, `{"account": %q, "url": %q, "description": %q, %s}`, account.id, urls[i], receivers[i].description, receivers[i].fields)
			if err := webhook.Decode(text, &fields); err != nil {
				return err
			}
			if _, err := operator.CreateEndpoint(ctx, fields); err != nil {
				return err
			}
		}
	}
	go func() {
		for order := 1000; ctx.Err() == nil; order++ {
			publisher.Publish(ctx, publish.Parse(sampleEvent(order)))
			time.Sleep(between(20*time.Millisecond, 300*time.Millisecond))
		}
	}()
	return nil
}

func pick[T any](choices ...T) T { return choices[rand.N(len(choices))] }

func sampleEvent(order int) []byte {
	account, sku := pick(Account, pick(accounts...).id), pick("MUG-BLUE", "TEA-SENCHA", "POT-IRON", "TIN-SMALL")
	eventType, version := pick("order.created", "order.created", "order.paid", "order.paid", "order.shipped", "order.refunded", "inventory.low"), ""
	switch eventType {
	case "inventory.low":
		return fmt.Appendf(nil, `{"account": %q, "type": %q, "reference": %q, "data": {"sku": %[3]q, "left": %d}}`, account, eventType, sku, rand.N(5))
	case "order.paid":
		version = "2026-11-01"
	}
	return fmt.Appendf(nil, `{"account": %q, "type": %q, "api_version": %q, "reference": "ord_%d", "data": {"id": "ord_%[4]d", "amount": %d, "currency": "EUR", "items": [{"sku": %q, "quantity": %d}]}}`,
		account, eventType, version, order, 990+100*rand.N(90), sku, 1+rand.N(3))
}
