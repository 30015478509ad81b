package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// RejectedType is that of the operator's event that holds a record which is no valid event.
const RejectedType = "source.record_rejected"

const (
	pingEvery = 5 * time.Second
	// maxKeptValue fits an event's data, however much of it must be escaped.
	maxKeptValue = 128 << 10
)

// Kafka reads publish requests as a member of a consumer group.
type Kafka struct {
	progress
	options  []kgo.Opt
	warnings rate.Sometimes
}

// NewKafka refuses a URL that is malformed. Brokers that are down are waited for.
func NewKafka(url string) (*Kafka, error) {
	options, err := kafkaOptions(url)
	if err != nil {
		return nil, err
	}
	k := &Kafka{warnings: rate.Sometimes{Interval: time.Minute}, options: append(options,
		kgo.ClientID("doorbell"), kgo.DisableAutoCommit(), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxBytes(batchBytes), kgo.MaxConcurrentFetches(4), kgo.KeepRetryableFetchErrors(), kgo.SessionTimeout(10*time.Second), kgo.RetryTimeout(patience),
	)}
	k.status.Name = "kafka"
	return k, kgo.ValidateOpts(k.options...)
}

// Run implements [Source].
func (k *Kafka) Run(ctx context.Context, publisher *publish.Publisher) {
	client, err := kgo.NewClient(k.options...)
	if err != nil {
		k.report(ctx, err)
		return
	}
	defer func() {
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = client.LeaveGroupContext(leaving) // otherwise the group waits for the session to end
		client.Close()
	}()
	k.report(ctx, ping(ctx, client))
	for ctx.Err() == nil {
		err := k.relayBatch(ctx, client, publisher)
		if k.report(ctx, err); err != nil {
			routine.Pause(ctx, retryPause)
		}
	}
}

func ping(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, pingEvery)
	defer cancel()
	return client.Ping(ctx)
}

func (k *Kafka) relayBatch(ctx context.Context, client *kgo.Client, publisher *publish.Publisher) error {
	waiting, cancel := context.WithTimeout(ctx, pingEvery)
	defer cancel()
	fetches := client.PollRecords(waiting, batchEvents)
	records := fetches.Records()
	if len(records) == 0 {
		if waiting.Err() == nil {
			return fetches.Err()
		}
		// The client retries in silence, so a quiet topic and a lost broker look the same.
		k.setBehind(0)
		return ping(ctx, client)
	}
	var behind int64
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) > 0 {
			behind += max(p.LastStableOffset-p.Records[len(p.Records)-1].Offset-1, 0)
		}
	})
	k.setBehind(behind)
	k.holding(records[0].Timestamp)
	// The client will not bring these again, so they are kept until they are stored.
	for err := k.publishRecords(ctx, publisher, records); err != nil; err = k.publishRecords(ctx, publisher, records) {
		k.report(ctx, err)
		if routine.Pause(ctx, retryPause); ctx.Err() != nil {
			return err
		}
	}
	k.holding(time.Time{})
	committing, cancel := context.WithTimeout(context.WithoutCancel(ctx), pingEvery)
	defer cancel()
	err := client.CommitRecords(committing, records...)
	if errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) {
		return nil // whoever has them now reads them again
	}
	return err
}

// keyOf has the time in it, since a topic that is made anew repeats its offsets.
func keyOf(record *kgo.Record) string {
	return fmt.Sprintf("k:%08x:%d:%012x:%x", crc32.ChecksumIEEE([]byte(record.Topic)), record.Partition, record.Offset, record.Timestamp.UnixMilli())
}

func (k *Kafka) publishRecords(ctx context.Context, publisher *publish.Publisher, records []*kgo.Record) error {
	requests := make([]*publish.Request, len(records))
	for i, record := range records {
		// A delivery that waits must not keep the whole fetch in memory.
		requests[i] = publish.Parse(bytes.Clone(record.Value))
		requests[i].SourceKey = keyOf(record)
		for _, header := range record.Headers {
			if header.Key == "traceparent" {
				requests[i].Traceparent = string(header.Value)
			}
		}
	}
	if err := k.publish(ctx, publisher, requests); err != nil {
		return err
	}
	var aside []*publish.Request
	for i, r := range requests {
		if r.Err != nil {
			aside = append(aside, setAside(records[i], r))
		}
	}
	if aside == nil {
		return nil
	}
	k.warnings.Do(func() {
		slog.Warn("Kafka has records that are no valid events; they are kept as the operator's", "account", webhook.OperatorAccount, "type", RejectedType)
	})
	publisher.Publish(ctx, aside...)
	for _, r := range aside {
		if r.Err != nil && !rejected(r) {
			return r.Err
		}
	}
	return nil
}

type rejectedRecord struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Account   string `json:"account,omitzero"`
	Error     string `json:"error"`
	Value     string `json:"value"`
	Truncated bool   `json:"truncated,omitzero"`
}

func setAside(record *kgo.Record, failed *publish.Request) *publish.Request {
	value := record.Value[:min(len(record.Value), maxKeptValue)]
	kept := rejectedRecord{record.Topic, record.Partition, record.Offset, "", failed.Err.Error(), string(value), len(value) < len(record.Value)}
	if webhook.CheckAccount(failed.Event.Account) == nil {
		kept.Account = failed.Event.Account
	}
	data, err := json.Marshal(kept, jsontext.AllowInvalidUTF8(true))
	return &publish.Request{Err: err, SourceKey: keyOf(record), Event: webhook.Event{
		Account: webhook.OperatorAccount, Type: RejectedType, Priority: webhook.Normal, Data: data,
	}}
}
