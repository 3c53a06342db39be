package telemetry

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// ObserveConsumer reports what monitor shows of the named group, whenever metrics are
// collected. Give all of the group's calls of [consumer.Run] the same Monitor. Its totals
// are reported until stop is called, which may be more than once.
func (t *Telemetry) ObserveConsumer(group string, monitor *consumer.Monitor) (stop func() error, err error) {
	if monitor == nil {
		return nil, fmt.Errorf("observe group %q: %w: the monitor is nil", group, log.ErrInvalid)
	}
	o := &observables{meter: t.meter}
	c := &consumerObserver{
		telemetry: t,
		group:     group,
		monitor:   monitor,

		handled: o.counter("furrow.consumer.handled", "{message}", "Records that the handler has finished."),
		failed:  o.counter("furrow.consumer.failed", "{attempt}", "Attempts that have failed."),
		dead:    o.counter("furrow.consumer.dead_letters", "{message}", "Records that have become dead letters."),
		window:  o.level("furrow.consumer.window", "{message}", "Records that are fetched and not finished."),
		running: o.level("furrow.consumer.running", "{message}", "Records that are with a worker."),
		age:     o.gauge("furrow.consumer.oldest.age", "s", "Age of the oldest record that is fetched and not finished."),
	}
	return o.register(c.observe)
}

type consumerObserver struct {
	telemetry *Telemetry
	group     string
	monitor   *consumer.Monitor

	handled, failed, dead, window, running metric.Int64Observable
	age                                    metric.Float64Observable
}

func (c *consumerObserver) observe(_ context.Context, o metric.Observer) error {
	for _, totals := range c.monitor.Totals() {
		attrs := metric.WithAttributes(c.telemetry.attributes(totals.Topic, c.group)...)
		o.ObserveInt64(c.handled, totals.Handled, attrs)
		o.ObserveInt64(c.failed, totals.Failed, attrs)
		o.ObserveInt64(c.dead, totals.Dead, attrs)
	}
	for topic, partitions := range byTopic(c.monitor.Stats(), func(s *consumer.Stats) string { return s.Topic }) {
		var window, running int64
		var age time.Duration
		for _, p := range partitions {
			window += int64(p.Records)
			running += int64(p.Running)
			age = max(age, p.Age)
		}
		attrs := metric.WithAttributes(c.telemetry.attributes(topic, c.group)...)
		o.ObserveInt64(c.window, window, attrs)
		o.ObserveInt64(c.running, running, attrs)
		o.ObserveFloat64(c.age, age.Seconds(), attrs)
	}
	return nil
}
