package backup

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/capture"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/zerocopy"
)

// update keeps the file at path if it is the beginning of f, and stages f otherwise.
// Was is what the last run made of it.
func (r *run) update(path string, f capture.File, was file, mayGrow bool) (file, error) {
	if err := r.ctx.Err(); err != nil {
		return file{}, err
	}
	info, err := r.fsys.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (info.Size > f.Size || info.Size < f.Size && !mayGrow) {
		return r.stage(path, f)
	} else if err != nil {
		return file{}, err
	}
	// If either side may have changed, only the bytes can tell.
	known := was.Copy == info.Stamp() && (f.Tag != "" && f.Tag == was.Tag || f.Stamp != "" && f.Stamp == was.Source)
	if !known {
		if same, err := r.begins(f, path, info.Size); err != nil {
			return file{}, err
		} else if !same {
			return r.stage(path, f)
		}
	}
	r.count(f, &r.Kept, info.Size)
	if known && info.Size == f.Size {
		return file{Size: f.Size, Tag: f.Tag, Source: f.Stamp, Copy: was.Copy}, nil
	}
	// Even with nothing to add: a writer of the copy may have left it unsynced.
	return r.fill(path, vfs.Write, f, info.Size)
}

// begins reports whether f begins with the size bytes of the file at path.
func (r *run) begins(f capture.File, path string, size int64) (same bool, err error) {
	const piece = 256 << 10
	if r.buffer == nil {
		r.buffer = make([]byte, 2*piece)
	}
	err = vfs.With(r.fsys, path, vfs.Read, func(old vfs.File) error {
		for at := int64(0); at < size; at += piece {
			n := min(size-at, piece)
			ours, theirs := r.buffer[:n], r.buffer[piece:piece+n]
			err := errors.Join(r.ctx.Err(), readFull(old, ours, at), readFull(f.From, theirs, at))
			if err != nil || !bytes.Equal(ours, theirs) {
				return err
			}
		}
		same = true
		return nil
	})
	return same, err
}

func readFull(from io.ReaderAt, p []byte, at int64) error {
	n, err := from.ReadAt(p, at)
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	default:
		return err
	}
}

// stage writes f beside the file at path, whose place it takes after the switch.
func (r *run) stage(path string, f capture.File) (file, error) {
	if err := vfs.IgnoreMissing(r.fsys.Remove(path + stagedSuffix)); err != nil {
		return file{}, err
	}
	made, err := r.fill(path+stagedSuffix, vfs.CreateNew, f, 0)
	made.Staged = true
	return made, err
}

// fill copies f from a position on, and makes the whole file durable.
func (r *run) fill(path string, mode vfs.Mode, f capture.File, from int64) (made file, err error) {
	const piece = 8 << 20 // between two looks at the context
	err = vfs.With(r.fsys, path, mode, func(to vfs.File) error {
		err := vfs.Stream(to, from, func(w io.Writer) error {
			for at := from; at < f.Size && r.ctx.Err() == nil; at += piece {
				n, err := zerocopy.Copy(w, f.From, at, min(f.Size-at, piece))
				if err != nil {
					return err
				}
				r.count(f, &r.Copied, n)
			}
			return r.ctx.Err()
		})
		if err != nil {
			return err
		}
		if err := to.Sync(); err != nil {
			return err
		}
		info, err := to.Info()
		made = file{Size: f.Size, Tag: f.Tag, Source: f.Stamp, Copy: info.Stamp()}
		return err
	})
	return made, err
}

// count adds some of f's bytes to a part of the tally.
func (r *run) count(f capture.File, part *int64, n int64) {
	if n > 0 && strings.HasSuffix(f.Name, segment.Log) {
		*part += n
		r.progress(r.Copied+r.Kept, max(r.Copied+r.Kept, r.total))
	}
}
