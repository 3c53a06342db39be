package main

import (
	"errors"
	"math/rand/v2"

	"github.com/furrow/furrow/log"
)

// spreadLog is a Furrow topic whose writers choose partitions at random.
type spreadLog struct {
	store      *log.Store
	partitions []*log.Partition
	recs       []log.Record // every append of a run is the same
}

// spread is Furrow with that many partitions.
func spread(name string, partitions int) system {
	s := variant(name)
	s.open = func(dir string, o options) (journal, error) { return openSpread(dir, o, partitions), nil }
	return s
}

func openSpread(dir string, o options, partitions int) *spreadLog {
	c := log.Config{Sync: log.SyncPeriodic, Partitions: partitions}
	if o.durable {
		c.Sync = log.SyncAlways
	}
	s, ps := openStore(dir, log.Options{}, c)
	l := &spreadLog{s, ps, records(values(o))}
	// A partition's first append makes its files, which is not what is measured.
	for _, p := range ps {
		must(p.Append(l.recs[0]))
	}
	return l
}

func (l *spreadLog) append([][]byte) error {
	_, err := l.partitions[rand.IntN(len(l.partitions))].Append(l.recs...)
	return err
}

func (l *spreadLog) sync() (err error) {
	for _, p := range l.partitions {
		err = errors.Join(err, p.Sync())
	}
	return err
}

func (l *spreadLog) close() error { return l.store.Close() }

// scan leaves out the records that openSpread has appended.
func (l *spreadLog) scan(visit func([]byte)) error {
	for _, p := range l.partitions {
		for rec, err := range p.Records(1) {
			if err != nil {
				return err
			}
			visit(rec.Value)
		}
	}
	return nil
}

// updateLog makes each append a transaction that writes to two partitions.
type updateLog struct{ *spreadLog }

// updating is Furrow's Update, over two of that many partitions.
func updating(name string, partitions int) system {
	s := variant(name)
	s.open = func(dir string, o options) (journal, error) { return updateLog{openSpread(dir, o, partitions)}, nil }
	return s
}

func (l updateLog) append([][]byte) error {
	n := len(l.partitions)
	first := rand.IntN(n)
	second := (first + 1 + rand.IntN(n-1)) % n
	return l.store.Update(func(tx *log.Tx) error {
		return errors.Join(tx.Append(l.partitions[first], l.recs...), tx.Append(l.partitions[second], l.recs...))
	})
}

// copies returns how many times an append to j stores its values.
func copies(j journal) int {
	if _, ok := j.(updateLog); ok {
		return 2
	}
	return 1
}
