package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Each work panics unless its system reads back what it wrote.
func TestEveryWork(t *testing.T) {
	dir := t.TempDir()
	svg := filepath.Join(t.TempDir(), "peers.svg")
	run(t.Output(), settings{dir: dir, chart: svg, rounds: 1, scale: 0.0002, pace: 0.01})
	if got, want := bytes.Count(must(os.ReadFile(svg)), []byte(">Furrow<")), 2*len(charted); got != want {
		t.Errorf("the chart has %d bars for Furrow, want %d", got, want)
	}
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestOwnedRecordsOutliveTheScan(t *testing.T) {
	// Enough to pass through several read buffers.
	const n, size = 600, 1000
	value := func(i int) []byte { return fmt.Appendf(nil, "%0*d", size, i) }
	// The bare side is left out because it repeats its first append.
	for _, s := range []system{furrow, pebble, tidwall, raftWAL, jetStream} {
		t.Run(s.name, func(t *testing.T) {
			j := must(s.open(t.TempDir(), options{owned: true, batch: 1, size: size}))
			defer func() { check(j.close()) }()
			for i := range n {
				check(j.append([][]byte{value(i)}))
			}
			settle(j)
			var kept [][]byte
			check(j.scan(func(v []byte) { kept = append(kept, v) }))
			if len(kept) != n {
				t.Fatalf("scanned %d records, want %d", len(kept), n)
			}
			for i, v := range kept {
				if string(v) != string(value(i)) {
					t.Fatalf("record %d changed after it was handed out", i)
				}
			}
		})
	}
}
