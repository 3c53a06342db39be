// Package sidefile encodes the small files kept beside the segments: Furrow's
// seals and partition state, and Kafka's checkpoints.
package sidefile

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/furrow/furrow/log/logerr"
)

// An envelope is a 4-byte tag, a version, the body's length, the body, and a
// CRC-32C of all that. A body may grow at its end without a new version: the
// fields that an older one lacks read as zero.
const (
	version           = 1
	envelopeHeaderLen = 8
	checksumLen       = 4
	maxEnvelopeLen    = 512
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

type body interface{ Seal | slot }

func wrap[B body](tag string, b B) []byte {
	data := be.AppendUint16(be.AppendUint16([]byte(tag), version), uint16(binary.Size(b)))
	data, _ = binary.Append(data, be, b) // fails only for types without a fixed size
	return be.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

// unwrap reports false for garbled data, and ErrFormat for a newer version.
func unwrap[B body](tag string, data []byte) (b B, ok bool, err error) {
	if len(data) < envelopeHeaderLen || string(data[:len(tag)]) != tag {
		return b, false, nil
	}
	end := envelopeHeaderLen + int(be.Uint16(data[6:]))
	if len(data) < end+checksumLen || crc32.Checksum(data[:end], castagnoli) != be.Uint32(data[end:]) {
		return b, false, nil
	}
	if found := be.Uint16(data[4:]); found > version {
		return b, false, fmt.Errorf("%w: version %d is from a newer Furrow", logerr.ErrFormat, found)
	}
	whole := make([]byte, binary.Size(b))
	copy(whole, data[envelopeHeaderLen:end])
	_, err = binary.Decode(whole, be, &b)
	return b, err == nil, err
}
