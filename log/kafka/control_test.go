package kafka_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/command/cli"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/admin"
	"github.com/furrow/furrow/log/kafka"
)

// command runs the furrow command on the open store, and tries until that is served.
func (r *rig) command(args ...string) {
	r.Helper()
	j := r.background(func(ctx context.Context) error { return admin.Serve(ctx, r.store, admin.Options{}) })
	defer j.stop(r)
	for ctx := patience(r); ; time.Sleep(time.Millisecond) {
		var stderr strings.Builder
		if cli.Run(ctx, args, cli.Streams{In: strings.NewReader(""), Out: io.Discard, Err: &stderr}, cli.Parts{}) == 0 {
			return
		}
		if ctx.Err() != nil {
			r.Fatal(stderr.String())
		}
	}
}

// outage fails the requests of one kind, until it is removed.
func (r *rig) outage(key kmsg.Key) *kfake.FaultHandle {
	return r.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: kerr.RequestTimedOut, Count: -1})
}

func TestForwardSendsNothingWhileItsGroupIsPaused(t *testing.T) {
	r := newRig(t, log.Config{Partitions: 2})
	j, caughtUp := r.follow()
	r.fill(3, 1)
	caughtUp()
	g, err := r.store.Group("up")
	check(t, err)
	check(t, g.Pause())
	sent := r.cluster.Fault(kfake.Fault{Keys: produce, Observe: true, Count: -1})
	r.fill(3, 1)
	time.Sleep(300 * time.Millisecond) // for what must not happen
	j.stop(t)

	j = r.background(func(ctx context.Context) error { return kafka.Forward(ctx, r.store, r.options()) })
	time.Sleep(300 * time.Millisecond)
	if sent.Hits() > 0 {
		t.Fatal("a paused group has sent records")
	}
	check(t, g.Resume())
	check(t, receive(t, j.done))
	r.mirrored()
}

func TestPausedForwardEndsWithItsTopic(t *testing.T) {
	r := newRig(t, log.Config{})
	check(t, r.forward())
	g, err := r.store.Group("up")
	check(t, err)
	check(t, g.Pause())
	r.fill(1, 1)
	opts, began := r.options(), make(chan kafka.Forwarded, 1)
	opts.Progress = func(f kafka.Forwarded) { began <- f }
	j := r.background(func(ctx context.Context) error { return kafka.Forward(ctx, r.store, opts) })
	receive(t, began)
	check(t, r.store.DeleteTopic("t"))
	wantError(t, receive(t, j.done), log.ErrClosed)
}

func TestForwardGoesOnFromAReset(t *testing.T) {
	r := newRig(t, log.Config{})
	r.fill(5, 1)
	opts, progress := r.options(), make(chan kafka.Forwarded, 100)
	opts.UntilCaughtUp, opts.Progress = false, func(f kafka.Forwarded) { progress <- f }
	j := r.background(func(ctx context.Context) error { return kafka.Forward(ctx, r.store, opts) })
	for receive(t, progress).Records < 5 {
	}
	r.command("groups", "reset", r.dir, "up", "t", "--to", "2", "--yes")
	for receive(t, progress).Records < 8 {
	}
	j.stop(t)
	same(t, r.arrived("t", 0), slices.Concat(r.stored(0), r.stored(0)[2:]))
}

func TestResetEndsForwardUntilCaughtUp(t *testing.T) {
	r := newRig(t, log.Config{})
	r.fill(5, 1)
	outage := r.outage(kmsg.InitProducerID)
	j := r.background(func(ctx context.Context) error { return kafka.Forward(ctx, r.store, r.options()) })
	check(t, outage.Wait(patience(t), 1))
	r.command("groups", "reset", r.dir, "up", "t", "--to", "2", "--yes")
	outage.Remove()
	wantError(t, receive(t, j.done), log.ErrTruncated, "reset")
	same(t, r.arrived("t", 0), nil)
}

func TestForwardOutlastsATruncationOfWhatItHasNotRead(t *testing.T) {
	r := newRig(t, log.Config{Sync: log.SyncPeriodic, SyncInterval: time.Hour})
	p := r.topic.Partitions()[0]
	j, caughtUp := r.follow()
	r.fill(3, 1)
	check(t, p.Sync())
	caughtUp()
	r.fill(3, 1)
	check(t, p.TruncateAfter(2))
	r.fill(2, 1)
	check(t, p.Sync())
	caughtUp()
	j.stop(t)
	r.mirrored()
}

func TestForwardSendsNothingThatWasTruncatedInAnOutage(t *testing.T) {
	r := newRig(t, log.Config{})
	r.fill(3, 1)
	r.fill(3, 1)
	outage := r.outage(kmsg.InitProducerID)
	j, _ := r.follow()
	check(t, outage.Wait(patience(t), 1))
	check(t, r.topic.Partitions()[0].TruncateAfter(2))
	outage.Remove()
	wantError(t, receive(t, j.done), log.ErrTruncated)
	check(t, r.forward())
	r.mirrored()
}
