package fuzz

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log"
)

// FuzzKeyIndex takes its input for a file of the key index. One that fails its
// checksum changes no answer. One that is signed may hide records, but never
// makes a lookup yield a wrong one, or the same one twice.
func FuzzKeyIndex(f *testing.F) {
	const keys, trailer = 5, 28
	history := map[string][]log.Record{"absent": nil}
	dir := emptyStore(f).write(f)
	noError(f, withStore(f, dir, false, func(s *log.Store) {
		topic, err := s.EnsureTopic(sampleTopic, log.Config{Sync: log.SyncManual, KeyIndex: true})
		noError(f, err)
		p := topic.Partitions()[0]
		for i := range int64(120) {
			r := log.Record{Offset: i, Time: time.UnixMilli(sampleMillis), Key: fmt.Append(nil, i%keys)}
			noError(f, p.AppendAt(i, r))
			history[string(r.Key)] = slices.Insert(history[string(r.Key)], 0, r)
		}
		_, err = p.Latest([]byte("0"))
		noError(f, err)
	}))
	sample, name := readStoreFiles(f, dir), ""
	for path := range sample {
		if strings.HasSuffix(path, sidefile.KeysSuffix) {
			name = path
		}
	}
	stored := sample[name]
	if len(stored) <= trailer {
		f.Fatal("the sample store has no key index")
	}
	entries := stored[:len(stored)-trailer]
	f.Add(stored, false)
	f.Add(stored[1:], false)
	f.Add(entries, true)
	f.Add(slices.Concat(entries[800:], entries), true)
	f.Add(bytes.Repeat([]byte{0xff}, 3200), true)

	f.Fuzz(func(t *testing.T, data []byte, sign bool) {
		exact := !sign || bytes.Equal(data, entries)
		if sign {
			data = slices.Concat(data[:len(data)/16*16], stored[len(entries):len(stored)-crc32.Size])
			data = binary.BigEndian.AppendUint32(data, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
		}
		files := maps.Clone(sample)
		files[name] = data
		noError(t, withPartition(t, files.write(t), false, func(p *log.Partition) {
			for key, want := range history {
				var got []log.Record
				rest := want
				for r, err := range p.History([]byte(key)) {
					noError(t, err)
					i := slices.IndexFunc(rest, func(w log.Record) bool { return sameRecord(r, w) })
					if i < 0 {
						t.Fatalf("the history of %q has %+v after %d records", key, r, len(got))
					}
					got, rest = append(got, r), rest[i+1:]
				}
				if exact {
					wantSameRecords(t, "the history of "+key, got, want)
				}
			}
		}))
	})
}
