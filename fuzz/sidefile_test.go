package fuzz

import (
	"bytes"
	"hash/crc32"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

const (
	envelopeTop = 8
	slotStride  = 4096
)

// signEnvelope returns a copy of a seal or a slot with a true checksum, if its
// length leaves room for one.
func signEnvelope(data []byte) []byte {
	data = bytes.Clone(data)
	if len(data) >= envelopeTop {
		if end := envelopeTop + int(be.Uint16(data[6:])); end+4 <= len(data) {
			be.PutUint32(data[end:], crc32.Checksum(data[:end], castagnoli))
		}
	}
	return data
}

// FuzzSeal checks that an accepted seal has a true checksum and sane numbers,
// and survives being stored.
func FuzzSeal(f *testing.F) {
	f.Add(sampleStore(f).files[partitionFile(segment.Name(0, sidefile.SealSuffix))])
	f.Add([]byte("FSEL\x00\x01\x00\x00crc."))
	f.Add([]byte("FSEL\x00\x02\x00\x00crc."))
	f.Fuzz(func(t *testing.T, data []byte) {
		signed := signEnvelope(data)
		if _, ok, err := sidefile.ParseSeal(data); (ok || err != nil) && !bytes.Equal(data, signed) {
			t.Fatalf("a false checksum gives %v, %v", ok, err)
		}
		seal, ok, err := sidefile.ParseSeal(signed)
		if err != nil {
			wantKind(t, err, logerr.ErrFormat)
		}
		if !ok {
			return
		}
		if err != nil || seal.Base < 0 || seal.Next < seal.Base || seal.Size > math.MaxInt32 || int64(max(seal.Offsets.Count, seal.Times.Count)) > seal.Size {
			t.Fatalf("accepted %+v with error %v", seal, err)
		}
		if again, ok, err := sidefile.ParseSeal(seal.Marshal()); again != seal || !ok || err != nil {
			t.Fatalf("%+v comes back as %+v, %v, %v", seal, again, ok, err)
		}
	})
}

// stateFile lays out two slots, which spares the fuzzer the padding between them.
func stateFile(first, second []byte) []byte {
	file := make([]byte, slotStride)
	copy(file, first)
	return slices.Concat(file, second)
}

// FuzzState checks that either slot can stand alone, and that whatever the file
// held, what is saved next is what is read next.
func FuzzState(f *testing.F) {
	stored := sampleStore(f).files[partitionFile(sidefile.StateName)]
	first, second := stored[:len(stored)-slotStride], stored[slotStride:]
	f.Add(first, second)
	f.Add(second, first)
	f.Add(first, second[:20])
	lastSequence := bytes.Clone(second)
	be.PutUint64(lastSequence[envelopeTop:], math.MaxUint64-2)
	f.Add(first, lastSequence)

	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, first, second []byte) {
		const maxSlotBytes = 512
		first, second = signEnvelope(first[:min(len(first), maxSlotBytes)]), signEnvelope(second[:min(len(second), maxSlotBytes)])
		state, ok, err := sidefile.ParseState(stateFile(first, second))
		if err != nil {
			wantKind(t, err, logerr.ErrFormat)
			return
		}
		a, okA, _ := sidefile.ParseState(stateFile(first, nil))
		b, okB, _ := sidefile.ParseState(stateFile(nil, second))
		if ok != (okA || okB) || ok && (!okA || state != a) && (!okB || state != b) {
			t.Fatalf("got %+v, %v from slots %+v, %v and %+v, %v", state, ok, a, okA, b, okB)
		}
		if r := state.Recovery; ok && (min(state.Start, r.Segment, r.Position) < 0 || max(state.Start, r.Segment) > r.Offset || r.Position > math.MaxInt32) {
			t.Fatalf("accepted %+v", state)
		}

		noError(t, os.WriteFile(filepath.Join(dir, sidefile.StateName), stateFile(first, second), 0o600))
		file, err := sidefile.ReadState(vfs.For(dir), dir)
		noError(t, err)
		state.GapsBelow++
		noError(t, file.Save(state))
		file, err = sidefile.ReadState(vfs.For(dir), dir)
		noError(t, err)
		if got, ok := file.State(); !ok || got != state {
			t.Fatalf("saved %+v, and read %+v, %v", state, got, ok)
		}
	})
}

func TestCheckpointRefusesRepeatedPartition(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"0\n1\nt 0 5\nt 0 9\n", "0\n2\nt 0 5\nt 0 9\n", "0\n1\nt 0 5\nt 00 5\n"} {
		_, err := sidefile.ParseCheckpoint([]byte(text))
		wantKind(t, err, logerr.ErrCorrupt)
	}
}

// FuzzCheckpoint checks that no line of an accepted checkpoint is dropped, and
// that it survives being stored.
func FuzzCheckpoint(f *testing.F) {
	for _, text := range []string{"", "0\n0\n", "0\r\n2\r\na.b 0 5\r\n\r\nc 2147483647 9223372036854775807", "1\n0\n", "0\n1\nt 0 -1\n", "0\n9999999999\nt 0 1\n"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := sidefile.ParseCheckpoint(data)
		if err != nil {
			wantKind(t, err, logerr.ErrCorrupt, logerr.ErrFormat)
			return
		}
		// Like Kafka, it takes a file that ends before its count for an empty one.
		if words := len(bytes.Fields(data)); max(words, 2) != 2+3*len(c) {
			t.Fatalf("got %d entries from %d words", len(c), words)
		}
		for tp, offset := range c {
			if tp.Partition < 0 || offset < 0 {
				t.Fatalf("accepted %v at %d", tp, offset)
			}
		}
		if again, err := sidefile.ParseCheckpoint(c.Marshal()); err != nil || !maps.Equal(again, c) {
			t.Fatalf("%v comes back as %v, %v", c, again, err)
		}
	})
}
