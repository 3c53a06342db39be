package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// errDamagedInput is damage that a decompressor may notice long after it has handed over the bytes.
var errDamagedInput = errors.New("is damaged")

// compressionOf returns the compression that a FILE's name stands for, or "".
func compressionOf(name string) string {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".gz":
		return "gzip"
	case ".zst":
		return "zstd"
	}
	return ""
}

// decompressor reads a compressed file, and explains what is wrong with it.
type decompressor struct {
	compression string
	file        *trackedFile
	decoder     io.ReadCloser
	decoded     int64
}

// decompress returns the contents of the named file. It takes over the closing of file.
func decompress(name string, file io.ReadCloser) (io.ReadCloser, error) {
	d := &decompressor{compression: compressionOf(name), file: &trackedFile{ReadCloser: file}}
	switch d.compression {
	case "gzip":
		decoder, err := gzip.NewReader(d.file)
		if err != nil {
			return nil, errors.Join(d.explain(err), file.Close())
		}
		d.decoder = decoder
	case "zstd":
		decoder, err := zstd.NewReader(d.file, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
		d.decoder = decoder.IOReadCloser()
	default:
		return file, nil
	}
	return d, nil
}

func (d *decompressor) Read(p []byte) (int, error) {
	n, err := d.decoder.Read(p)
	d.decoded += int64(n)
	return n, d.explain(err)
}

func (d *decompressor) Close() error {
	_ = d.decoder.Close() // a fault that it has met ahead is for Read to report, after what precedes it
	return d.file.Close()
}

func (d *decompressor) explain(err error) error {
	foreign := errors.Is(err, gzip.ErrHeader) || errors.Is(err, zstd.ErrMagicMismatch)
	switch {
	case err == nil:
		return nil
	case d.file.err != nil:
		return d.file.err
	case d.file.read == 0:
		return fmt.Errorf("the file is empty, which no %s file is", d.compression)
	case errors.Is(err, io.EOF):
		return io.EOF
	case foreign && d.decoded == 0:
		return fmt.Errorf("its name says %s, but it is not; rename it, or give it on standard input", d.compression)
	case foreign:
		return fmt.Errorf("something else follows the %s data", d.compression)
	case errors.Is(err, io.ErrUnexpectedEOF) && d.decoded == 0:
		return fmt.Errorf("the file is cut short, or is not %s as its name says", d.compression)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the %s file is cut short", d.compression)
	}
	return fmt.Errorf("the %s file %w: %w", d.compression, errDamagedInput, err)
}

// trackedFile tells a failure to read a file from a fault in what it holds.
type trackedFile struct {
	io.ReadCloser
	read int64
	err  error // other than io.EOF
}

func (f *trackedFile) Read(p []byte) (int, error) {
	n, err := f.ReadCloser.Read(p)
	f.read += int64(n)
	if !errors.Is(err, io.EOF) {
		f.err = err
	}
	return n, err
}
