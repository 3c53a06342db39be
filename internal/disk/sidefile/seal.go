package sidefile

import (
	"fmt"
	"math"

	"github.com/furrow/furrow/index"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/segment/batch"
)

// SealSuffix ends the name of a segment's seal.
const SealSuffix = ".seal"

// KeysSuffix ends the names of the key index's files.
const KeysSuffix = ".keys"

const sealTag = "FSEL"

// Seal sums up the first Size bytes of a segment, which are on disk, and
// vouches for the index entries that cover them. The seal of a rolled segment
// covers all of it.
//
// A seal is derived data and is never synced. One that is lost or out of date
// costs a scan of the bytes that it does not cover.
type Seal struct {
	Base    int64
	Next    int64 // the offset at which the log goes on after Size
	Size    int64
	Arrival int64 // of the last append, in Unix milliseconds

	Builder        index.Builder
	Offsets, Times Entries

	// Damaged means that part of the segment could not be read when it was
	// indexed, so the time index may lack records that were once there.
	Damaged bool

	// Compacted means that offsets could be absent when it was indexed.
	Compacted bool
}

// Entries identifies the start of an index file.
type Entries struct {
	Count uint32
	CRC   uint32
}

// Marshal returns the seal as it is stored.
func (s Seal) Marshal() []byte { return wrap(sealTag, s) }

// ParseSeal reports false for a seal that is garbled.
func ParseSeal(data []byte) (Seal, bool, error) {
	s, ok, err := unwrap[Seal](sealTag, data)
	ok = ok && s.Base >= 0 && s.Next >= s.Base && s.Size >= 0 && s.Size <= math.MaxInt32 &&
		int64(max(s.Offsets.Count, s.Times.Count)) <= s.Size/batch.HeaderSize
	return s, ok, err
}

// ReadSeal reports false for a seal that is missing, garbled or another
// segment's.
func ReadSeal(fsys vfs.FS, path string, base int64) (Seal, bool, error) {
	data, err := vfs.ReadFile(fsys, path, maxEnvelopeLen)
	if err != nil {
		return Seal{}, false, vfs.IgnoreMissing(err)
	}
	s, ok, err := ParseSeal(data)
	if err != nil {
		return Seal{}, false, fmt.Errorf("%s: %w", path, err)
	}
	return s, ok && s.Base == base, nil
}
