package log_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
)

func TestAStoreOfFormat1IsUpgradedOnAFullDisk(t *testing.T) {
	released := readTree(t, filepath.Join("..", "internal", "testing", "promises", "testdata", "stores", "format-1", "backup"))
	for name, reserve := range map[string][]byte{"with a reserve": make([]byte, 132<<10), "without one": nil} {
		t.Run(name, func(t *testing.T) {
			disk := newSmallDisk(t)
			check(t, os.CopyFS(disk.store, os.DirFS(released.with(".reserve", reserve).write(t))))
			disk.fillUp(t)
			var records []int
			for _, readOnly := range []bool{true, false} {
				s, count := openStore(t, disk.store, log.Options{ReadOnly: readOnly}), 0
				for _, topic := range s.Topics() {
					for _, p := range topic.Partitions() {
						count += len(must(drain(p.Records(log.Oldest))))
					}
				}
				records = append(records, count)
				if c, _, err := catalog.Load(vfs.Host, disk.store); err != nil || c.Outdated != readOnly {
					t.Fatalf("after an open with ReadOnly %t, Outdated is %t: %v", readOnly, c.Outdated, err)
				}
				check(t, s.Close())
			}
			if records[0] == 0 || records[1] != records[0] {
				t.Fatalf("%d records have become %d", records[0], records[1])
			}
		})
	}
}
