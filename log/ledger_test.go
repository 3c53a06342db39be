package log_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

var taggedText = seeded.Bytes(rand.New(rand.NewPCG(1, 1)), 32<<10)

// tagged returns an append that follows from its tag alone, so that any process
// can check it. Most are small enough for the mapped path.
func tagged(tag uint64) []log.Record {
	rng := rand.New(rand.NewPCG(tag, 0))
	recs := make([]log.Record, 1+rng.IntN(4))
	for i := range recs {
		size := 1 + rng.IntN(1500)
		if rng.IntN(200) == 0 {
			size += 10_000
		}
		recs[i] = log.Record{Key: binary.BigEndian.AppendUint64(nil, tag), Value: taggedText[rng.IntN(16<<10):][:size]}
	}
	return recs
}

// ledger gives the first offset of tagged appends, by their tags.
type ledger map[uint64]int64

// readLedger checks that a partition consists of whole tagged appends, each
// once and with no offset left out, and returns them.
func readLedger(t testing.TB, p *log.Partition) ledger {
	t.Helper()
	found, next := ledger{}, int64(0)
	var due []log.Record
	for r, err := range p.Records(log.Oldest) {
		check(t, err)
		if r.Offset != next || len(r.Key) != 8 {
			t.Fatalf("got offset %d with key %x where %d is due", r.Offset, r.Key, next)
		}
		if len(due) == 0 {
			tag := binary.BigEndian.Uint64(r.Key)
			if first, again := found[tag]; again {
				t.Fatalf("the append at %d is there again at %d", first, r.Offset)
			}
			found[tag], due = r.Offset, tagged(tag)
		}
		if !bytes.Equal(r.Key, due[0].Key) || !bytes.Equal(r.Value, due[0].Value) {
			t.Fatalf("offset %d is not the next record of append %x", r.Offset, due[0].Key)
		}
		due, next = due[1:], next+1
	}
	if start, end := p.Bounds(); len(due) > 0 || start != 0 || end != next {
		t.Fatalf("read to %d of %d to %d, and the last append lacks %d records", next, start, end, len(due))
	}
	return found
}

// wantAll checks that every append in want is in l, at the same offset.
func (l ledger) wantAll(t testing.TB, want ledger) {
	t.Helper()
	for tag, first := range want {
		if got, ok := l[tag]; !ok || got != first {
			t.Fatalf("append %x, acknowledged at offset %d: present %t, at %d", tag, first, ok, got)
		}
	}
}

// wantExactly is wantAll, and allows no others.
func (l ledger) wantExactly(t testing.TB, want ledger) {
	t.Helper()
	l.wantAll(t, want)
	if len(l) != len(want) {
		t.Fatalf("the log holds %d appends, want %d", len(l), len(want))
	}
}

// add makes the next tagged append, and enters it if it succeeds.
func (l ledger) add(p *log.Partition, rng *rand.Rand) error {
	tag := rng.Uint64()
	first, err := p.Append(tagged(tag)...)
	if err == nil {
		l[tag] = first
	}
	return err
}
