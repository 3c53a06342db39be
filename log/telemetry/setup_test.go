package telemetry_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
	"github.com/furrow/furrow/log/telemetry"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// rig is an observed store, with OpenTelemetry's SDK behind it.
type rig struct {
	*telemetry.Telemetry
	t      *testing.T
	store  *log.Store
	stop   func() error
	reader *sdkmetric.ManualReader
	spans  *tracetest.SpanRecorder
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{t: t, reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	var err error
	r.store, err = log.Open(t.TempDir(), log.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, r.store.Close()) })
	r.Telemetry, err = telemetry.New(telemetry.Options{
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader)),
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans)),
	})
	check(t, err)
	r.stop, err = r.ObserveStore(r.store)
	check(t, err)
	return r
}

func (r *rig) topic(name string, cfg log.Config) *log.Topic {
	topic, err := r.store.EnsureTopic(name, cfg)
	check(r.t, err)
	return topic
}

// catchUp has run work off what the topics hold, as the group "g".
func (r *rig) catchUp(run func(context.Context, *consumer.Member) error, topics ...string) {
	member, err := consumer.Join(r.store, "g", topics...)
	check(r.t, err)
	ctx, stop := member.UntilCaughtUp(r.t.Context())
	defer stop()
	check(r.t, run(ctx, member), member.Close())
}

// collect returns every series by its name and the values of its attributes, less the
// system and the operation's type, such as "furrow.group.lag g orders". A histogram gives its count.
func (r *rig) collect() map[string]float64 {
	var data metricdata.ResourceMetrics
	check(r.t, r.reader.Collect(r.t.Context(), &data))
	series := map[string]float64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			add := func(attrs attribute.Set, value float64) {
				words := []string{m.Name}
				for _, attr := range attrs.ToSlice() {
					if attr.Key != "messaging.system.name" && attr.Key != "messaging.operation.type" {
						words = append(words, attr.Value.AsString())
					}
				}
				series[strings.Join(words, " ")] = value
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, float64(p.Value))
				}
			case metricdata.Sum[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Value)
				}
			case metricdata.Gauge[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Value)
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, float64(p.Count))
				}
			}
		}
	}
	return series
}

func (r *rig) wantSeries(want map[string]float64) {
	r.t.Helper()
	all := r.collect()
	for name, value := range want {
		if got, ok := all[name]; !ok || got != value {
			r.t.Errorf("%s is %v, want %v, among %v", name, got, value, all)
		}
	}
}
