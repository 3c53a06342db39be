package log_test

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// openCost is what one Open asked of the file system.
type openCost struct {
	Calls               map[string]int
	LogBytes, SideBytes int64
}

// openCosts builds a log of that many segments, and measures a read-only and a
// writable Open of it: first as it was closed, then with tail bytes appended
// past its recovery point.
func openCosts(t *testing.T, segments int64) (costs []openCost, tail int64) {
	dir := t.TempDir()
	s, _ := create(t, dir, log.Config{})
	check(t, s.Close())
	check(t, os.Remove(filepath.Join(dir, stateFile)))
	next := int64(0)
	batches := func(n, size int) (data []byte) {
		for range n {
			var err error
			data, err = batch.Encoding{}.Append(data, next, 1, log.Record{Value: bytes.Repeat([]byte("x"), size)})
			check(t, err)
			next++
		}
		return data
	}
	var newest string
	for i := range segments {
		newest = filepath.Join(dir, "t-0", segment.Name(i, segment.Log))
		check(t, os.WriteFile(newest, batches(1, 10), 0o666))
	}
	extend := func(data []byte) {
		old, err := os.ReadFile(newest)
		check(t, err)
		check(t, os.WriteFile(newest, append(old, data...), 0o666))
	}
	extend(batches(100, 10_000))
	s, _ = reopen(t, dir, log.Options{}) // saves the end as the recovery point
	check(t, s.Close())
	info, err := os.Stat(newest)
	check(t, err)

	measure := func(readOnly bool) {
		var mu sync.Mutex
		cost, opening := openCost{Calls: map[string]int{}}, true
		spyOn(t, dir, func(c fileCall) error {
			mu.Lock()
			defer mu.Unlock()
			if !opening {
				return nil
			}
			cost.Calls[c.op]++
			if !strings.HasSuffix(c.path, segment.Log) {
				cost.SideBytes += c.bytes
			} else if cost.LogBytes += c.bytes; c.path != newest || c.op == "map" || c.op == "read" && c.at < info.Size() {
				t.Errorf("Open touches what was known to be on disk: %+v", c)
			}
			return nil
		})
		s, err := log.Open(dir, log.Options{ReadOnly: readOnly})
		check(t, err)
		mu.Lock()
		opening = false
		mu.Unlock()
		if start, end := s.Topics()[0].Partitions()[0].Bounds(); start != 0 || end != next {
			t.Errorf("the bounds are %d and %d, want 0 and %d", start, end, next)
		}
		check(t, s.Close())
		costs = append(costs, cost)
	}
	measure(true)
	measure(false)
	unsynced := batches(50, 1000)
	extend(unsynced)
	measure(true)
	measure(false)
	return costs, int64(len(unsynced))
}

func TestOpenReadsOnlyTheUnsyncedTailHoweverLongTheLog(t *testing.T) {
	t.Parallel()
	sweep(t)
	few, tail := openCosts(t, 10)
	many, _ := openCosts(t, 10_000)
	// A writable open reads the tail a second time, to write it again.
	for i, want := range []int64{0, 0, tail, 2 * tail} {
		if got := many[i]; got.LogBytes != want || got.SideBytes > 16<<10 {
			t.Errorf("open %d costs %+v, want %d bytes of log", i, got, want)
		}
		if !reflect.DeepEqual(few[i].Calls, many[i].Calls) || few[i].LogBytes != many[i].LogBytes {
			t.Errorf("open %d costs %+v at 10 segments and %+v at 10,000", i, few[i], many[i])
		}
	}
}
