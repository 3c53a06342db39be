package interop

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/log"
)

// franzCodecs pairs each codec with its number in a batch's attributes.
var franzCodecs = []struct {
	name  string
	codec log.Codec
	wire  kgo.CompressionCodecType
}{
	{"none", log.Uncompressed, 0},
	{"gzip", log.Gzip, 1},
	{"snappy", log.Snappy, 2},
	{"lz4", log.LZ4, 3},
	{"zstd", log.Zstd, 4},
}

// franzAppends returns the records of a series of appends, with the offsets
// they will get. The first append is large and compresses well.
func franzAppends(t *testing.T) [][]log.Record {
	t.Helper()
	rng := seeded.Rand(t)
	noise := func(n int) []byte {
		b := make([]byte, n)
		for i := range b {
			b[i] = byte(rng.Uint32())
		}
		return b
	}
	text := func(n int) []byte { return bytes.Repeat(noise(16), n/16+1)[:n] }

	var large, lengths []log.Record
	for i := range 3000 {
		large = append(large, log.Record{Key: fmt.Append(nil, "key-", i), Value: text(rng.IntN(200))})
	}
	for _, n := range []int{63, 64, 8191, 8192} { // where a varint gains a byte
		lengths = append(lengths, log.Record{Key: text(n), Value: text(n)})
	}
	appends := [][]log.Record{
		large,
		lengths,
		{{}},
		{{Key: []byte{}}, {Value: []byte{}}, {Key: []byte{}, Value: []byte{}}, {Value: text(1000)}, {Key: text(1000)}},
		{{Value: text(1000), Headers: []log.Header{
			{Key: "twice", Value: []byte("1")},
			{Key: "null"},
			{Key: "empty", Value: []byte{}},
			{Key: "", Value: noise(300)},
			{Key: "ключ-🔑", Value: []byte("значение")},
			{Key: "twice", Value: []byte("2")},
		}}},
		{{Value: text(300 << 10)}},
		{{Value: noise(200 << 10)}},
		{{Value: noise(140 << 10)}, {Value: text(140 << 10)}}, // stored and compressed blocks in one frame
	}
	for range 300 {
		appends = append(appends, []log.Record{{Key: noise(rng.IntN(8)), Value: text(rng.IntN(400))}})
	}

	var offset int64
	for _, recs := range appends {
		for i := range recs {
			// Out of order, so that deltas are negative too.
			recs[i].Offset, recs[i].Time = offset, time.UnixMilli(1_700_000_000_000+rng.Int64N(1<<33))
			offset++
		}
	}
	return appends
}

// franzSegments makes the appends in a new store, closes it, and returns its .log files in order.
func franzSegments(t *testing.T, cfg log.Config, appends [][]log.Record) [][]byte {
	t.Helper()
	dir := t.TempDir()
	s := openStore(t, dir)
	cfg.SegmentBytes = 256 << 10
	topic, err := s.EnsureTopic("events", cfg)
	check(t, err)
	for _, recs := range appends {
		_, err := topic.Partitions()[0].Append(recs...)
		check(t, err)
	}
	check(t, s.Close())

	segments := readSegments(t, filepath.Join(dir, "events-0"))
	for _, data := range segments {
		name := fmt.Sprintf("%020d.log", binary.BigEndian.Uint64(data))
		named, err := os.ReadFile(filepath.Join(dir, "events-0", name))
		if err != nil || !bytes.Equal(named, data) {
			t.Errorf("a segment should be named %s, after its first batch: %v", name, err)
		}
	}
	if len(segments) < 2 {
		t.Fatalf("%d segments, want a roll", len(segments))
	}
	return segments
}

// readSegments returns a partition's .log files in order, but for the empty ones.
func readSegments(t *testing.T, dir string) (segments [][]byte) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.log"))
	check(t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		check(t, err)
		if len(data) > 0 {
			segments = append(segments, data)
		}
	}
	return segments
}

// franzBatches splits a segment, which must hold whole batches and nothing
// else. A fetch would pass over a partial batch or padding at the end.
func franzBatches(t *testing.T, segment []byte) []kmsg.RecordBatch {
	t.Helper()
	var batches []kmsg.RecordBatch
	for len(segment) > 0 {
		var b kmsg.RecordBatch
		if err := b.ReadFrom(segment); err != nil || b.Magic != 2 {
			t.Fatalf("%d bytes before the segment's end: magic %d, %v", len(segment), b.Magic, err)
		}
		batches = append(batches, b)
		segment = segment[12+b.Length:]
	}
	return batches
}

// franzFetch decodes a segment as a consumer does a fetch response, CRCs included.
func franzFetch(t *testing.T, segment []byte) []log.Record {
	t.Helper()
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
		&kmsg.FetchResponseTopicPartition{RecordBatches: segment}, kgo.DefaultDecompressor(), nil)
	check(t, fetched.Err)
	recs := make([]log.Record, len(fetched.Records))
	for i, r := range fetched.Records {
		recs[i] = log.Record{Offset: r.Offset, Time: r.Timestamp, Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			recs[i].Headers = append(recs[i].Headers, log.Header{Key: h.Key, Value: h.Value})
		}
	}
	return recs
}

// franzCheckHeader checks the fields that a broker relies on and a consumer ignores.
func franzCheckHeader(t *testing.T, b kmsg.RecordBatch, recs []log.Record) {
	t.Helper()
	latest := slices.MaxFunc(recs, func(a, b log.Record) int { return a.Time.Compare(b.Time) })
	for _, field := range []struct {
		name      string
		got, want int64
	}{
		{"base offset", b.FirstOffset, recs[0].Offset},
		{"record count", int64(b.NumRecords), int64(len(recs))},
		{"last offset delta", int64(b.LastOffsetDelta), int64(len(recs) - 1)},
		{"base timestamp", b.FirstTimestamp, recs[0].Time.UnixMilli()},
		{"max timestamp", b.MaxTimestamp, latest.Time.UnixMilli()},
		{"flags", int64(b.Attributes &^ 7), 0},
		{"producer id", b.ProducerID, -1},
		{"producer epoch", int64(b.ProducerEpoch), -1},
		{"base sequence", int64(b.FirstSequence), -1},
	} {
		if field.got != field.want {
			t.Fatalf("batch at offset %d: %s is %d, want %d", recs[0].Offset, field.name, field.got, field.want)
		}
	}
}

func TestFranzGoDecodesSegments(t *testing.T) {
	t.Parallel()
	for _, tc := range franzCodecs {
		// The two modes write by different paths.
		for mode, sync := range map[string]log.SyncMode{"always": log.SyncAlways, "periodic": log.SyncPeriodic} {
			t.Run(tc.name+"/"+mode, func(t *testing.T) {
				t.Parallel()
				appends := franzAppends(t)
				var (
					recs    []log.Record
					batches []kmsg.RecordBatch
				)
				for _, segment := range franzSegments(t, log.Config{Compression: tc.codec, Sync: sync}, appends) {
					recs = append(recs, franzFetch(t, segment)...)
					batches = append(batches, franzBatches(t, segment)...)
				}
				wantRecords(t, recs, slices.Concat(appends...))

				if len(batches) != len(appends) {
					t.Fatalf("%d batches from %d appends", len(batches), len(appends))
				}
				for i, b := range batches {
					franzCheckHeader(t, b, appends[i])
					// A batch that would not shrink may be stored as it is, but the first would.
					if wire := kgo.CompressionCodecType(b.Attributes & 7); wire != tc.wire && (wire != 0 || i == 0) {
						t.Fatalf("batch at offset %d has codec %d, want %d", b.FirstOffset, wire, tc.wire)
					}
				}
			})
		}
	}
}

// franz-go accepts framings that Kafka does not, so these are taken apart here.
func TestCompressedFramingIsKafkas(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		codec  log.Codec
		blocks func(*testing.T, []byte) [][]byte
	}{
		"snappy": {log.Snappy, franzXerialBlocks},
		"lz4":    {log.LZ4, franzLZ4Blocks},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			appends := franzAppends(t)
			batches := func(codec log.Codec) []kmsg.RecordBatch {
				segments := franzSegments(t, log.Config{Compression: codec, Sync: log.SyncManual}, appends)
				return franzBatches(t, slices.Concat(segments...))
			}
			plain := batches(log.Uncompressed)
			maxBlocks := 0
			for i, b := range batches(tc.codec) {
				if b.Attributes&7 == 0 {
					continue
				}
				blocks := tc.blocks(t, b.Records)
				if !bytes.Equal(slices.Concat(blocks...), plain[i].Records) {
					t.Fatalf("batch at offset %d: its blocks, each decoded alone, are not its records", b.FirstOffset)
				}
				maxBlocks = max(maxBlocks, len(blocks))
			}
			if maxBlocks < 3 {
				t.Errorf("no batch has more than %d blocks, so their seams went untested", maxBlocks)
			}
		})
	}
}

// franzTake removes n bytes from the front of a frame.
func franzTake(t *testing.T, frame *[]byte, n uint32) []byte {
	t.Helper()
	if int64(n) > int64(len(*frame)) {
		t.Fatalf("the frame has %d bytes left, want %d", len(*frame), n)
	}
	taken := (*frame)[:n]
	*frame = (*frame)[n:]
	return taken
}

func franzXerialBlocks(t *testing.T, frame []byte) (blocks [][]byte) {
	t.Helper()
	const header = "\x82SNAPPY\x00" + "\x00\x00\x00\x01" + "\x00\x00\x00\x01"
	if got := franzTake(t, &frame, uint32(len(header))); string(got) != header {
		t.Fatalf("the frame starts % x, want % x", got, header)
	}
	for len(frame) > 0 {
		size := binary.BigEndian.Uint32(franzTake(t, &frame, 4))
		// Strictly: the ordinary decoder also takes S2's extensions, which Kafka cannot read.
		block, err := snappy.DecodeStrict(nil, franzTake(t, &frame, size))
		check(t, err)
		if len(block) > 32<<10 {
			t.Fatalf("a block holds %d bytes, want at most 32 KiB", len(block))
		}
		blocks = append(blocks, block)
	}
	return blocks
}

func franzLZ4Blocks(t *testing.T, frame []byte) (blocks [][]byte) {
	t.Helper()
	// Independent 64 KiB blocks, no checksums and no content size.
	const header = "\x04\x22\x4d\x18\x60\x40\x82"
	const storedAsIs = 1 << 31
	if got := franzTake(t, &frame, uint32(len(header))); string(got) != header {
		t.Fatalf("the frame starts % x, want % x", got, header)
	}
	for {
		size := binary.LittleEndian.Uint32(franzTake(t, &frame, 4))
		if size == 0 {
			break
		}
		block := franzTake(t, &frame, size&^storedAsIs)
		if len(block) > 64<<10 {
			t.Fatalf("a block takes %d bytes, want at most 64 KiB", len(block))
		}
		if size&storedAsIs == 0 {
			// With no dictionary, a block that refers to the one before it fails.
			decoded := make([]byte, 64<<10)
			n, err := lz4.UncompressBlock(block, decoded)
			check(t, err)
			block = decoded[:n]
		}
		blocks = append(blocks, block)
	}
	if len(frame) > 0 {
		t.Fatalf("%d bytes follow the end of the frame", len(frame))
	}
	return blocks
}
