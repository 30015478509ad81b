// Package metrics shows a node to Prometheus. A scrape reads only memory, so it
// is as quick with a year of history, and works while the database is down.
package metrics

import (
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

var (
	quickBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
	slowBuckets  = []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 30, 60, 300, 1800, 7200, 86400}

	outcomes = [...]string{
		webhook.Accepted: "succeeded", webhook.Rejected: "rejected", webhook.Down: "down",
		webhook.Throttled: "throttled", webhook.Gone: "gone", webhook.OurFault: "own_fault",
	}
)

// Metrics is safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry

	published, commitFailures       prometheus.Counter
	refused, deadLetters, skipped   *prometheus.CounterVec
	attempts                        [len(outcomes)]prometheus.Counter
	publishing, attempting, commits prometheus.Histogram
	deliveredAtOnce, deliveredLater prometheus.Observer
}

// New returns the metrics of a node.
func New(node Node) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), gauges{node})
	with := promauto.With(m.registry)
	// A series that is there from the start shows its first increase.
	counters := func(name, help, label string, known ...string) *prometheus.CounterVec {
		all := with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range known {
			all.WithLabelValues(value)
		}
		return all
	}
	histogram := func(name, help string) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: quickBuckets})
	}

	m.published = with.NewCounter(prometheus.CounterOpts{Name: "doorbell_events_published_total", Help: "Events stored, from the API and from sources."})
	m.refused = counters("doorbell_events_refused_total", "Events not stored, by the error's code.", "code",
		string(webhook.CodeUnavailable), string(webhook.CodeOverloaded), string(webhook.CodeDiskFull))
	m.publishing = histogram("doorbell_publish_duration_seconds", "From a parsed event, or batch, to its commit.")

	attempts := counters("doorbell_attempts_total", "Requests to receivers, by outcome.", "outcome")
	for verdict, name := range outcomes {
		m.attempts[verdict] = attempts.WithLabelValues(name)
	}
	m.attempting = histogram("doorbell_attempt_duration_seconds", "How long requests to receivers took.")
	delivered := with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "doorbell_delivery_latency_seconds", Help: "From publishing to a 2xx, at the first attempt or a later one. Replays and resends are left out.", Buckets: slowBuckets,
	}, []string{"attempt"})
	m.deliveredAtOnce, m.deliveredLater = delivered.WithLabelValues("first"), delivered.WithLabelValues("later")
	m.deadLetters = counters("doorbell_dead_letters_total", "Deliveries that ended as failed, by reason.", "reason",
		string(webhook.ReasonExhausted), string(webhook.ReasonOutage), string(webhook.ReasonExpired), string(webhook.ReasonDisabled))
	m.skipped = counters("doorbell_deliveries_skipped_total", "Deliveries that ended as skipped, by reason.", "reason",
		string(webhook.ReasonDisabled), string(webhook.ReasonDeleted), string(webhook.ReasonCancelled))

	m.commits = histogram("doorbell_commit_duration_seconds", "How long the writer's transactions took.")
	m.commitFailures = with.NewCounter(prometheus.CounterOpts{Name: "doorbell_commit_failures_total", Help: "Transactions that the database did not take, or did not answer."})
	return m
}

// Handler serves a scrape.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Publishing is a [publish.Observer].
func (m *Metrics) Publishing(requests []*publish.Request) (done func()) {
	start := time.Now()
	return func() {
		m.publishing.Observe(time.Since(start).Seconds())
		for _, r := range requests {
			if refusal, ok := errors.AsType[*webhook.Error](r.Err); ok {
				m.refused.WithLabelValues(string(refusal.Code)).Inc()
			} else if r.Err != nil {
				m.refused.WithLabelValues(string(webhook.CodeUnavailable)).Inc()
			}
		}
	}
}

// Attempted is the dispatcher's observer.
func (m *Metrics) Attempted(_ *webhook.Event, d *webhook.Delivery, attempt *webhook.Attempt) {
	m.attempts[attempt.Verdict].Inc()
	m.attempting.Observe(attempt.Duration.Seconds())
	if attempt.Verdict != webhook.Accepted || d.Origin != webhook.TriggerFirst {
		return
	}
	delivered := m.deliveredLater
	if attempt.Trigger == webhook.TriggerFirst {
		delivered = m.deliveredAtOnce
	}
	delivered.Observe(max(attempt.SentAt().Add(attempt.Duration).Sub(d.Event.Time()), 0).Seconds())
}

// Apply is the store's listener.
func (m *Metrics) Apply(changes *store.Changes) {
	if changes.Failed {
		m.commitFailures.Inc()
	}
	if changes.Took > 0 {
		m.commits.Observe(changes.Took.Seconds())
	}
	m.published.Add(float64(len(changes.Published)))
	for ending, count := range changes.Undelivered {
		ended := m.skipped
		if ending.State == webhook.Failed {
			ended = m.deadLetters
		}
		ended.WithLabelValues(string(ending.Reason)).Add(float64(count))
	}
}
