package wire

import (
	"encoding/binary"
	"hash/crc32"
)

// The positions in a batch's header of what a broker changes.
const atLeaderEpoch, atCRC, atAttributes, atMaxTimestamp = 12, 17, 21, 35

// SetLeaderEpoch changes a batch's leader epoch, which the checksum does not cover.
func SetLeaderEpoch(batch []byte, epoch int32) {
	binary.BigEndian.PutUint32(batch[atLeaderEpoch:], uint32(epoch))
}

// SetMaxTimestamp changes the largest time that a batch's header states, and renews the checksum.
func SetMaxTimestamp(batch []byte, millis int64) {
	binary.BigEndian.PutUint64(batch[atMaxTimestamp:], uint64(millis))
	binary.BigEndian.PutUint32(batch[atCRC:], crc32.Checksum(batch[atAttributes:], crc32.MakeTable(crc32.Castagnoli)))
}
