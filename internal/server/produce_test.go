package server_test

import (
	"bytes"
	"errors"
	"log/slog"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/base/wire"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/logtest"
	"github.com/furrow/furrow/log/server"
	"github.com/furrow/furrow/segment/batch"
)

var codecs = []log.Codec{batch.Uncompressed, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd}

func TestBatchesAreStoredAsTheyCame(t *testing.T) {
	s, p := newTopic(t, log.Config{Compression: batch.Gzip, KeyIndex: true})
	c := connect(t, s, server.Options{})
	for i, codec := range codecs {
		large := log.Record{Value: make([]byte, 1<<20), Headers: []log.Header{{Key: "h"}}} // more than the first try has room for
		sent := encode(codec, log.Record{Key: []byte("k"), Value: []byte(codec.String())}, large)
		c.wantStored(sent, int64(2*i))
		got := batch.Batch(fetched(c.do(fetchRequest(12, 1, int64(2*i))))[0].RecordBatches)
		if !bytes.Equal(got[16:], sent[16:]) || got.LeaderEpoch() != int32(s.Epoch()) {
			t.Fatalf("%v: the batch has changed, or has epoch %d", codec, got.LeaderEpoch())
		}
		if latest := must(p.Latest([]byte("k"))); string(latest.Value) != codec.String() {
			t.Fatalf("the key's value is %q, want %v", latest.Value, codec)
		}
	}
}

func TestBadBatchesAreRefused(t *testing.T) {
	s, p := newTopic(t, log.Config{Compact: true, MaxAppendBytes: 100 << 10, Sync: log.SyncManual})
	c := connect(t, s, server.Options{})
	id := c.newProducer()
	set := func(b batch.Batch, at int, to ...byte) batch.Batch {
		return forge(b, func(b batch.Batch) batch.Batch { copy(b[at:], to); return b })
	}
	flipped := plain("a")
	flipped[len(flipped)-2] ^= 1
	type refusal struct {
		batch batch.Batch
		want  *kerr.Error
	}
	cases := map[string]refusal{
		"none":               {nil, kerr.InvalidRecord},
		"checksum":           {flipped, kerr.CorruptMessage},
		"cut short":          {plain("abc")[:65], kerr.CorruptMessage},
		"two":                {slices.Concat(plain("a"), plain("b")), kerr.InvalidRecord},
		"old format":         {set(plain("a"), 16, 1), kerr.UnsupportedForMessageFormat},
		"later format":       {set(plain("a"), 16, 3), kerr.CorruptMessage},
		"transactional":      {set(plain("a"), 22, 0x10), kerr.InvalidRecord},
		"control":            {set(plain("a"), 22, 0x20), kerr.InvalidRecord},
		"broker's time":      {set(plain("a"), 22, 0x08), kerr.InvalidRecord},
		"delete horizon":     {set(plain("a"), 22, 0x40), kerr.InvalidRecord},
		"unknown codec":      {set(plain("a"), 22, 5), kerr.UnsupportedCompressionType},
		"empty":              {batch.Encoding{}.AppendEmpty(nil, 0, 1), kerr.InvalidRecord},
		"gap":                {set(plain("a"), 26, 1), kerr.InvalidRecord},
		"too few records":    {set(set(plain("a"), 26, 1), 60, 2), kerr.InvalidRecord},
		"too many records":   {set(set(plain("a", "b"), 26, 0), 60, 1), kerr.InvalidRecord},
		"wrong delta":        {set(plain("a", "b"), batch.HeaderSize+3, 2), kerr.InvalidRecord},
		"AppendOnce's id":    {from(batch.Producer{ID: 7}, plain("a")), kerr.UnknownProducerID},
		"a transaction's id": {from(batch.Producer{ID: 1 << 62}, plain("a")), kerr.UnknownProducerID},
		"no sequence":        {from(batch.Producer{ID: id, Sequence: -1}, plain("a")), kerr.InvalidRecord},
	}
	for _, codec := range codecs {
		cases["no key, "+codec.String()] = refusal{encode(codec, append(records("a"), log.Record{})...), kerr.InvalidRecord}
		cases["large, "+codec.String()] = refusal{encode(codec, records(strings.Repeat("x", 51<<10))...), kerr.MessageTooLarge}
		cut := forge(encode(codec, records("some", "more")...), func(b batch.Batch) batch.Batch { return b[:len(b)-9] })
		cases["cut records, "+codec.String()] = refusal{cut, kerr.InvalidRecord}
	}
	for name, bad := range cases {
		if code := firstResult(c.do(produceRequest("t", bad.batch))).ErrorCode; code != bad.want.Code {
			t.Errorf("%s: got %v, want %v", name, kerr.ErrorForCode(code), bad.want)
		}
	}
	wantEqual(t, stored(t, p))

	// The limit is that of any append, to the byte.
	for i, codec := range codecs {
		rec := log.Record{Key: []byte("k"), Value: make([]byte, 100_000)}
		rec.Value = make([]byte, 100_000+100<<10-len(encode(batch.Uncompressed, rec)))
		c.wantStored(encode(codec, rec), int64(i))
		rec.Value = append(rec.Value, 0)
		c.wantRefused(encode(codec, rec), kerr.MessageTooLarge)
	}
}

func TestCompressionThatJavaCannotReadIsRefused(t *testing.T) {
	s, _ := newTopic(t, log.Config{Sync: log.SyncManual})
	c := connect(t, s, server.Options{})
	var text strings.Builder
	for i := range 4000 { // lines of one length, for which S2 repeats an offset
		text.WriteString("this is line " + strconv.Itoa(10_000+i) + "\n")
	}
	whole := plain(text.String())
	body := whole[batch.HeaderSize:]
	with := func(codec log.Codec, parts ...[]byte) batch.Batch {
		b := slices.Concat(whole[:batch.HeaderSize], slices.Concat(parts...))
		return forge(b, func(b batch.Batch) batch.Batch { b[22] = byte(codec); return b })
	}
	frame := func(data []byte, opts ...lz4.Option) []byte {
		var out bytes.Buffer
		w := lz4.NewWriter(&out)
		noError(t, w.Apply(opts...))
		must(w.Write(data))
		noError(t, w.Close())
		return out.Bytes()
	}
	small := []lz4.Option{lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)}
	linked := frame(body, small...)
	copy(linked[4:], "\x40\x40\xc0") // the flags, the blocks' size, and the checksum of those
	noVersion := xerial.Encode(nil, body)
	clear(noVersion[8:12])

	for name, b := range map[string]batch.Batch{
		"linked blocks":     with(batch.LZ4, linked),
		"two frames":        with(batch.LZ4, frame(body[:100]), frame(body[100:])),
		"a skippable frame": with(batch.LZ4, []byte("\x50\x2a\x4d\x18\x00\x00\x00\x00"), frame(body)),
		"the legacy frame":  with(batch.LZ4, frame(body, lz4.LegacyOption(true))),
		"S2":                with(batch.Snappy, s2.Encode(nil, body)),
		"version 0":         with(batch.Snappy, noVersion),
	} {
		wantEqual(t, []int{len(decode(t, b))}, 1) // one that is already stored stays readable
		if code := firstResult(c.do(produceRequest("t", b))).ErrorCode; code != kerr.InvalidRecord.Code {
			t.Errorf("%s: got %v", name, kerr.ErrorForCode(code))
		}
	}
	for i, b := range []batch.Batch{
		with(batch.LZ4, frame(body)),
		with(batch.LZ4, frame(body, small...)),
		with(batch.LZ4, frame(body, lz4.BlockSizeOption(lz4.Block64Kb), lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(body))))),
		with(batch.Snappy, s2.EncodeSnappy(nil, body)),
		with(batch.Snappy, s2.EncodeSnappyBetter(nil, body)),
		with(batch.Snappy, xerial.Encode(nil, body)),
	} {
		c.wantStored(b, int64(i))
	}
}

func TestLargestTimestampIsCorrected(t *testing.T) {
	s, p := newTopic(t, log.Config{})
	b := encode(batch.Snappy, log.Record{Time: time.UnixMilli(5000)}, log.Record{Time: time.UnixMilli(4000)})
	wire.SetMaxTimestamp(b, -1)
	c := connect(t, s, server.Options{})
	c.wantStored(b, 0)
	got := split(t, fetched(c.do(fetchRequest(12, 1, 0)))[0].RecordBatches)[0]
	wantEqual(t, []int64{got.MaxTimestamp(), must(p.OffsetAt(time.UnixMilli(4500)))}, 5000, 0)
}

// Clients can send what Append would refuse.
func TestOddRecordsBreakNothingLater(t *testing.T) {
	at := func(millis int64) func(batch.Batch) batch.Batch {
		return func(b batch.Batch) batch.Batch { be.PutUint64(b[27:], uint64(millis)); return b }
	}
	for name, change := range map[string]func(batch.Batch) batch.Batch{
		"no time": at(-1), "before 1970": at(-5000), "the first time": at(math.MinInt64), "the last time": at(math.MaxInt64),
		"a header that is not UTF-8": func(b batch.Batch) batch.Batch { return bytes.ReplaceAll(b, []byte("name"), []byte("nam\xff")) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s := openStore(t, dir, log.Options{})
			p := must(s.CreateTopic("t", log.Config{Compact: true, KeyIndex: true, Sync: log.SyncManual})).Partitions()[0]
			recs := records("a", "b", "c")
			recs[2].Headers = []log.Header{{Key: "name"}}
			c := connect(t, s, server.Options{})
			c.wantStored(forge(encode(batch.Uncompressed, recs...), change), 0)
			c.wantStored(plain("a"), 3)
			noError(t, p.Compact(t.Context()))
			must(p.Erase(t.Context(), []byte("b")))
			wantEqual(t, stored(t, p), "c", "a")
			wantEqual(t, []int64{must(p.Latest([]byte("c"))).Offset}, 2)
			want := int64(2)
			if must(p.Get(2)).Time.IsZero() {
				want = 3
			}
			wantEqual(t, []int64{must(p.OffsetAt(time.UnixMilli(1000)))}, want)
			noError(t, s.Close())
			wantEqual(t, []int{len(must(log.Verify(t.Context(), dir, log.VerifyOptions{})).Damage)}, 0)
		})
	}
}

func TestIdempotentProducer(t *testing.T) {
	for name, restart := range map[string]func(*logtest.Disk, *log.Store){
		"running":   nil,
		"closed":    func(_ *logtest.Disk, s *log.Store) { _ = s.Close() },
		"power cut": func(d *logtest.Disk, _ *log.Store) { d.PowerCut() },
	} {
		t.Run(name, func(t *testing.T) {
			disk := logtest.NewDisk()
			defer disk.Close()
			s := must(disk.Open(log.Options{Logger: quiet}))
			must(s.CreateTopic("t", log.Config{}))
			c := connect(t, s, server.Options{})
			again := func() {
				if restart != nil {
					restart(disk, s)
					s = must(disk.Open(log.Options{Logger: quiet}))
					c = connect(t, s, server.Options{})
				}
			}
			id := c.newProducer()
			pair := func(epoch int16, sequence int32) batch.Batch {
				return from(batch.Producer{ID: id, Epoch: epoch, Sequence: sequence & math.MaxInt32}, plain("a", "b"))
			}

			const start = math.MaxInt32 - 6 // so that the fourth batch wraps around
			for i := range int32(6) {
				c.wantStored(pair(0, start+2*i), int64(2*i))
			}
			again()
			for i := int32(1); i < 6; i++ {
				c.wantStored(pair(0, start+2*i), int64(2*i))
			}
			c.wantRefused(pair(0, start), kerr.OutOfOrderSequenceNumber)
			c.wantRefused(pair(0, 7), kerr.OutOfOrderSequenceNumber)
			c.wantRefused(pair(1, 5), kerr.OutOfOrderSequenceNumber)
			c.wantStored(pair(0, 5), 12)

			c.wantStored(pair(1, 0), 14)
			again()
			c.wantStored(pair(1, 0), 14)
			c.wantStored(pair(2, 0), 16) // the same sequence, and no repeat
			again()
			c.wantRefused(pair(1, 2), kerr.InvalidProducerEpoch)
			c.wantStored(pair(2, 2), 18)

			p := must(s.Topic("t")).Partitions()[0]
			noError(t, p.TruncateAfter(17))
			c.wantStored(pair(2, 2), 18)
			wantEqual(t, []int{len(stored(t, p))}, 20)
			if c.newProducer() == id {
				t.Fatal("an id is given out twice")
			}
		})
	}
}

// A client goes on from the last batch that was acknowledged, and librdkafka gives up for good if that is out of order.
func TestAProducerGoesOnAfterATruncation(t *testing.T) {
	const sent = 8
	for _, kept := range []int64{0, 2, sent - 1} {
		for _, restart := range []bool{false, true} {
			dir := t.TempDir()
			s := openStore(t, dir, log.Options{})
			p := must(s.CreateTopic("t", log.Config{Sync: log.SyncManual})).Partitions()[0]
			c := connect(t, s, server.Options{})
			id := c.newProducer()
			nth := func(n int64) batch.Batch { return from(batch.Producer{ID: id, Sequence: int32(n)}, plain("a")) }
			for n := range int64(sent) {
				c.wantStored(nth(n), n)
			}
			noError(t, p.TruncateAfter(kept-1))
			if restart {
				noError(t, s.Close())
				c = connect(t, openStore(t, dir, log.Options{}), server.Options{})
			}
			if kept == sent-1 {
				c.wantStored(nth(kept-1), kept-1) // still a repeat
			}
			c.wantStored(nth(sent), kept)
			c.wantStored(nth(sent), kept)
			c.wantRefused(nth(sent+2), kerr.OutOfOrderSequenceNumber)
			c.wantStored(nth(sent+1), kept+1)
		}
	}
}

func TestBatchesDoNotOvertakeARefusedOne(t *testing.T) {
	for _, start := range []int32{0, 7, math.MaxInt32} {
		s := openStore(t, t.TempDir(), log.Options{})
		c := connect(t, s, server.Options{})
		id := c.newProducer()
		nth := func(n int32) batch.Batch {
			return from(batch.Producer{ID: id, Sequence: (start + n) & math.MaxInt32}, plain("a"))
		}
		c.wantRefused(nth(0), kerr.UnknownTopicOrPartition)
		c.wantRefused(nth(1), kerr.UnknownTopicOrPartition)
		must(s.CreateTopic("t", log.Config{}))
		c.wantRefused(nth(2), kerr.OutOfOrderSequenceNumber)
		c.wantRefused(nth(1), kerr.OutOfOrderSequenceNumber)
		for n := range int32(3) {
			c.wantStored(nth(n), int64(n))
		}
	}
}

func TestClientsThatComeAndGoLeaveRoomForProducers(t *testing.T) {
	const maxBytes, maxProducers = 4 << 20, 4096
	s := openStore(t, t.TempDir(), log.Options{MaxBytes: maxBytes})
	p := must(s.CreateTopic("t", log.Config{Sync: log.SyncManual})).Partitions()[0]
	c := connect(t, s, server.Options{})
	id := c.newProducer() &^ math.MaxUint16
	req := produceRequest("t", make([]batch.Batch, maxProducers+100)...)
	sent := req.Topics[0].Partitions
	for i := range sent {
		sent[i].Partition, sent[i].Records = 0, from(batch.Producer{ID: id + int64(i)}, plain("a"))
	}
	results := c.do(req).(*kmsg.ProduceResponse).Topics[0].Partitions
	for i := range results {
		wantCode(t, results[i].ErrorCode, nil)
	}
	c.wantStored(sent[len(sent)-30].Records, int64(len(sent)-30))
	must(p.AppendOnce(1, 0, records("own")...))
}

// simulated returns a store with topic "t" on a disk whose calls a test can hold up or fail.
func simulated(t *testing.T, cfg log.Config) (*simfs.Disk, *log.Store) {
	disk := simfs.New(simfs.Traits{Plain: true}, 0)
	dir, unmount := disk.Mount()
	t.Cleanup(unmount)
	s := openStore(t, filepath.Join(dir, "store"), log.Options{})
	must(s.CreateTopic("t", cfg))
	return disk, s
}

func TestPipelinedRequestsShareASync(t *testing.T) {
	for _, keyIndex := range []bool{false, true} {
		const partitions, requests = 4, 10
		disk, s := simulated(t, log.Config{Partitions: partitions, KeyIndex: keyIndex})
		must(s.CreateTopic("last", log.Config{}))
		written := make(chan struct{})
		c := connect(t, s, server.Options{Authorize: func(_ server.Client, a server.Action) bool {
			if a.Topic == "last" {
				close(written)
			}
			return true
		}})
		request := func(i int) *kmsg.ProduceRequest {
			return produceRequest("t", slices.Repeat([]batch.Batch{plain(strconv.Itoa(i))}, partitions)...)
		}
		c.do(request(0)) // creates the files

		var syncs atomic.Int64
		resume := make(chan struct{})
		release := sync.OnceFunc(func() { close(resume) })
		defer release()
		disk.Intercept(func(call simfs.Call) error {
			if call.Op == simfs.Sync && strings.Contains(call.Path, "journal") {
				syncs.Add(1)
				<-resume
			}
			return nil
		})
		for i := 1; i <= requests; i++ {
			c.send(request(i))
		}
		c.send(produceRequest("last"))
		<-written
		for _, p := range must(s.Topic("t")).Partitions() {
			wantEqual(t, stored(t, p), "0")
		}
		release()
		for i := 1; i <= requests; i++ {
			for _, result := range c.receive(request(i)).(*kmsg.ProduceResponse).Topics[0].Partitions {
				wantEqual(t, []int64{int64(result.ErrorCode), result.BaseOffset}, 0, int64(i))
			}
		}
		if n := syncs.Load(); n < 1 || n > 2 {
			t.Fatalf("%d syncs for %d appends", n, partitions*requests)
		}
	}
}

func TestFailedSyncIsNotAcknowledged(t *testing.T) {
	disk, s := simulated(t, log.Config{})
	c := connect(t, s, server.Options{})
	b := from(batch.Producer{ID: c.newProducer(), Sequence: 1}, plain("b"))
	c.wantStored(plain("a"), 0)
	disk.Intercept(func(call simfs.Call) error {
		if call.Op == simfs.Sync {
			return errors.New("the disk is broken")
		}
		return nil
	})
	c.wantRefused(b, kerr.KafkaStorageError)
	c.wantRefused(b, kerr.KafkaStorageError) // nor as a repeat
}

func TestProduceWithoutAcks(t *testing.T) {
	s, p := newTopic(t, log.Config{})
	c := connect(t, s, server.Options{})
	req := produceRequest("t", plain("a"))
	req.Acks = 0
	c.send(req)
	c.wantServed() // is the next response
	c.send(req)
	noError(t, c.Close())
	for rec, err := range p.Follow(t.Context(), 0) {
		noError(t, err)
		if rec.Offset == 1 {
			break
		}
	}

	c = connect(t, s, server.Options{})
	req.Acks = 2
	wantCode(t, firstResult(c.do(req)).ErrorCode, kerr.InvalidRequiredAcks)
	req.Acks, req.Topics[0].Topic = 0, "missing"
	c.send(req)
	c.wantClosed()
}

func TestProduceToAFullStore(t *testing.T) {
	s := openStore(t, t.TempDir(), log.Options{MaxBytes: 4 << 20})
	p := must(s.CreateTopic("t", log.Config{Sync: log.SyncManual})).Partitions()[0]
	c := connect(t, s, server.Options{})
	c.wantRefused(encode(batch.Uncompressed, log.Record{Value: make([]byte, 5<<20)}), kerr.MessageTooLarge)
	b := encode(batch.Uncompressed, log.Record{Value: make([]byte, 100<<10)})
	var next int64
	for ; firstResult(c.do(produceRequest("t", b))).ErrorCode == 0; next++ {
		if next > 41 {
			t.Fatal("the store takes more than MaxBytes")
		}
	}
	c.wantRefused(b, kerr.KafkaStorageError)
	noError(t, p.TruncateBefore(next))
	c.wantStored(b, next)
}

func TestRetriesInAFullStoreNeitherFloodTheLogNorHideOtherWarnings(t *testing.T) {
	s := openStore(t, t.TempDir(), log.Options{MaxBytes: 4 << 20})
	must(s.CreateTopic("t", log.Config{Sync: log.SyncManual}))
	var logged strings.Builder
	address, stop := serve(t, s, server.Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	c, started := dial(t, address), time.Now()
	for range 100 {
		c.do(produceRequest("t", encode(batch.Uncompressed, log.Record{Value: make([]byte, 100<<10)})))
	}
	must(c.Write(bytes.Repeat([]byte{0x7f}, 64)))
	c.wantClosed()
	noError(t, stop())

	text, most := logged.String(), 1+int(time.Since(started)/(10*time.Second))
	if n := strings.Count(text, log.ErrFull.Error()); n < 1 || n > most || !strings.Contains(text, "ended a Kafka client's connection") {
		t.Errorf("the log is:\n%s", text)
	}
}

func TestTransactionsAreRefused(t *testing.T) {
	s, _ := newTopic(t, log.Config{})
	c, want := connect(t, s, server.Options{}), kerr.TransactionalIDAuthorizationFailed
	wantCode(t, c.do(&kmsg.FindCoordinatorRequest{Version: 2, CoordinatorKey: "x", CoordinatorType: 1}).(*kmsg.FindCoordinatorResponse).ErrorCode, want)
	wantCode(t, c.do(&kmsg.InitProducerIDRequest{TransactionalID: new("x")}).(*kmsg.InitProducerIDResponse).ErrorCode, want)
	req := produceRequest("t", plain("a"))
	req.TransactionID = new("x")
	wantCode(t, firstResult(c.do(req)).ErrorCode, want)
}
