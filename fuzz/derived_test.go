package fuzz

import (
	"bytes"
	"errors"
	"hash/crc32"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/furrow/furrow/index"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
)

// FuzzDerivedFiles puts its input in place of an index or a seal in a real
// store, which must then answer as a linear scan does.
//
// With forged, the checksums are made to vouch for the input. The store may
// then believe it and report damage, or miss a time, but it must not return a
// wrong record or leave one out in silence.
func FuzzDerivedFiles(f *testing.F) {
	store := sampleStore(f)
	suffixes := []string{segment.Index, segment.TimeIndex, sidefile.SealSuffix}
	choose := func(choice uint8) (base int64, suffix string) {
		return store.bases[choice%2], suffixes[int(choice/2)%len(suffixes)]
	}
	for choice := range uint8(2 * len(suffixes)) {
		data := store.files[partitionFile(segment.Name(choose(choice)))]
		f.Add(choice, data, true)
		f.Add(choice, data[:len(data)/2], false)
		f.Add(choice^1, data, false)
	}
	f.Fuzz(func(t *testing.T, choice uint8, data []byte, forged bool) {
		base, suffix := choose(choice)
		files, sealName := maps.Clone(store.files), partitionFile(segment.Name(base, sidefile.SealSuffix))
		files[partitionFile(segment.Name(base, suffix))] = data
		if forged {
			files[sealName] = vouchFor(t, files[sealName], suffix, data)
		}
		dir := files.write(t)
		// The last open sees what the writable one has rebuilt.
		for i, readOnly := range []bool{true, false, true} {
			err := withPartition(t, dir, readOnly, func(p *log.Partition) {
				wantRecordsOfScan(t, p, store.records, forged)
				wantTimesOfScan(t, p, store.records, forged)
			})
			if !forged || !errors.Is(err, log.ErrFormat) {
				noError(t, err)
			}
			if i == 0 {
				files.wantUnchanged(t, dir)
			}
		}
		after := readStoreFiles(t, dir)
		for _, base := range store.bases {
			if name := partitionFile(segment.Name(base, segment.Log)); !bytes.Equal(after[name], files[name]) {
				t.Fatalf("%s has changed", name)
			}
		}
	})
}

// vouchFor returns a seal that passes for true, given the file with that suffix.
func vouchFor(t *testing.T, stored []byte, suffix string, data []byte) []byte {
	if suffix == sidefile.SealSuffix {
		return signEnvelope(data)
	}
	seal, _, err := sidefile.ParseSeal(stored)
	noError(t, err)
	entries, width := &seal.Offsets, index.OffsetEntrySize
	if suffix == segment.TimeIndex {
		entries, width = &seal.Times, index.TimeEntrySize
	}
	count := len(data) / width
	*entries = sidefile.Entries{Count: uint32(count), CRC: crc32.Checksum(data[:count*width], castagnoli)}
	return seal.Marshal()
}

func wantRecordsOfScan(t *testing.T, p *log.Partition, want []log.Record, mayRefuse bool) {
	refused := func(err error) bool {
		if mayRefuse && (errors.Is(err, log.ErrCorrupt) || errors.Is(err, log.ErrFormat)) {
			return true
		}
		noError(t, err)
		return false
	}
	if start, end := p.Bounds(); start != 0 || end != int64(len(want)) {
		t.Fatalf("the bounds are %d and %d, want 0 and %d", start, end, len(want))
	}
	for i := range want {
		if got, err := p.Get(int64(i)); !refused(err) {
			wantSameRecords(t, "Get", []log.Record{got}, want[i:i+1])
		}
	}
	var backward []log.Record
	for rec, err := range p.Backward(log.Newest, log.ReadOptions{}) {
		if refused(err) {
			return
		}
		backward = append(backward, rec)
	}
	slices.Reverse(backward)
	wantSameRecords(t, "Backward", backward, want)

	forward, damages, err := readPastDamage(t, p, false)
	if !refused(err) && (len(damages) == 0 || !refused(&damages[0])) {
		wantSameRecords(t, "Poll", forward, want)
	}
}

func wantTimesOfScan(t *testing.T, p *log.Partition, recs []log.Record, mayMiss bool) {
	for _, r := range recs {
		at := r.Time.Add(time.Duration(r.Offset%2) * time.Millisecond)
		want := slices.IndexFunc(recs, func(r log.Record) bool { return !r.Time.Before(at) })
		switch got, err := p.OffsetAt(at); {
		case err != nil && mayMiss:
			wantKind(t, err, log.ErrNotFound, log.ErrCorrupt, log.ErrFormat)
		case err != nil && want < 0:
			wantKind(t, err, log.ErrNotFound)
		case err != nil || recs[got].Time.Before(at) || got != int64(want) && !mayMiss:
			t.Fatalf("OffsetAt(%d) = %d, %v, want %d", at.UnixMilli(), got, err, want)
		}
	}
}
