package telemetry

import (
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
	"go.opentelemetry.io/otel/trace"
)

const scope = "github.com/furrow/furrow/log/telemetry"

// The conventions' buckets start at 5 ms, which would put nearly every append in
// the first. These are theirs, with some below.
var secondsBuckets = []float64{
	0.00001, 0.0001, 0.0005, 0.001,
	0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10,
}

// Options configures a [Telemetry]. The zero value is ready for use.
type Options struct {
	// MeterProvider receives the metrics. The default is the global one.
	MeterProvider metric.MeterProvider

	// TracerProvider receives the spans. The default is the global one.
	TracerProvider trace.TracerProvider

	// Propagator writes a context into headers, and reads it back. The default is W3C
	// Trace Context and not the global one, so that baggage is stored only on request.
	Propagator propagation.TextMapPropagator

	// Attributes are added to every metric and span. A program with several stores
	// gives each a Telemetry, and tells them apart here. The default is none.
	Attributes []attribute.KeyValue
}

// Telemetry makes metrics and spans. It starts no goroutine, and is safe for concurrent use.
type Telemetry struct {
	meter      metric.Meter
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	common     []attribute.KeyValue

	sent, consumed        metric.Int64Counter
	sendTime, processTime metric.Float64Histogram
}

// New returns a Telemetry. It fails only if the MeterProvider refuses an instrument.
func New(opts Options) (*Telemetry, error) {
	if opts.MeterProvider == nil {
		opts.MeterProvider = otel.GetMeterProvider()
	}
	if opts.TracerProvider == nil {
		opts.TracerProvider = otel.GetTracerProvider()
	}
	if opts.Propagator == nil {
		opts.Propagator = propagation.TraceContext{}
	}
	meter := opts.MeterProvider.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
	buckets := metric.WithExplicitBucketBoundaries(secondsBuckets...)
	sent, sentErr := messagingconv.NewClientSentMessages(meter)
	consumed, consumedErr := messagingconv.NewClientConsumedMessages(meter)
	sendTime, sendTimeErr := messagingconv.NewClientOperationDuration(meter, buckets)
	processTime, processTimeErr := messagingconv.NewProcessDuration(meter, buckets)
	if err := errors.Join(sentErr, consumedErr, sendTimeErr, processTimeErr); err != nil {
		return nil, fmt.Errorf("create instruments: %w", err)
	}
	return &Telemetry{
		meter:       meter,
		tracer:      opts.TracerProvider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		propagator:  opts.Propagator,
		common:      append(slices.Clone(opts.Attributes), semconv.MessagingSystemNameKey.String("furrow")),
		sent:        sent.Inst(),
		consumed:    consumed.Inst(),
		sendTime:    sendTime.Inst(),
		processTime: processTime.Inst(),
	}, nil
}

// attributes returns a new slice of the common ones, the topic and the group unless
// they are empty, and more.
func (t *Telemetry) attributes(topic, group string, more ...attribute.KeyValue) []attribute.KeyValue {
	const room = 3 // for a topic, a group and an error
	attrs := append(make([]attribute.KeyValue, 0, len(t.common)+len(more)+room), t.common...)
	if topic != "" {
		attrs = append(attrs, semconv.MessagingDestinationName(topic))
	}
	if group != "" {
		attrs = append(attrs, semconv.MessagingConsumerGroupName(group))
	}
	return append(attrs, more...)
}
