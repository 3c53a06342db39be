package segment_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

type meteredFile struct {
	io.ReaderAt
	bytesRead int64
}

func (f *meteredFile) ReadAt(p []byte, pos int64) (int, error) {
	f.bytesRead += int64(len(p))
	return f.ReaderAt.ReadAt(p, pos)
}

// skipFirstDamage returns the damage that file starts with, and the number of
// bytes read to get past it.
func skipFirstDamage(t *testing.T, file []byte) (*logerr.CorruptError, int64) {
	t.Helper()
	metered := &meteredFile{ReaderAt: bytes.NewReader(file)}
	var scan segment.Scanner
	scan.Reset(metered, segment.Span{End: int64(len(file))})
	_, err := scan.Next()
	damage, ok := errors.AsType[*logerr.CorruptError](err)
	if !ok {
		t.Fatalf("got %v, want damage", err)
	}
	if err := scan.SkipDamage(damage); err != nil {
		t.Fatal(err)
	}
	return damage, metered.bytesRead
}

func appendNoise(t *testing.T, file []byte, base int64, size int) []byte {
	t.Helper()
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(value)
	file, err := batch.Encoding{}.Append(file, base, 0, batch.Record{Value: value})
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestSkipDamageDoesNotReadEveryFalseLength(t *testing.T) {
	const headers, claim = 1000, 4 << 20
	header := appendNoise(t, nil, 0, 0)[:batch.HeaderSize]
	binary.BigEndian.PutUint32(header[8:], claim)
	damage, read := skipFirstDamage(t, appendNoise(t, bytes.Repeat(header, headers), 7, claim))
	if damage.Length != headers*batch.HeaderSize || damage.Next != 7 || read > 10*claim {
		t.Fatalf("got %+v after reading %d bytes", *damage, read)
	}
}

func TestSkipDamageFindsLongBatchAtAnyAlignment(t *testing.T) {
	const stride = 8 << 10
	for _, junk := range []int{30, stride - 22, stride - 21, stride - 20, 9 * stride} {
		for size := 3*stride - 100; size < 3*stride; size++ {
			file := appendNoise(t, make([]byte, junk), 7, size)
			if damage, _ := skipFirstDamage(t, file); damage.Length != int64(junk) {
				t.Fatalf("a value of %d bytes after %d of junk: got %+v", size, junk, *damage)
			}
			file[junk+size/2]++
			if damage, _ := skipFirstDamage(t, file); damage.Length != int64(len(file)) {
				t.Fatalf("a damaged value of %d bytes after %d of junk: got %+v", size, junk, *damage)
			}
		}
	}
}
