package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/doorbellhq/doorbell/outbox"
)

const (
	sourceBatch     = 100
	sourceProducers = 4
	// sourceWindow keeps a producer that nothing holds back from burying the server.
	sourceWindow = 6000
)

// sink takes a producer's pending events in place of the API.
type sink func(context.Context, *producer) error

// way is a way in for events. It sets itself up, adds to the server's flags, and returns a nil sink for the API.
type way struct {
	name  string
	open  func(context.Context, *trial) (sink, error)
	timed bool // also under a light load, one event at a time
}

// compareSources sets each way in against single calls. Its producers share the cores, as theirs do.
func compareSources(ctx context.Context, c *Command) (results []result, _ error) {
	single, err := c.runTrial(ctx, "single calls", doorbell, mix)
	if results = append(results, single); err != nil {
		return nil, err
	}
	for _, w := range []way{
		{"batch call", func(context.Context, *trial) (sink, error) { return nil, nil }, false},
		{"publish command", pipeToCommand, false},
		{"kafka", produceToKafka, false},
		{"outbox poll", insertInto("poll"), true},
		{"outbox cdc", insertInto("cdc"), true},
	} {
		saturated, err := w.run(ctx, *c, w.name, load{producers: sourceProducers, batch: sourceBatch, window: c.scaled(sourceWindow)})
		saturated.compareWith(single, deliveryRate, deliveryRatio)
		if results = append(results, saturated); err == nil && w.timed {
			var light result
			light, err = w.run(ctx, *c, w.name+", light", load{rate: lightRate, batch: 1})
			results = append(results, light)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return results, nil
}

func (w way) run(ctx context.Context, c Command, name string, l load) (result, error) {
	c.ServeFlag = slices.Clone(c.ServeFlag)
	return c.runTrial(ctx, name, func(ctx context.Context, t *trial) (err error) {
		if l.sink, err = w.open(ctx, t); err != nil {
			return err
		}
		return doorbell(ctx, t)
	}, func(ctx context.Context, t *trial) error {
		healthy, err := t.addHealthyFleet(ctx, t.Accounts)
		if err != nil {
			return err
		}
		l.accounts = healthy.accounts
		return t.measureLoads(ctx, healthy, forDuration, l)
	})
}

func insertInto(mode string) func(context.Context, *trial) (sink, error) {
	return func(ctx context.Context, t *trial) (sink, error) {
		shop, err := newScratchDatabase(t.OutboxServer, "doorbell_bench_shop_"+t.id)
		if err == nil {
			err = shop.create(ctx)
		}
		if err != nil {
			return nil, err
		}
		t.afterwards(func() error { return shop.drop(ctx) }) // and its slot with it
		pool, err := pgxpool.New(ctx, shop.url)
		if err != nil {
			return nil, err
		}
		t.afterwards(func() error { pool.Close(); return nil })
		t.ServeFlag = append(t.ServeFlag, "--outbox", shop.url, "--outbox-mode", mode)
		_, err = pool.Exec(ctx, outbox.Schema)
		return func(ctx context.Context, p *producer) error {
			_, err := pool.CopyFrom(ctx, pgx.Identifier{"doorbell_outbox"}, []string{"account", "type", "data"}, pgx.CopyFromSlice(len(p.pending), func(i int) ([]any, error) {
				e := p.pending[i]
				p.body = e.appendData(p.body[:0])
				return []any{e.account.name, e.payload().eventType, p.body}, nil
			}))
			return err
		}, err
	}
}

// produceToKafka runs franz-go's fake broker in this process.
func produceToKafka(_ context.Context, t *trial) (sink, error) {
	const topic = "events"
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(4, topic))
	if err != nil {
		return nil, err
	}
	t.afterwards(func() error { broker.Close(); return nil })
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return nil, err
	}
	t.afterwards(func() error { client.Close(); return nil })
	t.ServeFlag = append(t.ServeFlag, "--kafka", broker.ListenAddrs()[0]+"/"+topic)
	return func(ctx context.Context, p *producer) error {
		var records []*kgo.Record
		p.body = p.body[:0]
		for _, e := range p.pending {
			start := len(p.body)
			p.body = p.appendEvent(p.body, e)
			records = append(records, &kgo.Record{Key: []byte(e.account.name), Value: p.body[start:]})
		}
		return client.ProduceSync(ctx, records...).FirstErr()
	}, nil
}

// pipeToCommand feeds JSON Lines to "doorbell publish", which it starts once the server is up.
func pipeToCommand(_ context.Context, t *trial) (sink, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, "publish")
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	start := sync.OnceValue(func() error {
		cmd.Env = append(withoutSettings(os.Environ()), "DOORBELL_URL="+t.api.url, "DOORBELL_API_KEY="+strings.TrimPrefix(t.api.authorization, "Bearer "))
		t.afterwards(func() error { return errors.Join(input.Close(), cmd.Wait()) })
		return cmd.Start()
	})
	var writing sync.Mutex
	return func(_ context.Context, p *producer) error {
		p.body = p.body[:0]
		for _, e := range p.pending {
			p.body = append(p.appendEvent(p.body, e), '\n')
		}
		writing.Lock()
		defer writing.Unlock()
		err := start()
		if err == nil {
			_, err = input.Write(p.body)
		}
		return err
	}, nil
}
