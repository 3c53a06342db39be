package server_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/base/wire"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/server"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// readAll fetches from an offset to the high watermark as a client does, and returns where that leaves it.
func (c *client) readAll(version int16, maxBytes int32, offset int64) (offsets []int64, next int64) {
	c.t.Helper()
	for {
		part := fetched(c.do(fetchRequest(version, maxBytes, offset)))[0]
		wantCode(c.t, part.ErrorCode, nil)
		batches := split(c.t, part.RecordBatches)
		if len(batches) == 0 {
			wantEqual(c.t, []int64{part.HighWatermark, part.LastStableOffset}, offset, offset)
			return offsets, offset
		}
		size := 0
		for i, b := range batches {
			if b.Count() == 0 || b.IsControl() && (version < 11 || i < len(batches)-1) || b.NextOffset() <= offset {
				c.t.Fatalf("version %d was sent a batch at %d that it has no use for", version, b.BaseOffset())
			}
			for _, rec := range decode(c.t, b) {
				if !b.IsControl() && rec.Offset >= offset {
					offsets = append(offsets, rec.Offset)
				}
			}
			offset, size = b.NextOffset(), size+len(b)
			if i > 0 && !b.IsControl() && size > int(maxBytes) {
				c.t.Fatalf("got %d bytes, over the limit of %d", size, maxBytes)
			}
		}
	}
}

// wantSameAsReader holds fetches to what the store's own readers see.
func (c *client) wantSameAsReader(p *log.Partition, maxBytes int32, from int64) {
	c.t.Helper()
	var want []int64
	for rec, err := range p.Records(from) {
		noError(c.t, err)
		want = append(want, rec.Offset)
	}
	_, end := p.Bounds()
	for _, version := range []int16{4, 10, 12} {
		got, next := c.readAll(version, maxBytes, from)
		wantEqual(c.t, got, want...)
		if version >= 11 && next != end {
			c.t.Fatalf("the client is left at %d, and the end is %d", next, end)
		}
	}
}

func TestFetchAgreesWithReaders(t *testing.T) {
	rng := seeded.Rand(t)
	dir := t.TempDir()
	s := openStore(t, dir, log.Options{})
	cfg := log.Config{Sync: log.SyncManual, SegmentBytes: 200 << 10, IndexInterval: 512}
	p := must(s.CreateTopic("t", cfg)).Partitions()[0]
	some := func() (recs []log.Record) {
		for range 1 + rng.IntN(3) {
			size := rng.IntN(50)
			if rng.IntN(100) == 0 {
				size = rng.IntN(50 << 10)
			}
			recs = append(recs, log.Record{Key: []byte(strconv.Itoa(rng.IntN(500))), Value: make([]byte, size)})
		}
		return recs
	}
	address, stop := serve(t, s, server.Options{})
	c := dial(t, address)
	check := func(c *client, p *log.Partition) {
		t.Helper()
		start, end := p.Bounds()
		c.wantSameAsReader(p, 1<<20, start)
		for range 4 {
			c.wantSameAsReader(p, rng.Int32N(40<<10), start+rng.Int64N(end-start))
		}
		c.wantSameAsReader(p, 0, end-10)
	}
	for range 1500 {
		must(p.Append(some()...))
	}
	check(c, p)
	for range 20 {
		must(p.Append(some()...))
		noError(t, s.Update(func(tx *log.Tx) error { return tx.Append(p, some()...) }))
	}
	check(c, p)
	must(p.Erase(t.Context(), []byte("1"), []byte("2")))
	noError(t, p.TruncateBefore(101))
	check(c, p)
	cfg.Compact = true
	must(s.EnsureTopic("t", cfg))
	noError(t, p.Compact(t.Context()))
	// The log must hold still, since a compaction may end a connection. Close waits for one that has begun.
	cfg.Compact = false
	must(s.EnsureTopic("t", cfg))
	noError(t, errors.Join(stop(), s.Close()))
	s = openStore(t, dir, log.Options{})
	p = must(s.Topic("t")).Partitions()[0]
	check(connect(t, s, server.Options{}), p)

	readOnly := openStore(t, dir, log.Options{ReadOnly: true})
	c = connect(t, readOnly, server.Options{})
	check(c, p)
	c.wantRefused(plain("a"), kerr.PolicyViolation)
}

func TestOnlyCommittedRecordsAreSent(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir, log.Options{})
	p := must(s.CreateTopic("t", log.Config{})).Partitions()[0]
	var next int64
	mirror := func(batches ...batch.Batch) {
		for _, b := range batches {
			wire.SetLeaderEpoch(b, 0)
			b.SetBaseOffset(next)
			next = must(p.AppendBatches(bytes.NewReader(b)))
		}
	}
	in := func(id int64, value string) batch.Batch {
		return from(batch.Producer{ID: id, Transactional: true}, plain(value))
	}
	marker := func(id int64, m batch.Marker) batch.Batch {
		return batch.Encoding{}.AppendMarker(nil, 0, batch.Producer{ID: id}, m)
	}
	mirror(plain("0"), in(1, "aborted"), in(2, "2"), plain("3"), marker(1, batch.Abort), marker(2, batch.Commit))
	mirror(slices.Repeat([]batch.Batch{plain("filler")}, 100)...)
	mirror(in(3, "aborted"), marker(3, batch.Abort), batch.Encoding{}.AppendEmpty(nil, 0, 5), in(4, "open"), plain("behind"))
	noError(t, p.Sync())

	for _, s := range []*log.Store{s, openStore(t, dir, log.Options{ReadOnly: true})} {
		c := connect(t, s, server.Options{})
		for _, from := range []int64{0, 1, 4, 105, 106, 109, 113} {
			c.wantSameAsReader(p, 1<<20, from)
			c.wantSameAsReader(p, 1, from)
		}
		got, end := c.readAll(12, 1<<20, 0)
		wantEqual(t, append(got[:4:4], got[len(got)-1], end), 0, 2, 3, 6, 105, 113)
	}
}

func TestFetchWaitsForRecords(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir, log.Options{})
	p := must(s.CreateTopic("t", log.Config{Partitions: 3})).Partitions()[2]
	for _, serving := range []*log.Store{s, openStore(t, dir, log.Options{ReadOnly: true})} {
		c := connect(t, serving, server.Options{})
		_, end := p.Bounds()
		req := fetchRequest(12, 1<<20, 0, 0, end)
		req.MaxWaitMillis = 20
		began := time.Now()
		if len(fetched(c.do(req))[2].RecordBatches) > 0 || time.Since(began) < 20*time.Millisecond {
			t.Fatal("an empty fetch has not waited, or is not empty")
		}

		req.MaxWaitMillis, req.MinBytes = 60_000, int32(3*len(plain("a")))
		c.send(req)
		for range 3 {
			must(p.Append(records("a")...))
		}
		batches := split(t, fetched(c.receive(req))[2].RecordBatches)
		if len(batches) != 3 || time.Since(began) > 59*time.Second {
			t.Fatalf("got %d batches after %v", len(batches), time.Since(began))
		}
	}
}

func TestFetchErrors(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir, log.Options{})
	p := must(s.CreateTopic("t", log.Config{Partitions: 4})).Partitions()[0]
	must(p.Append(records("a", "b")...))
	noError(t, p.TruncateBefore(1))
	c := connect(t, s, server.Options{})
	req := fetchRequest(12, 1<<20, 0, 1, log.Newest, 0, 0)
	req.MaxWaitMillis = 60_000
	for i, want := range []*kerr.Error{kerr.OffsetOutOfRange, kerr.OffsetOutOfRange, kerr.OffsetOutOfRange, nil, kerr.UnknownTopicOrPartition} {
		wantCode(t, fetched(c.do(req))[i].ErrorCode, want)
	}
	req.SessionID, req.SessionEpoch = 5, 1
	wantCode(t, c.do(req).(*kmsg.FetchResponse).ErrorCode, kerr.FetchSessionIDNotFound)

	// What comes before damage is sent, and then the damage is reported.
	var size int64
	for range 3 {
		must(p.Append(records("c")...))
		size += int64(len(plain("c")))
	}
	file := must(os.OpenFile(filepath.Join(dir, "t-0", segment.Name(0, segment.Log)), os.O_WRONLY, 0))
	defer file.Close()
	must(file.WriteAt([]byte{9}, int64(len(plain("a", "b")))+size/3+16))
	wantEqual(t, []int{len(split(t, fetched(c.do(fetchRequest(12, 1<<20, 2)))[0].RecordBatches))}, 1)
	wantCode(t, fetched(c.do(fetchRequest(12, 1<<20, 3)))[0].ErrorCode, kerr.CorruptMessage)

	req = fetchRequest(12, 1<<20, 5)
	req.MaxWaitMillis = 60_000
	c.send(req)
	noError(t, s.DeleteTopic("t"))
	if code := fetched(c.receive(req))[0].ErrorCode; code != kerr.NotLeaderForPartition.Code {
		wantCode(t, code, kerr.UnknownTopicOrPartition)
	}
}

func TestPartitionsTakeTurns(t *testing.T) {
	s, _ := newTopic(t, log.Config{Partitions: 3})
	for _, p := range must(s.Topic("t")).Partitions() {
		must(p.Append(records("a")...))
	}
	c, served := connect(t, s, server.Options{}), make([]int, 3)
	for range 6 {
		for i, part := range fetched(c.do(fetchRequest(12, 1, 0, 0, 0))) {
			served[i] += len(split(t, part.RecordBatches))
		}
	}
	wantEqual(t, served, 2, 2, 2)
}

func TestSlowFetchHoldsNothingUp(t *testing.T) {
	const count = 24
	value := func(b byte) log.Record { return log.Record{Key: []byte("k"), Value: bytes.Repeat([]byte{b}, 512<<10)} }
	for name, remove := range map[string]func(*log.Store, *log.Partition) error{
		"retention": func(_ *log.Store, p *log.Partition) error { return p.TruncateBefore(count) },
		"erasure": func(_ *log.Store, p *log.Partition) error {
			_, err := p.Erase(t.Context(), []byte("k"))
			return err
		},
		"truncation": func(_ *log.Store, p *log.Partition) error {
			err := p.TruncateAfter(0)
			for range count {
				_, failure := p.Append(value('n'))
				err = errors.Join(err, failure)
			}
			return err
		},
		"deletion": func(s *log.Store, _ *log.Partition) error { return s.DeleteTopic("t") },
		"close":    func(s *log.Store, _ *log.Partition) error { return s.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			s, p := newTopic(t, log.Config{Sync: log.SyncManual, SegmentBytes: 4 << 20})
			for range count {
				must(p.Append(value('o')))
			}
			address, _ := serve(t, s, server.Options{})
			c, req := dial(t, address), fetchRequest(12, 64<<20, 0)
			c.send(req)
			want := must(c.receiveBytes(req))

			slow := dial(t, address)
			slow.send(req)
			must(io.ReadFull(slow, make([]byte, 9)))
			c.wantServed()
			noError(t, remove(s, p))
			got, _ := io.ReadAll(io.LimitReader(slow, int64(len(want)))) // the connection may end
			if !bytes.HasPrefix(want, got) {
				t.Fatal("the response has other bytes than those selected")
			}
		})
	}
}

func TestListOffsets(t *testing.T) {
	s, p := newTopic(t, log.Config{})
	for _, millis := range []int64{100, 200, 400, 300} {
		must(p.Append(log.Record{Time: time.UnixMilli(millis)}))
	}
	noError(t, p.TruncateBefore(1))
	c := connect(t, s, server.Options{})
	for timestamp, want := range map[int64][]int64{-2: {1, -1}, -1: {4, -1}, 0: {1, 200}, 201: {2, 400}, 400: {2, 400}, 401: {-1, -1}, 1<<63 - 1: {-1, -1}} {
		req := &kmsg.ListOffsetsRequest{Version: 6, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: timestamp}}},
		}}
		got := c.do(req).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
		wantCode(t, got.ErrorCode, nil)
		wantEqual(t, []int64{got.Offset, got.Timestamp}, want...)
	}
}

func TestListOffsetOfLargestTimestamp(t *testing.T) {
	s, p := newTopic(t, log.Config{Sync: log.SyncManual})
	c := connect(t, s, server.Options{})
	want := func(offset, timestamp int64) {
		t.Helper()
		req := &kmsg.ListOffsetsRequest{Version: 7, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: -3}}},
		}}
		got := c.do(req).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
		wantCode(t, got.ErrorCode, nil)
		wantEqual(t, []int64{got.Offset, got.Timestamp}, offset, timestamp)
	}
	want(-1, -1)
	for _, millis := range []int64{5000, 8999, 9000, 9000, 7000} {
		must(p.Append(log.Record{Time: time.UnixMilli(millis)}))
	}
	want(2, 9000)
	noError(t, p.TruncateBefore(4))
	want(4, 7000)
	c.wantStored(forge(plain("a"), func(b batch.Batch) batch.Batch { be.PutUint64(b[27:], math.MaxInt64); return b }), 5)
	want(5, math.MaxInt64)
}
