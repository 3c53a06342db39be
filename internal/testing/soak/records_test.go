package soak

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/consumer"
)

// recordID is unique over the whole test. It has the life in its upper half.
type recordID uint64

// deadLetterBit makes the ID of a record that of its dead letter.
const deadLetterBit recordID = 1 << 63

func (id recordID) life() uint64 { return uint64(id&^deadLetterBit) >> 32 }

func (id recordID) String() string {
	name := fmt.Sprintf("%d.%d", id.life(), uint32(id))
	if id&deadLetterBit != 0 {
		return "the dead letter of " + name
	}
	return name
}

// role says what the exactly-once handler does with a record.
type role byte

const (
	ordinary role = iota // it commits an effect
	flaky                // it does so at the second attempt
	poison               // it fails every attempt
	inert                // it does nothing, as for an effect
)

// tombstone is the size of a nil value.
const tombstone = -1

// item describes a record that is to be written.
type item struct {
	ID   recordID
	Part part
	Key  string
	Size int
	Role role

	Secret bool      // whether the key is to be erased
	Cause  recordID  // of an effect
	Due    time.Time // of a timer

	Idempotent bool
	Sequence   int64

	Conditional bool
	Latest      int64 // the offset of the key's record before this one
}

// valueOf returns bytes that compress to about half.
func valueOf(id recordID, size int) []byte {
	if size == tombstone {
		return nil
	}
	source := rand.NewPCG(uint64(id), 0)
	value := make([]byte, 0, size+16)
	for len(value) < size {
		value = binary.BigEndian.AppendUint64(value, source.Uint64())
		value = append(value, "--------"...)
	}
	return value[:size]
}

func (it item) record() log.Record {
	label := append(binary.BigEndian.AppendUint64(nil, uint64(it.ID)), byte(it.Role))
	return log.Record{Key: []byte(it.Key), Value: valueOf(it.ID, it.Size), Headers: []log.Header{{Key: "soak", Value: label}}}
}

func recordsOf(items []item) (recs []log.Record) {
	for _, it := range items {
		recs = append(recs, it.record())
	}
	return recs
}

// sighting describes a record that was read.
type sighting struct {
	ID     recordID
	Part   part
	Offset int64
	Key    string
	Size   int
	Role   role
	Time   time.Time // the record's, or that of the reading if that is earlier
}

// identify fails unless rec is intact.
func identify(p part, rec log.Record) sighting {
	if len(rec.Headers) == 0 || len(rec.Headers[0].Value) != 9 {
		failf("%v has a record without a label: %+v", p, rec)
	}
	label := rec.Headers[0].Value
	s := sighting{
		ID: recordID(binary.BigEndian.Uint64(label)), Role: role(label[8]),
		Part: p, Offset: rec.Offset, Key: string(rec.Key), Size: len(rec.Value), Time: rec.Time,
	}
	if rec.Value == nil {
		s.Size = tombstone
	}
	if !bytes.Equal(rec.Value, valueOf(s.ID, s.Size)) {
		failf("a record's value has changed: %+v", s)
	}
	if slices.ContainsFunc(rec.Headers, func(h log.Header) bool { return h.Key == consumer.HeaderError }) {
		s.ID |= deadLetterBit
	}
	if now := time.Now(); now.Before(s.Time) {
		s.Time = now
	}
	return s
}
