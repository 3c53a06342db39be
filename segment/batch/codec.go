package batch

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/furrow/furrow/log/logerr"
)

// Codec is a way to compress a batch's records. The zero Codec is
// [Uncompressed].
type Codec int8

// The codecs, numbered as Kafka stores them.
const (
	Uncompressed Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecs = [...]struct {
	name string

	// compress appends the compressed form of src to dst.
	compress func(dst, src []byte) ([]byte, error)

	// inflate decompresses src into dst and returns the size of the result.
	// If that is more than len(dst), dst holds nothing of use. A size over
	// limit need not be exact.
	inflate func(dst, src []byte, limit int) (int, error)

	// inflatePortable is inflate, but refuses what Kafka's Java client cannot read.
	inflatePortable func(dst, src []byte, limit int) (int, error)
}{
	Uncompressed: {name: "none"},
	Gzip:         {"gzip", compressGzip, inflateGzip, inflateGzip},
	Snappy:       {"snappy", compressSnappy, inflateSnappy, inflatePortableSnappy},
	LZ4:          {"lz4", compressLZ4, inflateLZ4, inflatePortableLZ4},
	Zstd:         {"zstd", compressZstd, inflateZstd, inflateZstd},
}

func (c Codec) known() bool { return c >= 0 && int(c) < len(codecs) }

// String returns Kafka's name for the codec: none, gzip, snappy, lz4 or zstd.
func (c Codec) String() string {
	if !c.known() {
		return fmt.Sprintf("unknown codec %d", int8(c))
	}
	return codecs[c].name
}

// MarshalText returns the codec's name.
func (c Codec) MarshalText() ([]byte, error) {
	if !c.known() {
		return nil, fmt.Errorf("%w: %v", logerr.ErrInvalid, c)
	}
	return []byte(c.String()), nil
}

// UnmarshalText sets the codec from its name.
func (c *Codec) UnmarshalText(name []byte) error {
	for i := range codecs {
		if codecs[i].name == string(name) {
			*c = Codec(i)
			return nil
		}
	}
	return fmt.Errorf("%w: codec %q is not one of none, gzip, snappy, lz4 and zstd", logerr.ErrInvalid, name)
}

// inflate replaces d.rest with its decompressed form. It tries the room that
// it has, and allocates more only for a size that it has seen produced, so a
// decompression bomb costs time up to MaxSize but no memory. If it is given
// room, it uses only that.
func (d *Decoder) inflate(codec Codec, given []byte) error {
	if given != nil {
		return d.inflateWithin(codec, given)
	}
	const (
		likelyRatio     = 6
		maxGuessedBytes = 4 << 20
	)
	want := likelyRatio * min(len(d.rest), maxGuessedBytes/likelyRatio)
	for range 2 {
		if cap(d.inflated)-len(d.inflated) < want {
			d.inflated = make([]byte, 0, d.arenaSize(want, cap(d.inflated), 64<<10))
		}
		room := d.inflated[len(d.inflated):cap(d.inflated)]
		size, err := codecs[codec].inflate(room, d.rest, MaxSize)
		switch {
		case errors.Is(err, logerr.ErrTooLarge) || size > MaxSize-HeaderSize:
			return fmt.Errorf("%w: the batch decompresses to more than %d bytes", logerr.ErrTooLarge, MaxSize)
		case err != nil:
			return damage(fmt.Sprintf("the batch does not decompress as %v: %v", codec, err))
		case size <= len(room):
			d.rest, d.inflated = slices.Clip(room[:size]), d.inflated[:len(d.inflated)+size]
			return nil
		}
		want = size
	}
	return damage("the batch changed while it was decompressed")
}

func (d *Decoder) inflateWithin(codec Codec, room []byte) error {
	size, err := codecs[codec].inflatePortable(room, d.rest, len(room))
	switch {
	case errors.Is(err, logerr.ErrTooLarge) || size > len(room):
		return fmt.Errorf("%w: the batch decompresses to more than %d bytes", logerr.ErrTooLarge, len(room))
	case err != nil:
		return damage(fmt.Sprintf("the batch does not decompress as %v: %v", codec, err))
	}
	d.rest = slices.Clip(room[:size])
	return nil
}

// scratch is a pooled buffer for a batch that is about to be compressed.
type scratch struct{ bytes []byte }

var scratches = pool[scratch]{build: func() *scratch { return new(scratch) }}

func borrowScratch() *scratch { return scratches.get() }

func (s *scratch) release() {
	const largestKept = 4 << 20
	if cap(s.bytes) <= largestKept {
		scratches.put(s)
	}
}

// pool is a typed sync.Pool.
type pool[T any] struct {
	build func() *T
	idle  sync.Pool

	// hasChannels keeps what is used in a testing/synctest bubble out of the
	// pool. A channel made in one kills the process if it is used outside.
	hasChannels bool
}

func (p *pool[T]) get() *T {
	if v, ok := p.idle.Get().(*T); ok {
		return v
	}
	return p.build()
}

func (p *pool[T]) put(v *T) {
	if p.hasChannels {
		// Only a bubble's clock has no monotonic reading.
		if now := time.Now(); now == now.Round(0) { //nolint:staticcheck // Equal would ignore that reading
			return
		}
	}
	p.idle.Put(v)
}
