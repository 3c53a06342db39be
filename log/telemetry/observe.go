package telemetry

import (
	"errors"
	"fmt"
	"iter"
	"sync"

	"go.opentelemetry.io/otel/metric"
)

// observables creates the instruments of one callback, and gathers the errors.
type observables struct {
	meter metric.Meter
	all   []metric.Observable
	errs  []error
}

func (o *observables) note(instrument metric.Observable, err error) {
	o.all, o.errs = append(o.all, instrument), append(o.errs, err)
}

func (o *observables) counter(name, unit, description string) metric.Int64Observable {
	instrument, err := o.meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
	o.note(instrument, err)
	return instrument
}

// level is for an amount that rises and falls, and whose sum over topics has a meaning.
func (o *observables) level(name, unit, description string) metric.Int64Observable {
	instrument, err := o.meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
	o.note(instrument, err)
	return instrument
}

func (o *observables) gauge(name, unit, description string) metric.Float64Observable {
	instrument, err := o.meter.Float64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
	o.note(instrument, err)
	return instrument
}

func (o *observables) secondsCounter(name, description string) metric.Float64Observable {
	instrument, err := o.meter.Float64ObservableCounter(name, metric.WithUnit("s"), metric.WithDescription(description))
	o.note(instrument, err)
	return instrument
}

func (o *observables) register(callback metric.Callback) (stop func() error, err error) {
	if err := errors.Join(o.errs...); err != nil {
		return nil, fmt.Errorf("create instruments: %w", err)
	}
	registration, err := o.meter.RegisterCallback(callback, o.all...)
	if err != nil {
		return nil, fmt.Errorf("register instruments: %w", err)
	}
	return sync.OnceValue(registration.Unregister), nil
}

// byTopic yields each topic's part of a list that is sorted by topic.
func byTopic[T any](list []T, topicOf func(*T) string) iter.Seq2[string, []T] {
	return func(yield func(string, []T) bool) {
		for rest := list; len(rest) > 0; {
			topic, n := topicOf(&rest[0]), 1
			for n < len(rest) && topicOf(&rest[n]) == topic {
				n++
			}
			if !yield(topic, rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}
