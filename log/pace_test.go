package log_test

import (
	"context"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/quota"
)

func wantElapsed(t *testing.T, since time.Time, want time.Duration) {
	t.Helper()
	if got := time.Since(since); got != want {
		t.Fatalf("took %v, want %v", got, want)
	}
}

func TestReadQuotaHoldsAndLosesNothingToDeadlines(t *testing.T) {
	t.Parallel()
	for name, read := range map[string]func(context.Context, *log.Reader) ([]log.Record, error){
		"Fetch":  func(ctx context.Context, r *log.Reader) ([]log.Record, error) { return r.Fetch(ctx) },
		"Follow": func(ctx context.Context, r *log.Reader) ([]log.Record, error) { return drain(r.Follow(ctx)) },
	} {
		t.Run(name, func(t *testing.T) {
			upkeepDisk(t, simfs.Traits{}, func(t *testing.T, _ *simfs.Disk, dir string) {
				_, p := upkeepCreate(t, dir, log.Options{}, log.Config{})
				want := upkeepAppend(t, p, 100)
				r := p.NewReader(log.Oldest, log.ReadOptions{Quota: quota.Bytes(float64(len(want[0].Value)))})
				var got []log.Record
				start := time.Now()
				for len(got) < len(want) && time.Since(start) < time.Hour {
					ctx, cancel := context.WithTimeout(t.Context(), 333*time.Millisecond)
					recs, err := read(ctx, r)
					cancel()
					if err != nil {
						wantErr(t, err, context.DeadlineExceeded)
					}
					got = append(got, recs...)
					if r.Offset() != int64(len(got)) || len(got) > int(time.Since(start).Seconds()) {
						t.Fatalf("at offset %d with %d records after %v", r.Offset(), len(got), time.Since(start))
					}
				}
				wantRecords(t, got, want)
				wantElapsed(t, start.Add(time.Since(start)%time.Second), 100*time.Second)
			})
		})
	}
}

func TestPollAndBackwardCountWithoutWaiting(t *testing.T) {
	t.Parallel()
	upkeepDisk(t, simfs.Traits{}, func(t *testing.T, _ *simfs.Disk, dir string) {
		_, p := upkeepCreate(t, dir, log.Options{}, log.Config{})
		want := upkeepAppend(t, p, 3)
		opts, start := log.ReadOptions{Quota: quota.Records(1)}, time.Now()
		r := p.NewReader(0, opts)
		wantRecords(t, must(r.Poll()), want)
		wantOffsets(t, must(drain(p.Backward(log.Newest, opts))), 2, 1, 0)
		wantElapsed(t, start, 0)
		r.SetOffset(0)
		wantRecords(t, must(r.Fetch(t.Context())), want)
		wantElapsed(t, start, 9*time.Second)
	})
}
