package fuzz

import (
	"bytes"
	"hash/crc32"
	"io"
	"reflect"
	"testing"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/engine/inflow"
	"github.com/furrow/furrow/internal/engine/state"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// FuzzProducers checks that an accepted file of producers survives being stored,
// and that an accepted snapshot of Kafka's yields no more producers than it holds.
func FuzzProducers(f *testing.F) {
	stored := sidefile.Producers{Next: 9, All: []sidefile.Producer{{ID: 7, Sequence: 3}}}.Marshal()
	f.Add(stored[:len(stored)-4])
	f.Add(append([]byte{0, 0, 0, 1}, make([]byte, 46)...))
	f.Fuzz(func(t *testing.T, body []byte) {
		sum := crc32.Checksum(body, castagnoli)
		got, ok, err := sidefile.ParseProducers(be.AppendUint32(bytes.Clone(body), sum))
		if err != nil {
			wantKind(t, err, logerr.ErrFormat)
		}
		if again, sound, _ := sidefile.ParseProducers(got.Marshal()); ok && (!sound || !reflect.DeepEqual(again, got)) {
			t.Fatalf("%+v comes back as %+v", got, again)
		}
		if all, _, _ := sidefile.ParseSnapshot(append(be.AppendUint32([]byte{0, 1}, sum), body...)); len(all) > len(body)/46 {
			t.Fatalf("%d producers from %d bytes", len(all), len(body))
		}
	})
}

// FuzzGroupState checks that an accepted progress has its ranges in order and apart.
func FuzzGroupState(f *testing.F) {
	progressKey := append(append([]byte{'g'}, make([]byte, 20)...), "name"...)
	f.Add(progressKey, []byte{2, 10, 2, 4, 6, 2, 4, 100})
	f.Add(append([]byte{'c'}, progressKey[1:]...), []byte{2, 10, 2, 4, 6, 2, 4, 100})
	f.Add([]byte("d12345678"), []byte{2, 0, 2})
	f.Fuzz(func(t *testing.T, key, value []byte) {
		table := state.NewTable()
		if err := table.Apply(batch.Record{Key: key, Value: value}); err != nil {
			wantKind(t, err, logerr.ErrCorrupt, logerr.ErrFormat)
		}
		got, _ := table.Progress("name", sidefile.Identity{})
		if merged := got.Merge(); got.Offset < 0 || merged.Offset != got.Offset || !reflect.DeepEqual(merged.Finished, got.Finished) {
			t.Fatalf("accepted %+v", got)
		}
	})
}

// FuzzMirrorStream checks that only sound batches come out of a stream, in order,
// and all of it unless there is an error.
func FuzzMirrorStream(f *testing.F) {
	stream, err := batch.Encoding{}.Append(batch.Encoding{}.AppendEmpty(nil, 0, 5), 5, 0, batch.Record{Value: []byte("x")})
	noError(f, err)
	f.Add(stream)
	f.Fuzz(func(t *testing.T, data []byte) {
		in, taken, next := inflow.New(bytes.NewReader(data)), 0, int64(0)
		for {
			batches, err := in.Next()
			for _, b := range batches {
				noError(t, b.Check())
				if b.BaseOffset() < next {
					t.Fatalf("offset %d follows %d", b.BaseOffset(), next)
				}
				taken, next = taken+len(b), b.NextOffset()
			}
			if err == io.EOF && taken != len(data) { //nolint:errorlint // only a bare io.EOF is the end
				t.Fatalf("took %d of %d bytes", taken, len(data))
			} else if err != nil {
				return
			}
		}
	})
}
