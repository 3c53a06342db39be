package view

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/segfile"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/txn"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

// viewOf returns the view of one segment, with a batch for each character of spec. A dot is
// a plain record, a letter one of that producer's transaction, and + and - are the commit
// and the abort of the producer who wrote last.
func viewOf(t *testing.T, spec string) (Editor, *recovery.Plan) {
	t.Helper()
	var file []byte
	tracker, producer := txn.NewTracker(sidefile.State{}), batch.Producer{Transactional: true}
	for offset, c := range spec {
		var b batch.Batch
		b, err := batch.Encoding{}.Append(nil, 0, 1, batch.Record{})
		if err != nil {
			t.Fatal(err)
		}
		switch c {
		case '.':
		case '+':
			b = batch.Encoding{}.AppendMarker(nil, 1, producer, batch.Commit)
		case '-':
			b = batch.Encoding{}.AppendMarker(nil, 1, producer, batch.Abort)
		default:
			producer.ID = int64(c)
			b.SetProducer(producer)
		}
		b.SetBaseOffset(int64(offset))
		tracker.Observe(b)
		file = append(file, b...)
	}
	dir := &segfile.Dir{FS: vfs.Host, Path: t.TempDir(), Pool: segfile.NewPool(2), Logger: slog.New(slog.DiscardHandler)}
	dir.IndexInterval.Store(4096)
	if err := os.WriteFile(dir.File(0, segment.Log), file, 0o600); err != nil {
		t.Fatal(err)
	}
	plan := &recovery.Plan{Segments: []recovery.Segment{{Suffix: segment.Log}}, End: sidefile.Point{Offset: int64(len(spec)), Position: int64(len(file))}}
	v := New(dir, plan)
	t.Cleanup(func() { v.Close(func() {}) })
	v.ShowTransactions(tracker)
	return v, plan
}

func readAll(r *Reader) (offsets []int64, err error) {
	for {
		recs, err := r.Poll()
		if len(recs) == 0 {
			return offsets, err
		}
		for _, rec := range recs {
			offsets = append(offsets, rec.Offset)
		}
	}
}

func TestWhatAReaderSees(t *testing.T) {
	for name, c := range map[string]struct {
		spec string
		from int64
		opts ReadOptions
		edit func(Editor)
		want []int64
		err  error
	}{
		"all":                          {spec: "...", want: []int64{0, 1, 2}},
		"nothing beyond the end":       {spec: "...", edit: func(e Editor) { e.SetEnd(2) }, want: []int64{0, 1}},
		"a sync shows what it covers":  {spec: "...", edit: func(e Editor) { e.SetEnd(0); e.SetDurable(2) }, want: []int64{0, 1}},
		"and hides nothing":            {spec: "...", edit: func(e Editor) { e.SetDurable(1) }, want: []int64{0, 1, 2}},
		"only what is durable":         {spec: "...", opts: ReadOptions{DurableOnly: true}, edit: func(e Editor) { e.SetDurable(1) }, want: []int64{0}},
		"from the oldest":              {spec: "...", from: Oldest, edit: func(e Editor) { e.SetStart(2) }, want: []int64{2}},
		"below the start":              {spec: "...", from: 1, edit: func(e Editor) { e.SetStart(2) }, err: logerr.ErrOutOfRange},
		"at the end":                   {spec: "...", from: 3},
		"beyond the end":               {spec: "...", from: 4, err: logerr.ErrOutOfRange},
		"closed":                       {spec: "...", edit: func(e Editor) { e.Close(func() {}) }, err: logerr.ErrClosed},
		"a commit, without its marker": {spec: "aa+.", want: []int64{0, 1, 3}},
		"no abort":                     {spec: ".aa-.", want: []int64{0, 4}},
		"each outcome of one producer": {spec: "a+a-a+", want: []int64{0, 4}},
		"interleaved":                  {spec: "ab-a+", want: []int64{0, 3}},
		"from inside an abort":         {spec: "aa-.", from: 1, want: []int64{3}},
		"nothing after an open one":    {spec: ".a.", want: []int64{0}},
		"uncommitted, all records":     {spec: "a-b.", opts: ReadOptions{Uncommitted: true}, want: []int64{0, 2, 3}},
	} {
		v, _ := viewOf(t, c.spec)
		if c.edit != nil {
			c.edit(v)
		}
		got, err := readAll(v.NewReader(c.from, c.opts))
		if !slices.Equal(got, c.want) || !errors.Is(err, c.err) {
			t.Errorf("%s: got %v, %v; want %v, %v", name, got, err, c.want, c.err)
		}
	}
}

// The log has grown back to four records by the time that the reader looks.
func TestAReaderHearsOfEveryTruncationBehindIt(t *testing.T) {
	for name, c := range map[string]struct {
		truncations []int64
		want        error
	}{
		"at the reader":     {[]int64{2}, nil},
		"behind it":         {[]int64{1}, logerr.ErrTruncated},
		"the first of two":  {[]int64{1, 3}, logerr.ErrTruncated},
		"the second of two": {[]int64{3, 1}, logerr.ErrTruncated},
	} {
		v, plan := viewOf(t, "....")
		r := v.NewReader(2, ReadOptions{})
		for _, at := range c.truncations {
			v.AdoptTruncated(plan, at)
		}
		if _, err := r.Poll(); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
		r.SetOffset(3)
		if got, err := readAll(r); !slices.Equal(got, []int64{3}) || err != nil {
			t.Errorf("%s: once moved, got %v, %v", name, got, err)
		}
	}
}

func TestWhatEndsAWait(t *testing.T) {
	for name, c := range map[string]struct {
		event func(Editor)
		want  error
	}{
		"an append": {func(e Editor) { e.SetEnd(1); e.WakeGrown() }, nil},
		"a failure": {func(e Editor) { e.Halt(logerr.ErrFailed) }, logerr.ErrFailed},
		"Close":     {func(e Editor) { e.Close(func() {}) }, logerr.ErrClosed},
	} {
		synctest.Test(t, func(t *testing.T) {
			v, _ := viewOf(t, ".")
			v.SetEnd(0)
			ended := make(chan error, 1)
			go func() { ended <- v.NewReader(0, ReadOptions{}).Wait(context.Background()) }()
			synctest.Wait()
			if len(ended) > 0 {
				t.Fatalf("%s: the wait has ended by itself: %v", name, <-ended)
			}
			c.event(v)
			if err := <-ended; !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		})
	}
}
