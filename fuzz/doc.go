// Package fuzz holds Furrow's fuzz targets: one for each thing that it parses,
// and one for sequences of operations. It also tests that false lengths and
// decompression bombs are refused within a memory cap.
//
// A plain "go test ./fuzz" runs each target on its seeds, which are built in
// code. To list the targets, and to fuzz one:
//
//	go test ./fuzz -list '^Fuzz'
//	go test ./fuzz -run '^$' -fuzz '^FuzzBatch$' -fuzztime 5m -fuzzminimizetime 10x
//
// Without the last flag, most of a short run goes into shrinking inputs that
// did not fail. Targets that open a store run faster with TMPDIR on a file
// system in memory, such as /dev/shm.
//
// A failing input is saved under testdata/fuzz, and from then on runs with the
// seeds. Commit it together with the fix.
package fuzz
