package telemetry

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/furrow/furrow/log/consumer"
)

// maxLinks is as many as an SDK keeps of a span's links by default.
const maxLinks = 128

// Handler wraps a handler of the named group, for [consumer.Run]. Each attempt is a
// consumer span, a child of the span in the record's headers and linked to it. A record
// without one starts a trace. Errors and panics pass through, and a snooze is no failure.
func (t *Telemetry) Handler(group string, handle func(context.Context, consumer.Message) error) func(context.Context, consumer.Message) error {
	return func(ctx context.Context, m consumer.Message) error {
		parent := t.Extract(ctx, m.Record)
		links := appendLink(nil, trace.SpanContextFromContext(parent))
		links = appendLink(links, trace.SpanContextFromContext(ctx))
		return t.process(parent, group, map[string]int64{m.Topic: 1}, func(ctx context.Context) error { return handle(ctx, m) },
			trace.WithLinks(links...),
			trace.WithAttributes(placeOf(m.Partition, m.Offset)...),
			trace.WithAttributes(attribute.Int("messaging.furrow.attempt", m.Attempt)))
	}
}

// BatchHandler is [Telemetry.Handler] for [consumer.RunBatches]. Each call starts a
// trace, whose span is linked to the first 128 different ones in its records' headers.
func (t *Telemetry) BatchHandler(group string, handle func(context.Context, consumer.Batch) error) func(context.Context, consumer.Batch) error {
	return func(ctx context.Context, batch consumer.Batch) error {
		links := appendLink(nil, trace.SpanContextFromContext(ctx))
		counts := map[string]int64{}
		for i := range batch {
			counts[batch[i].Topic]++
			if len(links) < maxLinks {
				links = appendLink(links, trace.SpanContextFromContext(t.Extract(ctx, batch[i].Record)))
			}
		}
		return t.process(ctx, group, counts, func(ctx context.Context) error { return handle(ctx, batch) },
			trace.WithNewRoot(),
			trace.WithLinks(links...),
			trace.WithAttributes(semconv.MessagingBatchMessageCount(len(batch))))
	}
}

// appendLink adds a link to a span, unless that is invalid or has one.
func appendLink(links []trace.Link, to trace.SpanContext) []trace.Link {
	if !to.IsValid() {
		return links
	}
	for i := range links {
		if links[i].SpanContext.Equal(to) {
			return links
		}
	}
	return append(links, trace.Link{SpanContext: to})
}

// process measures one call of a handler, with so many records of each topic.
func (t *Telemetry) process(
	ctx context.Context, group string, counts map[string]int64, call func(context.Context) error, opts ...trace.SpanStartOption,
) error {
	operation := []attribute.KeyValue{semconv.MessagingOperationName("process"), semconv.MessagingOperationTypeProcess}
	var onlyTopic string
	for topic, n := range counts {
		t.consumed.Add(ctx, n, metric.WithAttributes(t.attributes(topic, group, operation...)...))
		if len(counts) == 1 {
			onlyTopic = topic
		}
	}
	attrs := t.attributes(onlyTopic, group, operation...)
	opts = append(opts, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(attrs...))
	ctx, span := t.tracer.Start(ctx, strings.TrimSpace("process "+onlyTopic), opts...)
	began := time.Now()

	err := errPanic // unless call returns. Recovering would cost the consumer the panic's stack.
	defer func() {
		if err != nil && !consumer.IsSnooze(err) {
			attrs = append(attrs, markFailed(span, err))
		}
		t.processTime.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(attrs...))
		span.End()
	}()
	err = call(ctx)
	return err
}
