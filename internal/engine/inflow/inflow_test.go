package inflow

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// stream returns a batch of one record at each of the offsets.
func stream(offsets ...int64) (data []byte) {
	for _, offset := range offsets {
		var err error
		data, err = batch.Encoding{}.Append(data, offset, 1, batch.Record{Value: []byte("value")})
		if err != nil {
			panic(err)
		}
	}
	return data
}

func drain(r io.Reader) (offsets []int64, err error) {
	for s := New(r); err == nil; {
		var batches []batch.Batch
		batches, err = s.Next()
		for _, b := range batches {
			offsets = append(offsets, b.BaseOffset())
		}
	}
	return offsets, err
}

func TestWhatAStreamYields(t *testing.T) {
	size := len(stream(0))
	flipped := stream(0, 1)
	flipped[len(flipped)-2] ^= 1
	for name, c := range map[string]struct {
		data []byte
		want []int64
		err  error
	}{
		"nothing":             {nil, nil, io.EOF},
		"batches, with a gap": {stream(0, 1, 9), []int64{0, 1, 9}, io.EOF},
		"half a header":       {stream(0, 1)[:size+10], []int64{0}, io.ErrUnexpectedEOF},
		"half a body":         {stream(0, 1)[:2*size-1], []int64{0}, io.ErrUnexpectedEOF},
		"a flipped bit":       {flipped, []int64{0}, logerr.ErrCorrupt},
		"text":                {append(stream(0), strings.Repeat("text", 30)...), []int64{0}, logerr.ErrCorrupt},

		// No checksum covers an offset, so the 5 may be what is wrong.
		"offsets that fall": {stream(5, 1), nil, logerr.ErrCorrupt},
	} {
		got, err := drain(bytes.NewReader(c.data))
		if !slices.Equal(got, c.want) || !errors.Is(err, c.err) {
			t.Errorf("%s: got %v, %v; want %v, %v", name, got, err, c.want, c.err)
		}
	}
}

func TestNextDoesNotWaitForASecondBatch(t *testing.T) {
	arrived := stream(0, 1)
	s := New(io.MultiReader(bytes.NewReader(arrived[:len(arrived)-1]), iotest.ErrReader(errors.New("it has waited for more"))))
	batches, err := s.Next()
	if len(batches) != 1 || err != nil {
		t.Errorf("got %d batches, %v", len(batches), err)
	}
}
