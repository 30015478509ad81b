package metrics

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/doorbellhq/doorbell/internal/cluster"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/source"
	"github.com/doorbellhq/doorbell/internal/stats"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Node is what the gauges are read from.
type Node struct {
	Member  *cluster.Member
	Sender  *send.Sender
	Stats   *stats.Recorder
	Sources []source.Source
	// Disk returns what was last seen of it.
	Disk func() Disk
}

// Disk is the state of storage.
type Disk struct {
	Used, Free, Floor int64         // in bytes; Free is negative where it is not known
	Retention         time.Duration // zero if history is kept for ever
}

// gauges reads at each scrape. Its series come and go, so it describes none beforehand.
type gauges struct{ Node }

func (gauges) Describe(chan<- *prometheus.Desc) {}

type scrape chan<- prometheus.Metric

// put takes labels as names and values in turn.
func put[Number int | int64 | float64](to scrape, name, help string, value Number, labels ...string) {
	kind, named := prometheus.GaugeValue, prometheus.Labels{}
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	for i := 0; i < len(labels); i += 2 {
		named[labels[i]] = labels[i+1]
	}
	to <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, named), kind, float64(value))
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

func age(since time.Time) float64 {
	if since.IsZero() {
		return 0
	}
	return max(time.Since(since), 0).Seconds()
}

func (g gauges) Collect(to chan<- prometheus.Metric) {
	g.sending(to)
	g.backlog(to)
	g.nodes(to)
	g.storage(to)
	for _, src := range g.Sources {
		s := src.Status()
		put(to, "doorbell_source_up", "1 unless the source is failing.", flag(s.Err == nil), "source", s.Name)
		put(to, "doorbell_source_lag_seconds", "How long the oldest event in hand has been at the source.", s.Lag.Seconds(), "source", s.Name)
		put(to, "doorbell_source_behind", "What is yet to be read: bytes of log with cdc, and records with Kafka.", s.Behind, "source", s.Name)
		put(to, "doorbell_source_published_total", "Events from the source.", s.Published, "source", s.Name)
		put(to, "doorbell_source_rejected_total", "Rows and records that were no valid events.", s.Rejected, "source", s.Name)
	}
}

func (g gauges) sending(to scrape) {
	load := g.Member.Dispatcher.Load()
	put(to, "doorbell_open_requests", "Requests to receivers that are open.", load.Requests)
	put(to, "doorbell_open_requests_limit", "The node's budget for them.", load.MaxRequests)
	put(to, "doorbell_open_bytes", "Payload in those requests.", load.Bytes)
	put(to, "doorbell_open_bytes_limit", "The node's budget for it.", load.MaxBytes)
	open, limit := g.Sender.Connections()
	put(to, "doorbell_open_connections", "Connections to receivers, idle ones included.", open)
	put(to, "doorbell_open_connections_limit", "The node's budget for them.", limit)
	put(to, "doorbell_lanes", "Endpoints with recent or waiting work on this node.", load.Lanes)
	put(to, "doorbell_breakers_open", "Those whose breaker is open.", load.Breakers)
	put(to, "doorbell_unstored_outcomes", "Attempts whose outcome waits for the database.", load.Unsettled)
	put(to, "doorbell_paused", "1 while all sending is paused.", flag(load.Paused))
}

// backlog is the whole installation's, and so the same on every node.
func (g gauges) backlog(to scrape) {
	sample := g.Stats.Sample()
	put(to, "doorbell_backlog_deliveries", "Deliveries that have not ended, on all nodes.", sample.Waiting)
	put(to, "doorbell_backlog_oldest_seconds", "How long the oldest has waited.", age(sample.Oldest))
	put(to, "doorbell_failing_endpoints", "Enabled endpoints whose last attempt failed, on all nodes.", sample.FailingCount)
	for _, b := range sample.Endpoints {
		labels := []string{"account", b.Account, "endpoint", webhook.KindEndpoint.Format(b.Endpoint)}
		put(to, "doorbell_endpoint_backlog_deliveries", "The ten endpoints with most waiting.", b.Waiting, labels...)
		put(to, "doorbell_endpoint_backlog_oldest_seconds", "How long their oldest has waited.", age(b.Oldest), labels...)
	}
	for _, b := range sample.Accounts {
		put(to, "doorbell_account_backlog_deliveries", "The ten accounts with most waiting.", b.Waiting, "account", b.Account)
	}
	for _, f := range sample.Failing {
		put(to, "doorbell_endpoint_failing_seconds", "The ten enabled endpoints that have failed longest.", age(f.Since),
			"account", f.Account, "endpoint", webhook.KindEndpoint.Format(f.Endpoint))
	}
}

func (g gauges) nodes(to scrape) {
	nodes, own := g.Member.LastSeen(), 0
	for _, served := range g.Member.Store.Lease().ServingAt(time.Now()) {
		own += flag(served)
	}
	put(to, "doorbell_build_info", "Always 1.", 1, "version", g.Member.Version, "roles", strings.Join(g.Member.Roles, ","))
	put(to, "doorbell_nodes", "Nodes on the database.", len(nodes))
	put(to, "doorbell_shards", "Shards that this node sends for.", own)
	put(to, "doorbell_shards_unowned", "Shards that no node holds, of 256.", cluster.Unowned(nodes))
}

func (g gauges) storage(to scrape) {
	disk := g.Disk()
	if put(to, "doorbell_storage_bytes", "What the database takes on disk.", disk.Used); disk.Free >= 0 {
		put(to, "doorbell_disk_free_bytes", "Room for new data, on SQLite.", disk.Free)
		put(to, "doorbell_disk_floor_bytes", "Below this, publishing is refused.", disk.Floor)
	}
	put(to, "doorbell_unstored_events", "Events that wait for the writer.", g.Member.Store.Waiting())
	put(to, "doorbell_retention_seconds", "How long history is kept; 0 is for ever.", disk.Retention.Seconds())
	put(to, "doorbell_history_oldest_seconds", "The age of the oldest event that no delivery waits on.", age(g.Stats.Sample().OldestEvent))
}
