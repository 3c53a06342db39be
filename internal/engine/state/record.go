package state

import (
	"encoding/binary"
	"fmt"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// A record's key starts with its kind, and its value is signed varints, of which
// the first is a version.
const (
	progressKind = 'g'
	changeKind   = 'c'
	decisionKind = 'd'
	labelKind    = 'l'
	noteKind     = 'n'
	pauseKind    = 'p'
	version      = 1
)

var be = binary.BigEndian

// place is one group's entry for one partition.
type place struct {
	group string
	sidefile.Identity
}

func (at place) key() []byte {
	return append(be.AppendUint32(append([]byte{progressKind}, at.Topic[:]...), uint32(at.Partition)), at.group...)
}

// parsePlace returns the place that a key names, if it is that of a progress, labelled or not, a change or a note.
func parsePlace(key []byte) (at place, ok bool) {
	const groupAt = 1 + 16 + 4
	if len(key) <= groupAt || key[0] != progressKind && key[0] != labelKind && key[0] != changeKind && key[0] != noteKind {
		return place{}, false
	}
	return place{string(key[groupAt:]), sidefile.Identity{Topic: [16]byte(key[1:]), Partition: int32(be.Uint32(key[17:]))}}, true
}

// changeRecord adds to what is stored.
func changeRecord(at place, change Progress) batch.Record {
	rec := progressRecord(at, change)
	rec.Key[0] = changeKind
	return rec
}

// progressRecord replaces what is stored.
func progressRecord(at place, p Progress) batch.Record {
	return batch.Record{Key: at.key(), Value: pack(progressNumbers(p))}
}

// progressNumbers has each offset as its distance from the one before.
func progressNumbers(p Progress) []int64 {
	numbers, last := []int64{p.Offset, int64(len(p.Finished))}, p.Offset
	for _, r := range p.Finished {
		numbers, last = append(numbers, r.First-last, r.Next-r.First), r.Next
	}
	for _, r := range p.Retries {
		numbers = append(numbers, r.Offset-p.Offset, r.Attempts, r.Due)
	}
	return numbers
}

func noteRecord(at place, note []byte) batch.Record {
	rec := batch.Record{Key: at.key(), Value: pack(appendBytes(nil, note))}
	rec.Key[0] = noteKind
	return rec
}

// appendBytes appends a number for each byte.
func appendBytes(numbers []int64, data []byte) []int64 {
	for _, b := range data {
		numbers = append(numbers, int64(b))
	}
	return numbers
}

func parseBytes(numbers []int64) (data []byte, err error) {
	for _, n := range numbers {
		if n != int64(byte(n)) {
			return nil, errMalformed
		}
		data = append(data, byte(n))
	}
	return data, nil
}

// pauseRecord has a value, with no numbers, only if the group is paused.
func pauseRecord(group string, paused bool) batch.Record {
	rec := batch.Record{Key: append([]byte{pauseKind}, group...)}
	if paused {
		rec.Value = pack(nil)
	}
	return rec
}

func decisionKey(first int64) []byte { return be.AppendUint64([]byte{decisionKind}, uint64(first)) }

// decisionRecord commits transactions, which are stored as distances from the first.
func decisionRecord(ids []int64) batch.Record {
	distances := make([]int64, len(ids))
	for i, id := range ids {
		distances[i] = id - ids[0]
	}
	return batch.Record{Key: decisionKey(ids[0]), Value: pack(distances)}
}

func pack(numbers []int64) []byte {
	value := binary.AppendVarint(nil, version)
	for _, n := range numbers {
		value = binary.AppendVarint(value, n)
	}
	return value
}

var errMalformed = fmt.Errorf("%w: the record is malformed", logerr.ErrCorrupt)

func unpack(value []byte) ([]int64, error) {
	var numbers []int64
	for len(value) > 0 {
		n, size := binary.Varint(value)
		if size <= 0 || len(numbers) == 0 && n < version {
			return nil, errMalformed
		}
		if len(numbers) == 0 && n > version {
			return nil, fmt.Errorf("%w: version %d is from a newer Furrow", logerr.ErrFormat, n)
		}
		numbers, value = append(numbers, n), value[size:]
	}
	if len(numbers) == 0 {
		return nil, errMalformed
	}
	return numbers[1:], nil
}

func parseProgress(numbers []int64) (Progress, error) {
	if len(numbers) < 2 || numbers[0] < 0 || numbers[1] < 0 || numbers[1] > int64(len(numbers)-2)/2 {
		return Progress{}, errMalformed
	}
	p, ranges, retries := Progress{Offset: numbers[0]}, numbers[2:2+2*numbers[1]], numbers[2+2*numbers[1]:]
	for last := p.Offset; len(ranges) > 0; ranges = ranges[2:] {
		r := Range{last + ranges[0], last + ranges[0] + ranges[1]}
		if r.First <= last || r.Next <= r.First {
			return Progress{}, errMalformed
		}
		p.Finished, last = append(p.Finished, r), r.Next
	}
	for ; len(retries) >= 3 && p.Offset+retries[0] >= p.Offset; retries = retries[3:] {
		p.Retries = append(p.Retries, Retry{p.Offset + retries[0], retries[1], retries[2]})
	}
	if len(retries) > 0 {
		return Progress{}, errMalformed
	}
	return p, nil
}
