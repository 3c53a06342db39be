package main

import (
	"os"
	"path/filepath"

	"github.com/furrow/furrow/log"
)

// stock leaves a closed store of about size bytes in the trial's directory, and
// returns the value that it holds n times. Closing syncs and trims its files.
func (t trial) stock(size int64) (value []byte, n int) {
	// About what an append of 100 values of 100 bytes takes in a file.
	const batchBytes = 11_000
	v, appends := values(options{batch: 100, size: 100}), t.count(int(size/batchBytes))
	f := t.reopen()
	add := appender(f, v)
	for range appends {
		check(add())
	}
	check(f.close())
	return v[0], appends * len(v)
}

func (t trial) reopen() *furrowLog {
	s, ps := openStore(t.dir, log.Options{}, log.Config{Sync: log.SyncPeriodic})
	return &furrowLog{s, ps[0], true}
}

// eachSegment opens the store's log files in the order of their offsets.
func (t trial) eachSegment(do func(*os.File)) {
	for _, path := range must(filepath.Glob(filepath.Join(t.dir, "*", "*.log"))) {
		f := must(os.Open(path))
		do(f)
		check(f.Close())
	}
}

func (t trial) storedBytes() (n int64) {
	t.eachSegment(func(f *os.File) { n += must(f.Stat()).Size() })
	return n
}
