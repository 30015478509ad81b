package server

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/doorbellhq/doorbell/internal/source"
)

// Sources says where events come from besides the API.
type Sources struct {
	Outbox     string `help:"A producer's postgres:// URL, to publish the rows of its table doorbell_outbox." env:"DOORBELL_OUTBOX" placeholder:"URL"`
	OutboxMode string `help:"How the outbox is read: poll, or cdc for logical replication." enum:"poll,cdc" default:"poll" env:"DOORBELL_OUTBOX_MODE"`
	Kafka      string `help:"A topic of publish requests, as kafka://broker:9092/topic, or kafkas://user:password@broker/topic for TLS and SASL." env:"DOORBELL_KAFKA" placeholder:"URL"`
}

func (c *Sources) openSources(ctx context.Context) (sources []source.Source, _ error) {
	if url := strings.TrimSpace(c.Outbox); url != "" {
		outbox, err := source.NewOutbox(ctx, url, c.OutboxMode == "cdc")
		if err != nil {
			return nil, fmt.Errorf("--outbox: %w", err)
		}
		sources = append(sources, outbox)
	}
	if url := strings.TrimSpace(c.Kafka); url != "" {
		kafka, err := source.NewKafka(url)
		if err != nil {
			return nil, fmt.Errorf("--kafka: %w", err)
		}
		sources = append(sources, kafka)
	}
	return sources, nil
}

func (s *Server) startSources(ctx context.Context) {
	var running sync.WaitGroup
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	for _, src := range s.sources {
		running.Go(func() { src.Run(ctx, s.publisher) })
	}
	s.onStop(func(context.Context) error {
		stop()
		running.Wait()
		return nil
	})
}
