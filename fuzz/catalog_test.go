package fuzz

import (
	"bytes"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
)

// addCatalogs adds seeds that mostly lack the checksum, as after an edit by
// hand, so that changes to them get past it.
func addCatalogs(f *testing.F, store closedStore) {
	f.Add(store.files[catalog.FileName])
	f.Add([]byte(`{"format":3}`))
	const sample = `{"name":"t","id":"AgAAAAAAAAAAAAAAAAAAAA",`
	for _, topics := range []string{
		``,
		sample + `"partitions":1,"gaps":true,"settings":{"sync":"periodic","syncIntervalNanos":1000000,"segmentBytes":1,"indexInterval":1,` +
			`"maxAppendBytes":100,"compression":"lz4","retainAgeNanos":0,"retainBytes":0,"compact":true}}`,
		sample + `"partitions":2,"held":[0],"creating":true,"settings":{"sync":"always"}}`,
		sample + `"partitions":0,"held":[0,3],"settings":{"sync":"manual"}}`,
		sample + `"partitions":1,"deleting":true},{"name":"a.b","partitions":1,"creating":true,"settings":{"sync":"manual"}}`,
	} {
		f.Add([]byte(`{"format":1,"store":"AQAAAAAAAAAAAAAAAAAAAA","topics":[` + topics + `]}`))
	}
}

// FuzzCatalog checks that an accepted catalog names only directories inside the
// store, each once, and survives being stored.
func FuzzCatalog(f *testing.F) {
	addCatalogs(f, sampleStore(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := catalog.Parse(data)
		if err != nil {
			wantKind(t, err, log.ErrCorrupt, log.ErrFormat)
			return
		}
		dirs := map[string]bool{}
		for _, topic := range c.Topics() {
			if _, ok := c.Find(topic.Name); !ok || len(topic.All()) == 0 || topic.Partitions > catalog.MaxPartitions {
				t.Fatalf("accepted %+v", topic)
			}
			for _, id := range topic.All() {
				dir := catalog.DirName(topic.Name, id)
				if _, _, ok := catalog.ParseDirName(dir); !ok || dirs[dir] || filepath.Base(dir) != dir {
					t.Fatalf("accepted a partition in %q", dir)
				}
				dirs[dir] = true
			}
		}
		stored, err := c.Marshal()
		noError(t, err)
		again, err := catalog.Parse(stored)
		noError(t, err)
		if restored, err := again.Marshal(); err != nil || !bytes.Equal(restored, stored) {
			t.Fatalf("%s comes back as %s, %v", stored, restored, err)
		}
	})
}

// FuzzOpenCatalog opens a real store with the input for its catalog. Its records
// must be there afterwards, unless the catalog asks for their removal.
func FuzzOpenCatalog(f *testing.F) {
	store := sampleStore(f)
	addCatalogs(f, store)
	f.Fuzz(func(t *testing.T, data []byte) {
		c, parseErr := catalog.Parse(data)
		if slices.ContainsFunc(c.Topics(), func(t catalog.Topic) bool { return t.Creating && t.Partitions > 8 }) {
			t.Skip("creating that many partitions would take the fuzzer's time")
		}
		entry, _ := c.Find(sampleTopic)
		mayRemove := entry.Deleting || entry.Settings.RetainAge > 0 || entry.Settings.RetainBytes > 0
		files := maps.Clone(store.files)
		files[catalog.FileName] = data
		dir := files.write(t)

		for i, readOnly := range []bool{true, false, true} {
			err := withStore(t, dir, readOnly, func(s *log.Store) {
				topic, err := s.Topic(sampleTopic)
				if mayRemove || err != nil && entry.Creating {
					return
				}
				noError(t, err)
				p, err := topic.Partition(0)
				noError(t, err)
				got, _, err := readPastDamage(t, p, false)
				noError(t, err)
				wantSameRecords(t, "the topic", got, store.records)
			})
			if err != nil || parseErr != nil {
				wantKind(t, err, log.ErrCorrupt, log.ErrFormat)
			}
			if i == 0 || err != nil && i == 1 {
				files.wantUnchanged(t, dir)
			}
		}
		if name := partitionFile(segment.Name(0, segment.Log)); !mayRemove && !bytes.Equal(readStoreFiles(t, dir)[name], files[name]) {
			t.Fatalf("%s has changed", name)
		}
	})
}
