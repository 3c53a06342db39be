package batch

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/snappy"
)

// Go's libraries read more forms of snappy and LZ4 than Kafka's Java client, whose consumers
// would stop for ever at a batch in one of the others.

// inflatePortableSnappy refuses S2's extensions.
func inflatePortableSnappy(dst, src []byte, limit int) (int, error) {
	if isXerial(src) && int32(be.Uint32(src[len(xerialMagic):])) < 1 {
		return 0, errors.New("the version of the framing is below 1")
	}
	return inflateSnappyWith(snappy.DecodeStrict, dst, src, limit)
}

func inflatePortableLZ4(dst, src []byte, limit int) (int, error) {
	if err := checkLZ4Frame(src); err != nil {
		return 0, err
	}
	return inflateLZ4(dst, src, limit)
}

// checkLZ4Frame returns nil if src is laid out as one standard frame of independent blocks.
func checkLZ4Frame(src []byte) error {
	const (
		magic       = "\x04\x22\x4d\x18"
		headerBytes = len(magic) + 3 // the flags, the largest block's size and a checksum
		rawBlock    = 1 << 31        // in a block's size

		hasDictionary    = 0x01
		hasChecksum      = 0x04
		hasContentSize   = 0x08
		hasBlockChecksum = 0x10
		isIndependent    = 0x20
	)
	if len(src) < headerBytes || string(src[:len(magic)]) != magic {
		return errors.New("it does not start with a standard frame")
	}
	flags := src[len(magic)]
	if flags&(isIndependent|hasDictionary) != isIndependent {
		return errors.New("its blocks are linked or need a dictionary, and Kafka's must be independent")
	}
	optional := func(flag byte, size int64) int64 {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	at, end := int64(headerBytes)+optional(hasContentSize, 8), int64(len(src))-optional(hasChecksum, 4)
	for at+4 <= end {
		size := binary.LittleEndian.Uint32(src[at:]) &^ rawBlock
		at += 4
		switch {
		case size > 0:
			at += int64(size) + optional(hasBlockChecksum, 4)
		case at < end:
			return errors.New("there is more after the first frame")
		default:
			return nil
		}
	}
	return io.ErrUnexpectedEOF
}
