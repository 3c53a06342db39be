package batch

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/furrow/furrow/log/logerr"
)

// sink is an io.Writer that appends to a slice.
type sink struct{ bytes []byte }

func (s *sink) Write(p []byte) (int, error) {
	s.bytes = append(s.bytes, p...)
	return len(p), nil
}

// streamWriter is a compressor that can be pooled.
type streamWriter struct {
	out sink
	w   interface {
		io.WriteCloser
		Reset(io.Writer)
	}
}

func compressStream(from *pool[streamWriter], dst, src []byte) ([]byte, error) {
	s := from.get()
	defer from.put(s)
	s.out.bytes = dst
	s.w.Reset(&s.out)
	_, err := s.w.Write(src)
	err = errors.Join(err, s.w.Close())
	dst, s.out.bytes = s.out.bytes, nil
	return dst, err
}

// streamReader is a decompressor that can be pooled.
type streamReader struct {
	in    bytes.Reader
	r     io.Reader
	reset func(io.Reader) error
	spill [16 << 10]byte // takes what does not fit the destination, to count it
}

func inflateStream(from *pool[streamReader], dst, src []byte, limit int) (int, error) {
	s := from.get()
	defer from.put(s)
	defer s.in.Reset(nil)
	s.in.Reset(src)
	size, err := 0, s.reset(&s.in)
	if errors.Is(err, io.EOF) {
		return 0, io.ErrUnexpectedEOF
	}
	for err == nil && size <= limit {
		room := s.spill[:]
		if size < len(dst) {
			room = dst[size:]
		}
		var n int
		n, err = s.r.Read(room)
		size += n
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return size, err
}

var (
	gzipWriters = pool[streamWriter]{build: func() *streamWriter { return &streamWriter{w: gzip.NewWriter(nil)} }}
	gzipReaders = pool[streamReader]{build: func() *streamReader {
		r := new(gzip.Reader)
		return &streamReader{r: r, reset: r.Reset}
	}}
)

func compressGzip(dst, src []byte) ([]byte, error) { return compressStream(&gzipWriters, dst, src) }

func inflateGzip(dst, src []byte, limit int) (int, error) {
	return inflateStream(&gzipReaders, dst, src, limit)
}

var (
	// Kafka refuses linked blocks, and writes 64 KiB ones without checksums.
	lz4Writers = pool[streamWriter]{build: func() *streamWriter {
		w := lz4.NewWriter(nil)
		mustConfigure(w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)))
		return &streamWriter{w: w}
	}}
	lz4Readers = pool[streamReader]{build: func() *streamReader {
		r := lz4.NewReader(nil)
		return &streamReader{r: r, reset: func(in io.Reader) error { r.Reset(in); return nil }}
	}}
)

func compressLZ4(dst, src []byte) ([]byte, error) { return compressStream(&lz4Writers, dst, src) }

func inflateLZ4(dst, src []byte, limit int) (int, error) {
	return inflateStream(&lz4Readers, dst, src, limit)
}

const (
	zstdMaxWindow = 128 << 20 // what the reference decoder, and so Kafka, accepts
	zstdMaxBlock  = 128 << 10 // decompressed
)

// With a concurrency of one, neither side starts a goroutine.
var (
	zstdWriters = pool[zstd.Encoder]{hasChannels: true, build: func() *zstd.Encoder {
		w, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithWindowSize(2<<20))
		mustConfigure(err)
		return w
	}}
	zstdReaders = pool[streamReader]{hasChannels: true, build: func() *streamReader {
		r, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdMaxWindow))
		mustConfigure(err)
		return &streamReader{r: r, reset: r.Reset}
	}}
	zstdInPlace = pool[zstd.Decoder]{hasChannels: true, build: func() *zstd.Decoder {
		r, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdMaxWindow), zstd.WithDecodeAllCapLimit(true))
		mustConfigure(err)
		return r
	}}
)

func compressZstd(dst, src []byte) ([]byte, error) {
	w := zstdWriters.get()
	defer zstdWriters.put(w)
	return w.EncodeAll(src, dst), nil
}

func inflateZstd(dst, src []byte, limit int) (size int, err error) {
	if limit == len(dst) {
		size, err = inflateZstdInPlace(dst, src)
	} else {
		size, err = inflateStream(&zstdReaders, dst, src, limit)
	}
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = logerr.ErrTooLarge
	}
	return size, err
}

// inflateZstdInPlace uses dst as the window, for which a stream takes as much memory as a frame asks.
func inflateZstdInPlace(dst, src []byte) (int, error) {
	r := zstdInPlace.get()
	defer zstdInPlace.put(r)
	out, err := r.DecodeAll(src, dst[:0:len(dst)])
	// The decoder reports a block that overruns dst as a damaged one. Only more room tells them apart.
	if err != nil && len(dst)-len(out) < zstdMaxBlock {
		return 0, logerr.ErrTooLarge
	}
	if len(out) > 0 && len(out) <= len(dst) && &out[0] != &dst[0] { // the decoder wanted slack
		copy(dst, out)
	}
	return len(out), err
}

// mustConfigure guards options that are constants of this file.
func mustConfigure(err error) {
	if err != nil {
		panic("batch: a codec refused its options: " + err.Error())
	}
}

// Kafka frames snappy as the Java library from xerial does: this header, then
// blocks that each start with their length. The framing is done here because
// the decoder must add up the blocks' claimed sizes before it trusts them.
const (
	xerialMagic  = "\x82SNAPPY\x00"
	xerialHeader = xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01"
	xerialBlock  = 32 << 10
)

func compressSnappy(dst, src []byte) ([]byte, error) {
	dst = append(dst, xerialHeader...)
	for block := range slices.Chunk(src, xerialBlock) {
		at := len(dst) + 4
		dst = slices.Grow(dst, 4+s2.MaxEncodedLen(len(block)))
		n := len(s2.EncodeSnappy(dst[at:cap(dst)], block))
		dst = be.AppendUint32(dst, uint32(n))[:at+n]
	}
	return dst, nil
}

func isXerial(src []byte) bool {
	return len(src) >= len(xerialHeader) && string(src[:len(xerialMagic)]) == xerialMagic
}

// snappyDecoder decodes one block into dst.
type snappyDecoder func(dst, block []byte) ([]byte, error)

func inflateSnappy(dst, src []byte, limit int) (int, error) {
	return inflateSnappyWith(s2.Decode, dst, src, limit)
}

func inflateSnappyWith(decode snappyDecoder, dst, src []byte, limit int) (int, error) {
	if !isXerial(src) {
		return inflateSnappyBlock(decode, dst, 0, src) // some clients send one bare block
	}
	size := 0
	for src = src[len(xerialHeader):]; len(src) > 0 && size <= limit; {
		if len(src) < 4 || int64(be.Uint32(src)) > int64(len(src)-4) {
			return 0, io.ErrUnexpectedEOF
		}
		end := 4 + int(be.Uint32(src))
		var err error
		if size, err = inflateSnappyBlock(decode, dst, size, src[4:end]); err != nil {
			return 0, err
		}
		src = src[end:]
	}
	return size, nil
}

// inflateSnappyBlock decodes block to dst[at:] if it fits, and returns where
// it ends.
func inflateSnappyBlock(decode snappyDecoder, dst []byte, at int, block []byte) (int, error) {
	const bestRatio = 22 // three bytes copy at most 64
	n, err := s2.DecodedLen(block)
	switch {
	case err != nil:
		return 0, err
	case n/bestRatio > len(block):
		return 0, s2.ErrCorrupt
	case n > MaxSize:
		return 0, logerr.ErrTooLarge
	case at+n <= len(dst):
		_, err = decode(dst[at:at+n], block)
	}
	return at + n, err
}
