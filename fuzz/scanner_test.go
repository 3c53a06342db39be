package fuzz

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
)

// FuzzScanner checks that batches and damage together account for every byte
// once, in rising offsets, however the file is read.
func FuzzScanner(f *testing.F) {
	for _, file := range sampleLogs(f) {
		f.Add(file, uint8(0), uint8(0), uint8(0), uint8(2), uint8(100))
		spoiled := bytes.Clone(file)
		if len(spoiled) > 110 {
			spoiled[110]++
		}
		f.Add(spoiled, uint8(2), uint8(20), uint8(20), uint8(5), uint8(1))
	}
	f.Fuzz(func(t *testing.T, data []byte, spoiled, limit, gapsBelow, below, readSize uint8) {
		file := signLog(data, spoiled)
		span := segment.Span{End: int64(len(file)), Limit: int64(limit), GapsBelow: int64(gapsBelow)}
		var whole, pieces segment.Scanner
		whole.Reset(bytes.NewReader(file), span)
		steps := scanToEnd(t, &whole, file)

		pieces.ReadSize, pieces.Keep = int(readSize), readSize%2 == 1
		pieces.Reset(bytes.NewReader(file), span)
		if got := scanToEnd(t, &pieces, file); !slices.Equal(got, steps) {
			t.Fatalf("reading %d bytes at a time gives %v, want %v", readSize, got, steps)
		}

		pieces.Reset(bytes.NewReader(file), span)
		noError(t, pieces.SkipBelow(int64(below)))
		if pieces.Offset > int64(below) || pieces.Position < 0 || pieces.Position > span.End {
			t.Fatalf("SkipBelow(%d) went to %+v", below, pieces.Span)
		}
		landed := pieces.Position
		rest := scanToEnd(t, &pieces, file)
		// Headers alone may lead past damage, but not astray in a sound stretch.
		for i, step := range steps {
			if step.damaged {
				break
			}
			if step.start == landed && !slices.Equal(rest, steps[i:]) || step.start < landed && (landed < step.end || step.next > int64(below)) {
				t.Fatalf("SkipBelow(%d) leads to %v, in a file of %v", below, rest, steps)
			}
		}
	})
}

// scanStep is a batch, or a stretch of damage.
type scanStep struct {
	start, end int64
	next       int64
	damaged    bool
}

func scanToEnd(t *testing.T, s *segment.Scanner, file []byte) (steps []scanStep) {
	for {
		from := s.Span
		b, err := s.Next()
		damage, damaged := errors.AsType[*logerr.CorruptError](err)
		switch {
		case err == nil:
			noError(t, b.Check())
			if !bytes.Equal(b, file[from.Position:s.Position]) {
				t.Fatalf("the batch at %d is not what the file holds", from.Position)
			}
			base := b.BaseOffset()
			if base < from.Offset || base > max(from.Offset, s.GapsBelow) || s.Offset != b.NextOffset() || s.Limit != 0 && s.Offset > s.Limit {
				t.Fatalf("at %+v, got offsets %d to %d", from, base, b.NextOffset())
			}
		case s.Span != from:
			t.Fatalf("the scanner moved on %v", err)
		case damaged:
			noError(t, s.SkipDamage(damage))
			if damage.Position != from.Position || damage.Position+damage.Length != s.Position || damage.First != from.Offset || damage.Next != s.Offset {
				t.Fatalf("moved from %+v to %+v, and reported %+v", from, s.Span, *damage)
			}
		case errors.Is(err, io.EOF) && s.Position == s.End:
			return steps
		default:
			wantKind(t, err, logerr.ErrFormat)
			return append(steps, scanStep{start: s.Position, damaged: true})
		}
		if s.Position <= from.Position || s.Position > s.End || s.Offset < from.Offset {
			t.Fatalf("moved from %+v to %+v", from, s.Span)
		}
		steps = append(steps, scanStep{from.Position, s.Position, s.Offset, damaged})
	}
}
