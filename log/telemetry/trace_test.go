package telemetry_test

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

func TestInjectReplacesAndLeavesTheCallersRecordsAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	headers := func() []log.Header {
		return []log.Header{{Key: "traceparent", Value: []byte("old")}, {Key: "own"}, {Key: "tracestate", Value: []byte("a=b")}, {Key: "spare"}}
	}
	backing := headers()
	recs := []log.Record{{Headers: backing[:3]}}
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled})
	ctx := trace.ContextWithSpanContext(t.Context(), span)

	got := r.Inject(ctx, r.Inject(ctx, recs...)...)[0].Headers
	want := []log.Header{{Key: "own"}, {Key: "traceparent", Value: []byte("00-01000000000000000000000000000000-0200000000000000-01")}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if !reflect.DeepEqual(backing, headers()) || !reflect.DeepEqual(recs[0].Headers, headers()[:3]) {
		t.Errorf("the caller's headers are now %q", backing)
	}
	if got := r.Inject(t.Context(), recs...); !reflect.DeepEqual(got, recs) {
		t.Errorf("without a span: %v", got)
	}
	if trace.SpanContextFromContext(r.Extract(ctx, recs[0])).IsValid() {
		t.Error("a malformed header gave a span")
	}
}

func TestOneTraceAcrossDeadLettersAndRedrive(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	orders, dead := r.topic("orders", log.Config{}), r.topic("dead", log.Config{})
	_, err := r.Append(t.Context(), orders, log.Record{Value: []byte("v")})
	check(t, err)
	var monitor consumer.Monitor
	_, err = r.ObserveConsumer("g", &monitor)
	check(t, err)
	appended := r.spans.Ended()[0].SpanContext()

	calls := 0
	handle := r.Handler("g", func(ctx context.Context, m consumer.Message) error {
		parents := 0
		for _, h := range m.Headers {
			if h.Key == "traceparent" {
				parents++
			}
		}
		if got := trace.SpanContextFromContext(ctx); parents != 1 || got.TraceID() != appended.TraceID() || got.SpanID() == appended.SpanID() {
			t.Errorf("call %d is in span %v, with the headers %q", calls, got, m.Headers)
		}
		calls++
		switch calls {
		case 1:
			return errors.New("declined")
		case 2:
			panic("bug")
		case 3:
			return consumer.Snooze(0)
		}
		return nil
	})
	for range 3 {
		r.catchUp(func(ctx context.Context, member *consumer.Member) error {
			return consumer.Run(ctx, member, consumer.Options{DeadLetter: dead, Monitor: &monitor}, handle)
		}, "orders")
		_, err := consumer.Redrive(t.Context(), dead, consumer.RedriveOptions{})
		check(t, err)
	}

	var statuses []codes.Code
	for _, span := range r.spans.Ended()[1:] {
		statuses = append(statuses, span.Status().Code)
		if span.Name() != "process orders" || span.SpanKind() != trace.SpanKindConsumer || span.Parent().SpanID() != appended.SpanID() || len(span.Links()) != 1 {
			t.Errorf("%s span %q has the parent %v and the links %v", span.SpanKind(), span.Name(), span.Parent(), span.Links())
		}
	}
	if want := []codes.Code{codes.Error, codes.Error, codes.Unset, codes.Unset}; !reflect.DeepEqual(statuses, want) {
		t.Errorf("statuses %v, want %v", statuses, want)
	}
	r.wantSeries(map[string]float64{
		"messaging.process.duration _OTHER g orders process": 1,
		"messaging.process.duration panic g orders process":  1,
		"messaging.process.duration g orders process":        2,
		"furrow.consumer.dead_letters g orders":              2,
		"furrow.consumer.failed g orders":                    2,
	})
}

func TestABatchLinksToEachAppendOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	batch := consumer.Batch{{Topic: "untraced"}}
	handle := r.BatchHandler("g", func(context.Context, consumer.Batch) error { return nil })
	for id := range byte(200) {
		span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1, id}})
		for _, rec := range r.Inject(trace.ContextWithSpanContext(t.Context(), span), log.Record{}, log.Record{}) {
			batch = append(batch, consumer.Message{Record: rec, Topic: "orders"})
		}
	}
	check(t, handle(t.Context(), batch[1:7]), handle(t.Context(), batch))
	few, many := r.spans.Ended()[0], r.spans.Ended()[1]
	if few.Name() != "process orders" || len(few.Links()) != 3 || many.Name() != "process" || len(many.Links())+many.DroppedLinks() != 128 {
		t.Errorf("%q has %d links, and %q has %d", few.Name(), len(few.Links()), many.Name(), len(many.Links()))
	}
	r.wantSeries(map[string]float64{
		"messaging.client.consumed.messages g orders process":   406,
		"messaging.client.consumed.messages g untraced process": 1,
		"messaging.process.duration g process":                  1,
	})
}
