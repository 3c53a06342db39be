package log_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/furrow/furrow/log"
)

func TestAFullDiskTakesNewSettingsAndDeletesTopics(t *testing.T) {
	disk := newSmallDisk(t)
	s, p := create(t, disk.store, log.Config{})
	check(t, errOf(p.Append(log.Record{Value: make([]byte, 1<<20)})))
	labelPartitions(t, must(s.EnsureTopic("kept", log.Config{})))
	for _, limit := range []int64{1 << 30, 1 << 25} {
		disk.fillUp(t)
		must(s.EnsureTopic("t", log.Config{RetainBytes: limit}))
		check(t, s.Close())
		disk.fillUp(t)
		s = openStore(t, disk.store, log.Options{})
		if got := must(s.Topic("t")).Config().RetainBytes; got != limit {
			t.Fatalf("RetainBytes is %d, want %d", got, limit)
		}
	}
	disk.fillUp(t)
	wantErr(t, errOf(s.EnsureTopic("new", log.Config{})), log.ErrFull)
	check(t, s.DeleteTopic("t"))
	files := readTree(t, disk.store)
	if got, want := len(files[".reserve"]), 128<<10+len(files["furrow.json"])+len(files["furrow.changes"]); got != want {
		t.Fatalf("the reserve has %d bytes, want %d", got, want)
	}
	check(t, errOf(must(s.Topic("kept")).Append(log.Record{Value: make([]byte, 500<<10)})))
	wantLabelled(t, s, "kept", 1)
}

func TestAFullExtraDiskOpensAndIsPassedOver(t *testing.T) {
	disk, main := newSmallDisk(t), t.TempDir()
	for _, name := range []string{"unmarked", "marked"} {
		disk.fillUp(t)
		s := openStore(t, main, log.Options{Dirs: []string{disk.store}})
		labelPartitions(t, must(s.EnsureTopic(name, log.Config{Partitions: 2})))
		check(t, s.Close())
		must(os.Stat(filepath.Join(main, name+"-1")))

		disk.free(t)
		check(t, openStore(t, main, log.Options{Dirs: []string{disk.store}}).Close())
		must(os.Stat(filepath.Join(disk.store, "furrow.disk")))
	}
}
