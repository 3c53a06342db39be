package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
)

var codecs = []log.Codec{log.Uncompressed, log.Snappy, log.LZ4, log.Zstd, log.Gzip}

func codecVariant(c log.Codec) system { return variant("Furrow, " + c.String()) }

func codecVariants() (all []system) {
	for _, c := range codecs {
		all = append(all, codecVariant(c))
	}
	return all
}

// events are like a web service's: fixed keys, a few common words, and
// identifiers that no codec can shrink. The seed gives each codec the same ones.
func events(n int) (all [][]byte, size int) {
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	at := time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	for range n {
		at = at.Add(time.Duration(r.IntN(5000)) * time.Microsecond)
		v := fmt.Appendf(nil, `{"time":%q,"trace":"%016x%016x","user":%d,"event":%q,"path":"/api/v2/%s/%d","status":%s,"ms":%.2f,"region":%q,"agent":%q}`,
			at.Format(time.RFC3339Nano), r.Uint64(), r.Uint64(), r.IntN(1_000_000),
			pick("view", "view", "click", "search", "purchase"), pick("products", "orders", "carts", "reviews"), r.IntN(50_000),
			pick("200", "200", "200", "200", "304", "404"), r.ExpFloat64()*40, pick("eu-west", "us-east", "ap-south"),
			pick("Mozilla/5.0 (X11; Linux x86_64)", "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1)", "okhttp/4.12.0"))
		all, size = append(all, v), size+len(v)
	}
	return all, size
}

// codecWork counts speeds in the values' own bytes, and the ratio against whole
// files, framing included.
func codecWork(t trial) figures {
	const batch = 100
	codec := codecs[slices.IndexFunc(codecs, func(c log.Codec) bool { return codecVariant(c).name == t.name })]
	all, size := events(batch * t.count(600))
	s, ps := openStore(t.dir, log.Options{}, log.Config{Sync: log.SyncPeriodic, Compression: codec})
	f, recs := &furrowLog{s, ps[0], true}, records(all)
	speed := func(do func()) float64 { return throughput(timed(len(all), do), int64(size), len(all))["MB/s"] }
	t.warm(size)
	write := speed(func() {
		for b := range slices.Chunk(recs, batch) {
			must(f.p.Append(b...))
		}
	})
	read := 0
	check(f.scan(func(v []byte) { expect(v, all[read]); read++ }))
	if read != len(all) {
		panic("read back too few records")
	}
	got := figures{"MB/s written": write, "MB/s read": speed(func() { check(f.scan(func([]byte) {})) })}
	check(f.close())
	got["to 1"] = float64(size) / float64(t.storedBytes())
	return got
}
