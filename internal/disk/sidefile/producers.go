package sidefile

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// ProducersName is the name of the file of a partition's idempotent producers.
const ProducersName = "furrow.producers"

const producersTag = "FPRO"

// Kafka's snapshot has a version, a checksum of all that follows, a count and the entries.
const snapshotChecksumAt, snapshotCountAt, snapshotEntriesAt = 2, 6, 10

// Producers is what a partition knows of its idempotent producers from the
// batches below Next.
type Producers struct {
	Identity
	Next int64
	All  []Producer
}

// Producer is where one producer's sequence stands.
type Producer struct {
	ID             int64
	Sequence       int64 // that of its next append
	LastAppendTime int64 // when the last one came, in Unix milliseconds

	// SequenceUncertain says that a truncation has removed more appends than are
	// remembered, so the producer may go on from any sequence up to Sequence. For one
	// of Kafka's clients it says that any were removed, and allows any sequence.
	SequenceUncertain bool

	Recent [5]Sequenced // newest first; those not in use have no Count
}

// Sequenced is an idempotent append.
type Sequenced struct {
	Sequence, Offset int64
	Count            int32
}

type producersHeader struct {
	Tag     [4]byte
	Version uint16
	Identity
	Next int64
}

// Marshal returns the producers as they are stored.
func (p Producers) Marshal() []byte {
	// These fail only for types without a fixed size.
	data, _ := binary.Append(nil, be, producersHeader{[4]byte([]byte(producersTag)), version, p.Identity, p.Next})
	data, _ = binary.Append(data, be, p.All)
	return be.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

// ReadProducers returns the bytes for [ParseProducers], or none of a large file
// that is garbled.
func ReadProducers(fsys vfs.FS, path string) ([]byte, error) {
	data, err := vfs.ReadWhole(fsys, path, func(r *io.SectionReader) (bool, error) {
		end := r.Size() - checksumLen
		return checksumHolds(r, 0, end, end)
	})
	return data, vfs.IgnoreWrongKind(err)
}

// ReadSnapshot is the same for [ParseSnapshot].
func ReadSnapshot(fsys vfs.FS, path string) ([]byte, error) {
	data, err := vfs.ReadWhole(fsys, path, func(r *io.SectionReader) (bool, error) {
		return checksumHolds(r, snapshotCountAt, r.Size(), snapshotChecksumAt)
	})
	return data, vfs.IgnoreWrongKind(err)
}

// checksumHolds reports whether the bytes from start to end have the checksum that
// is stored at sumAt.
func checksumHolds(r io.ReaderAt, start, end, sumAt int64) (bool, error) {
	var stored uint32
	if err := binary.Read(io.NewSectionReader(r, sumAt, checksumLen), be, &stored); err != nil {
		return false, err
	}
	sum := crc32.New(castagnoli)
	_, err := io.Copy(sum, io.NewSectionReader(r, start, end-start))
	return sum.Sum32() == stored, err
}

// ParseProducers reports false for a file that is garbled.
func ParseProducers(data []byte) (Producers, bool, error) {
	var header producersHeader
	end := len(data) - checksumLen
	if end < binary.Size(header) || crc32.Checksum(data[:end], castagnoli) != be.Uint32(data[end:]) {
		return Producers{}, false, nil
	}
	n, _ := binary.Decode(data, be, &header) // it is long enough
	if string(header.Tag[:]) != producersTag {
		return Producers{}, false, nil
	}
	if header.Version > version {
		return Producers{}, false, fmt.Errorf("%w: version %d is from a newer Furrow", logerr.ErrFormat, header.Version)
	}
	all := make([]Producer, (end-n)/binary.Size(Producer{}))
	used, err := binary.Decode(data[n:end], be, all)
	return Producers{header.Identity, header.Next, all}, err == nil && n+used == end && header.Next >= 0, nil
}

// SnapshotEntry is a producer in Kafka's snapshot.
type SnapshotEntry struct {
	ID           int64
	Epoch        int16
	LastSequence int32
	LastOffset   int64
	OffsetDelta  int32
	Time         int64
	_            int32
	Open         int64
}

// ParseSnapshotEntries is [ParseSnapshot] for the entries as they are stored.
func ParseSnapshotEntries(data []byte) ([]SnapshotEntry, bool) {
	if len(data) < snapshotEntriesAt || be.Uint16(data) != 1 ||
		be.Uint32(data[snapshotChecksumAt:]) != crc32.Checksum(data[snapshotCountAt:], castagnoli) {
		return nil, false
	}
	count, body := be.Uint32(data[snapshotCountAt:]), data[snapshotEntriesAt:]
	if int64(count)*int64(binary.Size(SnapshotEntry{})) != int64(len(body)) {
		return nil, false
	}
	entries := make([]SnapshotEntry, count)
	_, _ = binary.Decode(body, be, entries) // the length is right
	return entries, true
}

// ParseSnapshot reads Kafka's .snapshot of its producers, and returns them with
// the first offset of their oldest open transaction. It reports false for a file
// that is garbled, or of an unknown version.
func ParseSnapshot(data []byte) (all []Producer, firstOpenTxn MinOffset, ok bool) {
	entries, ok := ParseSnapshotEntries(data)
	for _, e := range entries {
		if e.Open >= 0 {
			firstOpenTxn.Note(e.Open)
		}
		if e.LastSequence >= 0 && e.OffsetDelta >= 0 {
			last := Sequenced{int64(e.LastSequence) - int64(e.OffsetDelta), e.LastOffset - int64(e.OffsetDelta), e.OffsetDelta + 1}
			all = append(all, Producer{ID: e.ID, Sequence: int64(e.LastSequence) + 1, LastAppendTime: e.Time, Recent: [5]Sequenced{last}})
		}
	}
	return all, firstOpenTxn, ok
}

// ParseOpenTransactions is ParseSnapshot for the first offset of each producer's open
// transaction.
func ParseOpenTransactions(data []byte) (open map[int64]int64, ok bool) {
	entries, ok := ParseSnapshotEntries(data)
	open = map[int64]int64{}
	for _, e := range entries {
		if e.Open >= 0 {
			open[e.ID] = e.Open
		}
	}
	return open, ok
}
