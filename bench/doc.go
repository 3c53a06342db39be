// Package bench measures Furrow through its public API:
//
//	go test -bench . ./bench
//
// The append benchmarks also time a bare write() loop in the same run, and
// report the ratio as x-bare. Set TMPDIR to choose the disk.
package bench
