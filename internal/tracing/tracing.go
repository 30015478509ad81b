// Package tracing exports an event's publishing and its attempts as OpenTelemetry spans of one trace.
package tracing

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const header = "traceparent"

// Tracer is safe for concurrent use.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// Start exports by OTLP over HTTP to url, or if that is empty, as the OTEL_* variables say.
func Start(ctx context.Context, url, version string) (*Tracer, error) {
	var options []otlptracehttp.Option
	if url != "" {
		options = append(options, otlptracehttp.WithEndpointURL(url))
	}
	exporter, err := otlptracehttp.New(ctx, options...)
	if err != nil {
		return nil, err
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "doorbell"), attribute.String("service.version", version)), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	failures := rate.Sometimes{Interval: 10 * time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		failures.Do(func() { slog.Warn("cannot export traces", "error", err) })
	}))
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service))
	return &Tracer{provider, provider.Tracer("github.com/doorbellhq/doorbell")}, nil
}

// Stop exports what is left, for as long as ctx allows.
func (t *Tracer) Stop(ctx context.Context) { _ = t.provider.Shutdown(ctx) }

func under(traceparent string) context.Context {
	return propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{header: traceparent})
}

func describe(e *webhook.Event) []attribute.KeyValue {
	return []attribute.KeyValue{attribute.String("doorbell.account", e.Account), attribute.String("doorbell.event.type", e.Type)}
}

// Publishing is a [publish.Observer]. It leaves each span's place with its event, to be stored.
func (t *Tracer) Publishing(requests []*publish.Request) (done func()) {
	spans := make([]trace.Span, len(requests))
	for i, r := range requests {
		ctx, span := t.tracer.Start(under(r.Traceparent), "publish", trace.WithSpanKind(trace.SpanKindProducer))
		if spans[i] = span; span.SpanContext().IsSampled() {
			place := propagation.MapCarrier{}
			propagation.TraceContext{}.Inject(ctx, place)
			r.Event.Trace = place[header]
		}
	}
	return func() {
		for i, r := range requests {
			// An error's text may quote the event's data, so only its code is told.
			if refusal, ok := errors.AsType[*webhook.Error](r.Err); ok {
				spans[i].SetStatus(codes.Error, string(refusal.Code))
			} else if r.Err != nil {
				spans[i].SetStatus(codes.Error, string(webhook.CodeUnavailable))
			} else {
				spans[i].SetAttributes(append(describe(&r.Event), attribute.String("doorbell.event.id", webhook.KindEvent.Format(r.Receipt.ID)),
					attribute.Int("doorbell.deliveries", r.Receipt.Deliveries), attribute.Bool("doorbell.repeated", r.Receipt.Repeated))...)
			}
			spans[i].End()
		}
	}
}

// Attempted is the dispatcher's observer. The receiver is told nothing of the trace.
func (t *Tracer) Attempted(e *webhook.Event, d *webhook.Delivery, attempt *webhook.Attempt) {
	if e.Trace == "" {
		return
	}
	end := time.Now()
	_, span := t.tracer.Start(under(e.Trace), "attempt", trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(end.Add(-attempt.Duration)))
	span.SetAttributes(append(describe(e), attribute.String("doorbell.event.id", webhook.KindEvent.Format(e.ID)),
		attribute.String("doorbell.endpoint.id", webhook.KindEndpoint.Format(d.Endpoint)), attribute.String("doorbell.trigger", string(attempt.Trigger)))...)
	if attempt.Status != 0 {
		span.SetAttributes(attribute.Int("http.response.status_code", attempt.Status))
	}
	if attempt.Verdict != webhook.Accepted {
		span.SetStatus(codes.Error, attempt.Summary())
	}
	span.End(trace.WithTimestamp(end))
}
