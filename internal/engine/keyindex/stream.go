package keyindex

import (
	"context"
	"errors"
	"iter"

	"github.com/furrow/furrow/internal/engine/view"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// Records yields the records with key, from an offset to the end as it is when the loop starts.
func (f Finder) Records(key []byte, from int64) iter.Seq2[batch.Record, error] {
	return func(yield func(batch.Record, error) bool) {
		s := f.newStream(key, from)
		s.reader.StopAtEnd()
		s.yieldToEnd(context.Background(), yield)
	}
}

// Follow yields the records with key from an offset on, and waits for more.
func (f Finder) Follow(ctx context.Context, key []byte, from int64) iter.Seq2[batch.Record, error] {
	return func(yield func(batch.Record, error) bool) {
		for s := f.newStream(key, from); s.yieldToEnd(ctx, yield); {
			if err := s.reader.Wait(ctx); err != nil && !s.restart(err) {
				yield(batch.Record{}, err)
				return
			}
		}
	}
}

// stream reads one key's records in order. It is a reader that skips what the index
// says is of other keys, so bounds, outcomes and truncations are the reader's concern.
type stream struct {
	finder Finder
	key    []byte
	reader *view.Reader
	oldest bool // it was asked for the oldest records, and has yielded none

	// From the reader's offset to reach, only the offsets ahead may have the key.
	ahead   []int64
	reach   int64
	version int64 // of the view, before the search that found them
	found   [blockSize / entrySize]int64
}

func (f Finder) newStream(key []byte, from int64) *stream {
	return &stream{finder: f, key: key, reader: f.View.NewReader(from, view.ReadOptions{Reuse: true}), oldest: from == view.Oldest}
}

// yieldToEnd reports whether it has got to the end, with a caller who wants more.
func (s *stream) yieldToEnd(ctx context.Context, yield func(batch.Record, error) bool) bool {
	for {
		recs, more, err := s.poll()
		if s.restart(err) {
			continue
		}
		for i := 0; i < len(recs) && ctx.Err() == nil; i++ {
			if !hasKey(&recs[i], s.key) {
				continue
			}
			s.oldest = false
			if !yield(view.Clone(&recs[i]), nil) {
				return false
			}
		}
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		if err != nil {
			yield(batch.Record{}, err)
			return false
		}
		if !more {
			return true
		}
	}
}

// restart moves to the start if err says that it has passed the reader, and nobody
// could tell the difference.
func (s *stream) restart(err error) bool {
	if !s.oldest || !errors.Is(err, logerr.ErrOutOfRange) || s.reader.Offset() >= s.finder.View.Start() {
		return false
	}
	s.reader.Rewind(s.finder.View.Start())
	return true
}

// poll returns the next records that are worth a look, of any key, unless it is at the end.
func (s *stream) poll() (recs []batch.Record, more bool, err error) {
	end, err := s.reader.End()
	if err != nil || s.reader.Offset() >= end {
		return nil, false, err
	}
	if s.finder.indexed() {
		next, err := s.nextCandidate()
		if err != nil {
			return nil, false, err
		}
		// The index forgets what has been removed, so the reader's place is checked after it.
		end, err = s.reader.End()
		if err != nil || s.version != s.finder.View.Version() {
			return nil, true, err
		}
		s.reader.SkipTo(min(next, end))
	}
	recs, err = s.reader.Poll()
	return recs, true, err
}

// nextCandidate returns the lowest offset from the reader's on that may have the key.
func (s *stream) nextCandidate() (int64, error) {
	from, version := s.reader.Offset(), s.finder.View.Version()
	if from >= s.reach || version != s.version {
		n, reach, err := s.finder.search(query{hash: Hash(s.key), offset: from, forward: true}, s.found[:])
		if err != nil {
			return 0, err
		}
		s.ahead, s.reach, s.version = s.found[:n], reach, version
		if n > 0 {
			s.reach = s.found[n-1] + 1
		}
	}
	for len(s.ahead) > 0 && s.ahead[0] < from {
		s.ahead = s.ahead[1:]
	}
	if len(s.ahead) > 0 {
		return s.ahead[0], nil
	}
	return max(from, s.reach), nil
}
