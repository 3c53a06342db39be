package vfs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/furrow/furrow/log/logerr"
)

// TrustedBytes is how much of a file is given memory before anything is known of it.
const TrustedBytes = 16 << 20

// ErrWrongKind is a large file that cannot be what its name says. It matches ErrCorrupt.
var ErrWrongKind error = &MalformedError{"the file is garbled, or of another kind"}

// ReadWhole returns all of a file, however large. So that a file of the wrong kind
// cannot exhaust memory, one over [TrustedBytes] must first pass plausible, which
// reads it in pieces. Otherwise the error is [ErrWrongKind].
func ReadWhole(fsys FS, name string, plausible func(*io.SectionReader) (bool, error)) ([]byte, error) {
	f, err := fsys.Open(name, Read)
	if err != nil {
		return nil, err
	}
	defer CloseQuietly(f)
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	if size > TrustedBytes {
		ok, err := plausible(io.NewSectionReader(f, 0, size))
		if err != nil {
			return nil, err
		}
		if !ok {
			return nil, fmt.Errorf("%s: %w", name, ErrWrongKind)
		}
	}
	if size > math.MaxInt {
		return nil, fmt.Errorf("%s: %w: %d bytes are more than this machine can address", name, logerr.ErrTooLarge, size)
	}
	return readStart(f, size)
}

// ReadText is [ReadWhole] for a file of text, which has no zero byte.
func ReadText(fsys FS, name string) ([]byte, error) { return ReadWhole(fsys, name, isText) }

func isText(r *io.SectionReader) (bool, error) {
	piece := make([]byte, 64<<10)
	for {
		n, err := r.Read(piece)
		switch {
		case bytes.IndexByte(piece[:n], 0) >= 0:
			return false, nil
		case errors.Is(err, io.EOF):
			return true, nil
		case err != nil:
			return false, err
		}
	}
}

// IgnoreWrongKind is for callers to whom a garbled file is as good as an empty one.
func IgnoreWrongKind(err error) error {
	if errors.Is(err, ErrWrongKind) {
		return nil
	}
	return err
}

// readStart returns the first n bytes of f, or as many as it has.
func readStart(f File, n int64) ([]byte, error) {
	data := make([]byte, n)
	read, err := f.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:read], err
}
