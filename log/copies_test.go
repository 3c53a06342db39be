package log_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
)

var keyedOrder = log.Record{Key: []byte("k"), Value: []byte("v")}

// storeWithCopy returns a closed store, whose topic "t" has one record, and the
// path of a copy of one of its directories.
func storeWithCopy(t *testing.T, from, to string) (dir, copied string) {
	t.Helper()
	dir = t.TempDir()
	s, p := create(t, dir, log.Config{})
	check(t, s.Update(func(tx *log.Tx) error { return tx.Append(p, keyedOrder) }))
	check(t, s.Close())
	copied = filepath.Join(dir, to)
	check(t, os.CopyFS(copied, os.DirFS(filepath.Join(dir, from))))
	return dir, copied
}

func wantOnlyTheOriginal(t *testing.T, s *log.Store) {
	t.Helper()
	if topics := s.Topics(); len(topics) != 1 || topics[0].Name() != "t" || len(topics[0].Partitions()) != 1 {
		t.Fatalf("the store has %d topics, and the first has %v", len(topics), topics[0].Partitions())
	}
}

func TestACopyOfAPartitionIsLeftAlone(t *testing.T) {
	t.Parallel()
	const state = catalog.StateTopic
	for to, from := range map[string]string{
		"t-20261225": "t-0", "t-1225": "t-0", "t-1": "t-0", "t-0.bak": "t-0", "t-old-0": "t-0", "t-0-20261225": "t-0",
		state + "-20261225": state + "-0", state + "-1": state + "-0", state + "-0.bak": state + "-0",
	} {
		for variant, removed := range map[string]string{"whole": "", "stateless": "furrow.state"} {
			t.Run(to+" "+variant, func(t *testing.T) {
				dir, copied := storeWithCopy(t, from, to)
				if removed != "" {
					check(t, os.Remove(filepath.Join(copied, removed)))
				}
				before := readTree(t, copied)
				report, err := log.Verify(t.Context(), dir, log.VerifyOptions{})
				if err != nil || report.Partitions != 2 || !strings.Contains(strings.Join(report.Notes, "\n"), to) {
					t.Fatalf("Verify: %+v, %v", report, err)
				}
				check(t, errOf(log.Repair(t.Context(), dir, log.RepairOptions{})))
				var s *log.Store
				for _, readOnly := range []bool{true, false} {
					var said messages
					s = openStore(t, dir, log.Options{ReadOnly: readOnly, Logger: said.logger()})
					wantOnlyTheOriginal(t, s)
					if strings.Count(said.String(), "looks like a copy") != 1 {
						t.Fatalf("want one warning, got %q", said.String())
					}
				}
				backup := t.TempDir()
				check(t, errOf(s.Backup(t.Context(), backup, log.BackupOptions{})))
				wantErr(t, errOf(os.Stat(filepath.Join(backup, to))), os.ErrNotExist)
				check(t, s.DeleteTopic("t"))
				wantTree(t, copied, before)
			})
		}
	}
}

func TestACopyIsToldFromItsOriginalWithoutTheCatalog(t *testing.T) {
	t.Parallel()
	for _, to := range []string{"t-20261225", "t-1", "old-0"} {
		dir, _ := storeWithCopy(t, "t-0", to)
		check(t, os.Remove(filepath.Join(dir, catalog.FileName)))
		wantOnlyTheOriginal(t, openStore(t, dir, log.Options{}))
	}
}

func TestAnAdoptedCopyIsKeptUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	dir, copied := storeWithCopy(t, "t-0", "t-20261225")
	c, _, err := catalog.Load(vfs.Host, dir)
	check(t, err)
	entry, _ := c.Find("t")
	entry.Partitions, entry.Held, entry.Gaps = 0, []int{0, 20261225}, true
	c.Put(entry)
	check(t, c.Save(vfs.Host, dir))

	s := openStore(t, dir, log.Options{})
	topic, err := s.EnsureTopic("t", log.Config{})
	check(t, err)
	adopted, err := topic.Partition(20261225)
	check(t, err)
	check(t, errOf(adopted.Get(0)))
	positions, err := topic.Append(keyedOrder, value("a"), value("b"))
	check(t, err)
	for _, at := range positions {
		if at.Partition != 0 {
			t.Fatalf("a record went to partition %d", at.Partition)
		}
	}
	check(t, s.Close())

	check(t, os.RemoveAll(copied))
	var said messages
	s = openStore(t, dir, log.Options{Logger: said.logger()})
	wantOnlyTheOriginal(t, s)
	check(t, errOf(s.EnsureTopic("t", log.Config{Partitions: 1})))
	if !strings.Contains(said.String(), "has been removed") {
		t.Fatalf("no warning in %q", said.String())
	}
}

func TestACopyAdoptedAsATopicDoesNotTakeGroupsBack(t *testing.T) {
	t.Parallel()
	dir, _ := storeWithCopy(t, "t-0", "t-old-0")
	s, p := reopen(t, dir, log.Options{})
	appendAll(t, p, keyedOrder)
	group, err := s.Group("g")
	check(t, err)
	check(t, group.Reset(p, log.Newest))
	want, err := group.Progress(p)
	check(t, err)
	check(t, s.Close())
	c, _, err := catalog.Load(vfs.Host, dir)
	check(t, err)
	twin, _ := c.Find("t")
	twin.Name, twin.Guessed, twin.Gaps = "t-old", true, true
	c.Put(twin)
	check(t, c.Save(vfs.Host, dir))

	s, p = reopen(t, dir, log.Options{})
	topic, err := s.Topic("t-old")
	check(t, err)
	check(t, errOf(topic.Partitions()[0].Get(0)))
	check(t, s.DeleteTopic("t-old"))
	group, err = s.Group("g")
	check(t, err)
	if got, err := group.Progress(p); err != nil || got.Offset != want.Offset {
		t.Fatalf("the group is at %d, with error %v; want %d", got.Offset, err, want.Offset)
	}
}
