package fuzz

import (
	"bytes"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// FuzzPartition opens a partition whose first .log is the input. No record may
// be invented and no byte destroyed, a writer must see what a reader saw, and
// the log must go on from there.
func FuzzPartition(f *testing.F) {
	name, store := partitionFile(segment.Name(0, segment.Log)), sampleStore(f)
	surroundings := []storeFiles{
		{},            // as Kafka may leave it: gaps are allowed
		emptyStore(f), // past the recovery point: a bad batch is a torn tail
		store.files,   // before it: a bad batch is damage
	}
	for choice := range uint8(len(surroundings)) {
		for _, file := range append(sampleLogs(f), store.files[name]) {
			f.Add(choice, file, uint8(0))
		}
	}
	f.Fuzz(func(t *testing.T, choice uint8, data []byte, spoiled uint8) {
		files := maps.Clone(surroundings[int(choice)%len(surroundings)])
		files[name] = signLog(data, spoiled)
		dir := files.write(t)

		var seen []log.Record
		refusal := withPartition(t, dir, true, func(p *log.Partition) { seen = readEveryWay(t, p, files) })
		files.wantUnchanged(t, dir)
		if refusal != nil {
			wantKind(t, refusal, log.ErrFormat)
			wantKind(t, withPartition(t, dir, false, func(*log.Partition) {}), log.ErrFormat)
			files.wantUnchanged(t, dir)
			return
		}

		const usedUp = math.MaxInt64 - math.MaxInt32 // appends may be refused from here on
		added := log.Record{Time: time.UnixMilli(sampleMillis), Value: []byte("added")}
		noError(t, withPartition(t, dir, false, func(p *log.Partition) {
			wantSameRecords(t, "writable against read-only", readEveryWay(t, p, files), seen)
			if before, after := logBytes(files), logBytes(readStoreFiles(t, dir)); after < before {
				t.Fatalf("%d of %d bytes that are not zero are left", after, before)
			}
			added.Offset = endOf(p, true)
			if added.Offset < usedUp {
				noError(t, p.AppendAt(added.Offset, added))
			}
		}))
		if added.Offset >= usedUp {
			return
		}
		noError(t, withPartition(t, dir, true, func(p *log.Partition) {
			got, err := p.NewReader(added.Offset, log.ReadOptions{Uncommitted: true}).Poll()
			noError(t, err)
			wantSameRecords(t, "the append", got, []log.Record{added})
			got, _, _ = readPastDamage(t, p, true)
			wantSameRecords(t, "after the append", slices.DeleteFunc(got, func(r log.Record) bool { return r.Offset == added.Offset }), seen)
		}))
	})
}

// readEveryWay returns the records of a forward scan, uncommitted ones included.
func readEveryWay(t *testing.T, p *log.Partition, files storeFiles) []log.Record {
	explained := func(err error) {
		t.Helper()
		if err != nil {
			wantKind(t, err, log.ErrCorrupt, log.ErrFormat, log.ErrTooLarge, log.ErrNotFound)
		}
	}
	stored := storedRecords(files)
	genuine := func(recs ...log.Record) {
		t.Helper()
		for _, r := range recs {
			if !slices.ContainsFunc(stored[r.Offset], func(s log.Record) bool { return sameRecord(r, s) }) {
				t.Fatalf("no intact batch holds %v", r)
			}
		}
	}
	all, _, err := readPastDamage(t, p, true)
	explained(err)
	genuine(all...)
	committed, _, err := readPastDamage(t, p, false)
	explained(err)
	genuine(committed...)
	for _, r := range all[:min(len(all), 8)] {
		got, err := p.Get(r.Offset)
		if r.Offset >= endOf(p, false) {
			wantKind(t, err, log.ErrOutOfRange)
		} else if explained(err); err == nil {
			genuine(got)
		}
		_, err = p.OffsetAt(r.Time)
		explained(err)
	}
	above := endOf(p, true)
	for r, err := range p.Backward(log.Newest, log.ReadOptions{Uncommitted: true, OnDamage: func(*log.CorruptError) bool { return true }}) {
		explained(err)
		if err != nil {
			break
		}
		genuine(r)
		if r.Offset >= above {
			t.Fatalf("going backward, %d follows %d", r.Offset, above)
		}
		above = r.Offset
	}
	return all
}

// storedRecords returns, by offset, the records of every intact batch at any
// position in the .log files.
func storedRecords(files storeFiles) map[int64][]log.Record {
	stored := map[int64][]log.Record{}
	for name, data := range files {
		for b := batch.Batch(data); len(b) > 0 && strings.HasSuffix(name, segment.Log); b = b[1:] {
			if b.Plausible() && b.Size() <= int64(len(b)) && b[:b.Size()].Check() == nil {
				recs, _ := decodeBatch(new(batch.Decoder), b[:b.Size()], 0)
				for _, r := range recs {
					stored[r.Offset] = append(stored[r.Offset], r)
				}
			}
		}
	}
	return stored
}

// logBytes counts what is in the log or set aside from it, less the zeros, which
// recovery may trim.
func logBytes(files storeFiles) (n int) {
	for name, data := range files {
		if strings.Contains(name, segment.Log) {
			n += len(data) - bytes.Count(data, []byte{0})
		}
	}
	return n
}
