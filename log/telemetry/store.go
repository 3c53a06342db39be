package telemetry

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/furrow/furrow/log"
)

// ObserveStore reports each of the store's topics, and each group's lag in it, whenever
// metrics are collected. A closed store reports nothing, so stop may be called before or
// after [log.Store.Close], and more than once. Until then the MeterProvider refers to the store.
func (t *Telemetry) ObserveStore(store *log.Store) (stop func() error, err error) {
	if store == nil {
		return nil, fmt.Errorf("observe: %w: the store is nil", log.ErrInvalid)
	}
	o := &observables{meter: t.meter}
	s := &storeObserver{
		telemetry: t,
		store:     store,

		capped:     o.level("furrow.store.usage", "By", "Size of all the store's files, if it has a cap."),
		partitions: o.level("furrow.topic.partitions", "{partition}", "Number of partitions."),
		failing:    o.level("furrow.topic.partitions.failing", "{partition}", "Partitions that have failed, or whose upkeep is failing."),
		size:       o.level("furrow.topic.size", "By", "Size of the stored batches."),
		offsets:    o.level("furrow.topic.offsets", "{offset}", "Offsets between the start and the end."),
		unsynced:   o.level("furrow.topic.unsynced", "{offset}", "Offsets that are not yet known to be on disk."),
		appends:    o.counter("furrow.topic.appends", "{append}", "Appends since the store was opened."),
		appended:   o.counter("furrow.topic.appended", "By", "Bytes appended since the store was opened."),
		syncs:      o.counter("furrow.topic.syncs", "{sync}", "Syncs since the store was opened."),
		syncTime:   o.secondsCounter("furrow.topic.sync.time", "Time spent in those syncs."),
		expired:    o.counter("furrow.topic.expired", "{offset}", "Offsets that retention by age or size has removed."),
		dropped:    o.counter("furrow.topic.dropped", "{offset}", "Offsets removed to make room in a full store."),

		lag:     o.level("furrow.group.lag", "{message}", "Records that the group has yet to finish."),
		waiting: o.level("furrow.group.waiting", "{message}", "Records that wait for another attempt."),
		missed:  o.level("furrow.group.missed", "{offset}", "Offsets that were removed before the group got to them."),
		paused:  o.gauge("furrow.group.paused", "", "1 while the group is paused, and otherwise 0."),
	}
	return o.register(s.observe)
}

type storeObserver struct {
	telemetry *Telemetry
	store     *log.Store

	capped, partitions, failing, size, offsets, unsynced metric.Int64Observable
	appends, appended, syncs, expired, dropped           metric.Int64Observable
	lag, waiting, missed                                 metric.Int64Observable
	syncTime, paused                                     metric.Float64Observable
}

func (s *storeObserver) observe(ctx context.Context, o metric.Observer) error {
	groups, err := s.store.Groups()
	if errors.Is(err, log.ErrClosed) {
		return nil
	}
	// An error that is returned can cost the program all of its metrics, and those
	// of a damaged store are wanted most.
	reportFailure(err)
	stats := s.store.Stats()
	if stats.CappedBytes > 0 {
		o.ObserveInt64(s.capped, stats.CappedBytes, metric.WithAttributes(s.telemetry.attributes("", "")...))
	}
	for topic, partitions := range byTopic(stats.Partitions, func(p *log.PartitionStats) string { return p.Topic }) {
		s.observeTopic(o, topic, partitions)
	}
	for _, group := range groups {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		lags, err := group.Lag()
		reportFailure(err)
		for topic, partitions := range byTopic(lags, func(l *log.Lag) string { return l.Topic }) {
			s.observeLag(o, topic, group.Name(), partitions)
		}
	}
	return nil
}

// reportFailure hands err to OpenTelemetry's error handler. It passes over a group that
// has just been deleted, and a store that is closing.
func reportFailure(err error) {
	if err != nil && !errors.Is(err, log.ErrNotFound) && !errors.Is(err, log.ErrClosed) {
		otel.Handle(fmt.Errorf("furrow: measure lag: %w", err))
	}
}

func (s *storeObserver) observeTopic(o metric.Observer, topic string, partitions []log.PartitionStats) {
	var sum log.PartitionStats
	var failing, offsets, unsynced int64
	for i := range partitions {
		p := &partitions[i]
		if p.UpkeepError != "" {
			failing++
		}
		offsets += p.End - p.Start
		unsynced += p.End - max(p.Durable, p.Start)
		sum.Bytes += p.Bytes
		sum.Appends += p.Appends
		sum.AppendedBytes += p.AppendedBytes
		sum.Syncs += p.Syncs
		sum.SyncTime += p.SyncTime
		sum.Expired += p.Expired
		sum.Dropped += p.Dropped
	}
	attrs := metric.WithAttributes(s.telemetry.attributes(topic, "")...)
	o.ObserveInt64(s.partitions, int64(len(partitions)), attrs)
	o.ObserveInt64(s.failing, failing, attrs)
	o.ObserveInt64(s.size, sum.Bytes, attrs)
	o.ObserveInt64(s.offsets, offsets, attrs)
	o.ObserveInt64(s.unsynced, unsynced, attrs)
	o.ObserveInt64(s.appends, sum.Appends, attrs)
	o.ObserveInt64(s.appended, sum.AppendedBytes, attrs)
	o.ObserveInt64(s.syncs, sum.Syncs, attrs)
	o.ObserveFloat64(s.syncTime, sum.SyncTime.Seconds(), attrs)
	o.ObserveInt64(s.expired, sum.Expired, attrs)
	o.ObserveInt64(s.dropped, sum.Dropped, attrs)
}

func (s *storeObserver) observeLag(o metric.Observer, topic, group string, partitions []log.Lag) {
	var records, waiting, missed int64
	var paused float64
	for _, p := range partitions {
		records += p.Records
		waiting += int64(p.Waiting)
		missed += p.Missed
		if p.Paused {
			paused = 1
		}
	}
	attrs := metric.WithAttributes(s.telemetry.attributes(topic, group)...)
	o.ObserveInt64(s.lag, records, attrs)
	o.ObserveInt64(s.waiting, waiting, attrs)
	o.ObserveInt64(s.missed, missed, attrs)
	o.ObserveFloat64(s.paused, paused, attrs)
}
