package telemetry

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/furrow/furrow/log"
)

// Inject returns recs with ctx's trace context in their headers, in place of any that
// they had. It is for appends that [Telemetry.Append] does not make: to a partition,
// in a transaction, or through a producer or a scheduler.
//
// It changes neither recs nor their headers, but shares their keys and values. If ctx
// has nothing to carry, it returns recs itself.
func (t *Telemetry) Inject(ctx context.Context, recs ...log.Record) []log.Record {
	var carried carrier
	t.propagator.Inject(ctx, &carried)
	if len(carried) == 0 {
		return recs
	}
	// A field that ctx lacks goes too: an old tracestate does not belong to a new traceparent.
	replaced := slices.Concat(t.propagator.Fields(), carried.Keys())
	recs = slices.Clone(recs)
	for i := range recs {
		headers := make([]log.Header, 0, len(recs[i].Headers)+len(carried))
		for _, h := range recs[i].Headers {
			if !slices.Contains(replaced, h.Key) {
				headers = append(headers, h)
			}
		}
		headers = append(headers, carried...)
		recs[i].Headers = headers
	}
	return recs
}

// Extract returns ctx with the trace context in rec's headers, for a program that
// reads records in a loop of its own. If rec has none that is valid, the result has
// no span, whatever ctx has.
func (t *Telemetry) Extract(ctx context.Context, rec log.Record) context.Context {
	headers := carrier(rec.Headers)
	return t.propagator.Extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), &headers)
}

// carrier shows headers to a propagator.
type carrier []log.Header

// Get returns the last value with that key.
func (c *carrier) Get(key string) string {
	for _, h := range slices.Backward(*c) {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

func (c *carrier) Set(key, value string) {
	*c = slices.DeleteFunc(*c, func(h log.Header) bool { return h.Key == key })
	*c = append(*c, log.Header{Key: key, Value: []byte(value)})
}

func (c *carrier) Keys() []string {
	keys := make([]string, len(*c))
	for i, h := range *c {
		keys[i] = h.Key
	}
	return keys
}
