package sidefile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"github.com/furrow/furrow/internal/disk/vfs"
)

// TxnIndexSuffix ends the name of Kafka's list of a segment's abort markers.
const TxnIndexSuffix = ".txnindex"

// Abort is an entry of that list.
type Abort struct {
	_             int16 // the version
	Producer      int64
	First, Marker int64
	Stable        int64 // the last stable offset once the marker was written
}

const abortSize = 34

// ReadAborts returns none for a file that is missing. The list has no checksum, so
// beyond [vfs.TrustedBytes] it ends where its markers stop rising.
func ReadAborts(fsys vfs.FS, path string) (aborts []Abort, err error) {
	err = vfs.With(fsys, path, vfs.Read, func(f vfs.File) error {
		size, err := f.Size()
		if err != nil {
			return err
		}
		r := bufio.NewReader(io.NewSectionReader(f, 0, size))
		for {
			var next Abort
			err := binary.Read(r, be, &next)
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return nil
			}
			if err != nil {
				return err
			}
			if n := len(aborts); n > vfs.TrustedBytes/abortSize && next.Marker <= aborts[n-1].Marker {
				return nil
			}
			aborts = append(aborts, next)
		}
	})
	return aborts, vfs.IgnoreMissing(err)
}

// AddAborts makes aborts the end of a list. They take the place of entries for
// the same offsets or later ones, which a crash has left.
func AddAborts(fsys vfs.FS, path string, aborts ...Abort) error {
	if len(aborts) == 0 {
		return nil
	}
	return vfs.With(fsys, path, vfs.Create, func(f vfs.File) error {
		end, err := f.Size()
		if err != nil {
			return err
		}
		for end -= end % abortSize; end > 0; end -= abortSize {
			var last Abort
			if err := binary.Read(io.NewSectionReader(f, end-abortSize, abortSize), be, &last); err != nil {
				return err
			}
			if last.First < last.Marker && last.Marker < aborts[0].Marker {
				break
			}
		}
		data, err := binary.Append(nil, be, aborts)
		return errors.Join(err, vfs.WriteTail(f, data, end))
	})
}

// MarshalAborts returns a whole list of aborts.
func MarshalAborts(aborts []Abort) []byte {
	data, _ := binary.Append(nil, be, aborts) // fails only for types without a fixed size
	return data
}
