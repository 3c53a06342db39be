package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
)

const (
	// What arrives during one sync waits in these chunks and shares the next.
	chunkBytes  = 64 << 10
	chunksAhead = 64
)

// input is one source of lines: a FILE argument or standard input.
type input struct {
	name  string
	from  Streams   // whose file it is
	stdin io.Reader // nil for a named file
	size  int64     // negative for anything but a regular file
}

// findInputs checks every FILE argument, so that a slip in the last one shows
// before anything is created or stored. No FILE, or "-", is standard input.
func findInputs(paths []string, streams Streams) ([]input, error) {
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	inputs := make([]input, len(paths))
	for i, path := range paths {
		in := input{name: path, from: streams, size: -1}
		if path == "-" {
			in.name, in.stdin = "standard input", streams.In
		}
		if err := in.examine(); err != nil {
			if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
				err = pathErr.Err
			}
			return nil, fmt.Errorf("cannot read %s: %w\nnothing was stored", in.name, err)
		}
		inputs[i] = in
	}
	return inputs, nil
}

func (in *input) examine() error {
	var info fs.FileInfo
	var err error
	switch stdin := in.stdin.(type) {
	case nil:
		info, err = in.from.stat(in.name)
	case interface{ Stat() (fs.FileInfo, error) }:
		info, err = stdin.Stat()
	default:
		return nil
	}
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return errors.New("it is a directory")
	case !info.Mode().IsRegular():
		return nil // a trial open would disturb a named pipe's writer
	}
	in.size = info.Size()
	f, err := in.open()
	if err != nil {
		return err
	}
	if compressionOf(in.name) != "" { // a misnamed file shows at its first byte
		_, err = io.Copy(io.Discard, io.LimitReader(f, 1))
	}
	return errors.Join(err, f.Close())
}

func (in *input) open() (io.ReadCloser, error) {
	if in.stdin != nil {
		return io.NopCloser(in.stdin), nil
	}
	file, err := in.from.open(in.name)
	if err != nil {
		return nil, err
	}
	return decompress(in.name, file)
}

// totalSize returns the bytes in all inputs, or 0 if that is unknown.
func totalSize(inputs []input) int64 {
	var total int64
	for _, in := range inputs {
		if in.size < 0 || compressionOf(in.name) != "" {
			return 0
		}
		total += in.size
	}
	return total
}

// feed reads an input ahead in a goroutine. That lets it see that a read would
// wait before it does, and give up a wait when its context ends.
type feed struct {
	ctx       context.Context
	onIdle    func() error // called before each wait for a live source
	bytesRead *atomic.Int64

	chunks chan []byte
	end    error // why chunks was closed; set before that
	rest   []byte
}

// startFeed starts to read in. The goroutine ends with the input, or at the
// first read to return after ctx has ended.
func startFeed(ctx context.Context, in input, bytesRead *atomic.Int64, onIdle func() error) *feed {
	f := &feed{ctx: ctx, bytesRead: bytesRead, chunks: make(chan []byte, chunksAhead)}
	if in.size < 0 { // the rest of a regular file is always on its way
		f.onIdle = onIdle
	}
	go func() {
		f.end = f.readAhead(in)
		close(f.chunks)
	}()
	return f
}

func (f *feed) readAhead(in input) (err error) {
	defer func() { // this may be the process of a program that has the store open
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	src, err := in.open()
	if err != nil {
		return err
	}
	defer func() { _ = src.Close() }() // only read, so a failed close loses nothing
	buf := make([]byte, chunkBytes)
	for f.ctx.Err() == nil {
		n, err := src.Read(buf)
		if n > 0 {
			select {
			case f.chunks <- bytes.Clone(buf[:n]):
			case <-f.ctx.Done():
				return errInterrupted
			}
		}
		if err != nil {
			return err
		}
	}
	return errInterrupted
}

// Read returns errInterrupted once the context has ended and all that was read
// ahead has been handed over.
func (f *feed) Read(p []byte) (int, error) {
	if len(f.rest) == 0 {
		var err error
		f.rest, err = f.nextChunk()
		if err != nil {
			return 0, err
		}
	}
	n := copy(p, f.rest)
	f.rest = f.rest[n:]
	f.bytesRead.Add(int64(n))
	return n, nil
}

func (f *feed) nextChunk() ([]byte, error) {
	if f.onIdle != nil && len(f.chunks) == 0 {
		if err := f.onIdle(); err != nil {
			return nil, err
		}
	}
	var chunk []byte
	select {
	case chunk = <-f.chunks:
	case <-f.ctx.Done():
		if len(f.chunks) == 0 {
			return nil, errInterrupted
		}
		chunk = <-f.chunks
	}
	switch {
	case chunk != nil:
		return chunk, nil
	case f.ctx.Err() != nil:
		// Ctrl-C also kills the writer of a pipe, so this end may fall within a line.
		return nil, errInterrupted
	}
	return nil, f.end
}
