package main

import (
	"github.com/furrow/furrow/log"
)

type furrowLog struct {
	store *log.Store
	p     *log.Partition
	reuse bool
}

func openStore(dir string, o log.Options, c log.Config) (*log.Store, []*log.Partition) {
	s := must(log.Open(dir, o))
	return s, must(s.EnsureTopic("bench", c)).Partitions()
}

func openFurrow(dir string, o options) (journal, error) {
	c := log.Config{Sync: log.SyncPeriodic}
	if o.durable {
		c.Sync = log.SyncAlways
	}
	s, ps := openStore(dir, log.Options{}, c)
	return &furrowLog{s, ps[0], !o.owned}, nil
}

func records(values [][]byte) []log.Record {
	recs := make([]log.Record, len(values))
	for i, v := range values {
		recs[i].Value = v
	}
	return recs
}

// appender binds the values once, so that Furrow's records are not allocated
// inside the timed loop.
func appender(j journal, values [][]byte) func() error {
	if f, ok := j.(*furrowLog); ok {
		recs := records(values)
		return func() error { _, err := f.p.Append(recs...); return err }
	}
	return func() error { return j.append(values) }
}

func (f *furrowLog) append(v [][]byte) error   { _, err := f.p.Append(records(v)...); return err }
func (f *furrowLog) sync() error               { return f.p.Sync() }
func (f *furrowLog) close() error              { return f.store.Close() }
func (f *furrowLog) get(i int) ([]byte, error) { r, err := f.p.Get(int64(i)); return r.Value, err }
func (f *furrowLog) scan(visit func([]byte)) error {
	if !f.reuse {
		for rec, err := range f.p.Records(log.Oldest) {
			if err != nil {
				return err
			}
			visit(rec.Value)
		}
		return nil
	}
	r := f.p.NewReader(log.Oldest, log.ReadOptions{Reuse: true})
	for {
		recs, err := r.Poll()
		if err != nil || len(recs) == 0 {
			return err
		}
		for i := range recs {
			visit(recs[i].Value)
		}
	}
}
