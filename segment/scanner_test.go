package segment_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"testing"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// batchOf returns a batch of one record.
func batchOf(offset int64, value []byte) []byte {
	b, err := batch.Encoding{}.Append(nil, offset, 1, batch.Record{Value: value})
	if err != nil {
		panic(err)
	}
	return b
}

// survey lists a file's intact batches as offset:size, and its damage as a range.
func survey(t *testing.T, file []byte, span segment.Span) (found []string) {
	scan := segment.Scanner{ReadSize: 100}
	span.End = int64(len(file))
	for scan.Reset(bytes.NewReader(file), span); ; {
		b, err := scan.Next()
		damage, damaged := errors.AsType[*logerr.CorruptError](err)
		switch {
		case damaged:
			if err := scan.SkipDamage(damage); err != nil {
				t.Fatal(err)
			}
			found = append(found, fmt.Sprintf("[%d,%d)", damage.First, damage.Next))
		case errors.Is(err, io.EOF):
			return found
		case err != nil:
			t.Fatal(err)
		default:
			found = append(found, fmt.Sprintf("%d:%d", b.BaseOffset(), len(b)))
		}
	}
}

func TestAnyFlipCostsOnlyItsBatch(t *testing.T) {
	// The value is a copy of another log, with offsets that would fit.
	inner := slices.Concat(batchOf(11, []byte("not ours")), batchOf(12, []byte("not ours")))
	before, damaged, after := batchOf(10, nil), batchOf(11, inner), slices.Concat(batchOf(12, nil), batchOf(13, nil))
	for _, alsoLast := range []bool{false, true} {
		want := []string{"10:68", "[11,12)", "12:68", "13:68"}
		if alsoLast {
			after[len(after)-2]++
			want[3] = "[13,14)"
		}
		for bit := range 8 * len(damaged) {
			if at := bit / 8; at >= 12 && at < 16 {
				continue // the leader epoch means nothing to a reader
			}
			file := slices.Concat(before, damaged, after)
			file[len(before)+bit/8] ^= 1 << (bit % 8)
			if got := survey(t, file, segment.Span{Offset: 10, Limit: 14}); !slices.Equal(got, want) {
				t.Fatalf("byte %d, bit %d: got %v, want %v", bit/8, bit%8, got, want)
			}
		}
	}
}

func TestADestroyedHeaderDoesNotLetAValuePassForTheLog(t *testing.T) {
	file := slices.Concat(batchOf(0, batchOf(0, []byte("not ours"))), batchOf(1, nil))
	clear(file[:batch.HeaderSize])
	if got, want := survey(t, file, segment.Span{}), []string{"[0,1)", "1:68"}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestGapsAreAllowedOnlyWhereStated(t *testing.T) {
	file := func(offsets ...int64) (all []byte) {
		for _, offset := range offsets {
			all = append(all, batchOf(offset, nil)...)
		}
		return all
	}
	for _, c := range []struct {
		file []byte
		span segment.Span
		want string
	}{
		{file(0, 5, 6), segment.Span{GapsBelow: 5}, "[0:68 5:68 6:68]"},
		{file(0, 5, 6), segment.Span{GapsBelow: 4}, "[0:68 [1,6) 6:68]"},
		{file(0, 1, 1, 3), segment.Span{GapsBelow: math.MaxInt64}, "[0:68 1:68 [2,3) 3:68]"},
		{file(0, 9, 4, 5), segment.Span{GapsBelow: math.MaxInt64}, "[0:68 [1,5) 5:68]"},
		{file(0, 9), segment.Span{GapsBelow: math.MaxInt64, Limit: 9}, "[0:68 [1,9)]"},
	} {
		if got := fmt.Sprint(survey(t, c.file, c.span)); got != c.want {
			t.Errorf("with %+v: got %s, want %s", c.span, got, c.want)
		}
	}
}

func TestNames(t *testing.T) {
	if base, suffix, ok := segment.ParseName(segment.Name(math.MaxInt64, ".log.swap")); base != math.MaxInt64 || suffix != ".log.swap" || !ok {
		t.Errorf("got %d, %q, %t", base, suffix, ok)
	}
	for _, name := range []string{"1.log", "00000000000000000001", "+0000000000000000001.log", "09223372036854775808.log", "furrow.state"} {
		if _, _, ok := segment.ParseName(name); ok {
			t.Errorf("%s passes for a segment's file", name)
		}
	}
}

func ExampleScanner() {
	// Any io.ReaderAt will do, such as the *os.File of a segment of this name.
	name, file := "00000000000000000007.log", bytes.NewReader(slices.Concat(batchOf(7, []byte("a")), batchOf(8, []byte("b"))))

	base, _, _ := segment.ParseName(name)
	var scan segment.Scanner
	scan.Reset(file, segment.Span{End: file.Size(), Offset: base})
	for {
		b, err := scan.Next()
		if err != nil {
			fmt.Println(err)
			break
		}
		fmt.Println("offset", b.BaseOffset(), "has", b.Size(), "bytes")
	}
	// Output:
	// offset 7 has 69 bytes
	// offset 8 has 69 bytes
	// EOF
}
