package telemetry

import (
	"context"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/furrow/furrow/log"
)

// Append is [log.Topic.Append] in a producer span, whose context it stores with the
// records as [Telemetry.Inject] does. The end of ctx does not stop it.
func (t *Telemetry) Append(ctx context.Context, topic *log.Topic, recs ...log.Record) ([]log.Position, error) {
	attrs := t.attributes(topic.Name(), "", semconv.MessagingOperationName("append"), semconv.MessagingOperationTypeSend)
	ctx, span := t.tracer.Start(ctx, "append "+topic.Name(), trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(attrs...))
	defer span.End()
	began := time.Now()
	positions, err := topic.Append(t.Inject(ctx, recs...)...)
	took := time.Since(began)

	var stored int
	for _, position := range positions {
		if position.Offset >= 0 {
			stored++
		}
	}
	if len(recs) != 1 {
		span.SetAttributes(semconv.MessagingBatchMessageCount(len(recs)))
	} else if stored == 1 {
		span.SetAttributes(placeOf(positions[0].Partition, positions[0].Offset)...)
	}
	outcome := metric.WithAttributes(attrs...)
	if stored > 0 {
		t.sent.Add(ctx, int64(stored), outcome)
	}
	if err != nil {
		outcome = metric.WithAttributes(append(attrs, markFailed(span, err))...)
		t.sent.Add(ctx, int64(len(recs)-stored), outcome)
	}
	t.sendTime.Record(ctx, took.Seconds(), outcome)
	return positions, err
}

// placeOf returns where a record is. That is for spans and links, never for metrics.
func placeOf(partition int, offset int64) []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.MessagingDestinationPartitionID(strconv.Itoa(partition)),
		attribute.Int64("messaging.furrow.offset", offset),
	}
}
