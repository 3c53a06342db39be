package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/furrow/furrow/log"
)

// redriveGroup has finished exactly the letters that have been moved.
const redriveGroup = "furrow.redrive"

// RedriveOptions says which letters [Redrive] moves, and where. The zero value moves all
// of them back to where they came from.
type RedriveOptions struct {
	// Choose reports whether to move a letter. One that it passes over can be chosen
	// another time. The default chooses all.
	Choose func(Letter) bool

	// To, a topic of the same store, gets the records, by their keys. By default each
	// goes to the topic and partition in which it failed.
	To *log.Topic

	// OnSkip is told of each chosen letter that cannot be moved, and why. By default
	// Redrive returns the first such reason, once it has moved the others.
	OnSkip func(Letter, error)

	// DryRun only counts, and works in a read-only store.
	DryRun bool
}

// Redrive appends dead letters to the topics in which they failed, as the records that they
// were, and returns how many it has moved, also with an error. It looks only at the letters
// that were there when it was called. The topics must be in dead's store. All their groups see
// the new records, also those that had no trouble with the old; see [HeaderRedriven].
//
// Each letter moves exactly once, whatever crashes or is repeated: the transaction that
// appends it also finishes it for the group "furrow.redrive". The letter itself stays
// until retention removes it. Calls for one topic take turns, so Choose and OnSkip must
// not call Redrive.
//
// A letter cannot be moved if its topic is gone ([log.ErrNotFound]), it lacks part of its
// record ([log.ErrTooLarge]), or it is no dead letter ([log.ErrInvalid]). After any error,
// such as [log.ErrFull] or ctx's, another call goes on with what is left.
func Redrive(ctx context.Context, dead *log.Topic, opts RedriveOptions) (moved int, err error) {
	if dead == nil {
		return 0, fmt.Errorf("redrive: %w: the topic is nil", log.ErrInvalid)
	}
	r := &redrive{RedriveOptions: opts, dead: dead}
	if err := r.run(ctx); err != nil {
		return r.moved, fmt.Errorf("redrive from %q: %w", dead.Name(), err)
	}
	return r.moved, nil
}

// redrive is one call of [Redrive].
type redrive struct {
	RedriveOptions
	dead *log.Topic

	moved, skipped int
	firstSkip      error
}

func (r *redrive) run(ctx context.Context) error {
	if r.To != nil && (r.To == r.dead || r.To.Store() != r.dead.Store()) {
		return fmt.Errorf("%w: the letters must go to another topic of the same store", log.ErrInvalid)
	}
	group, err := r.dead.Store().Group(redriveGroup)
	if err != nil {
		return err
	}
	partitions := r.dead.Partitions()
	ends := make([]int64, len(partitions))
	for i, p := range partitions {
		_, ends[i] = p.Bounds()
	}
	for i, p := range partitions {
		if err := r.movePartition(ctx, group, p, ends[i]); err != nil {
			return err
		}
	}
	if r.skipped > 0 {
		return fmt.Errorf("%d of the chosen letters cannot be moved; the first is %w", r.skipped, r.firstSkip)
	}
	return nil
}

func (r *redrive) movePartition(ctx context.Context, group *log.Group, p *log.Partition, end int64) error {
	pass := redrivePass{redrive: r, partition: p, end: end}
	if !r.DryRun {
		claim, err := awaitClaim(ctx, group, p)
		if err != nil {
			return err
		}
		defer claim.Release()
		pass.claim = claim
	}
	done, err := group.Progress(p)
	if err != nil && !errors.Is(err, log.ErrNotFound) {
		return err
	}
	return pass.run(ctx, done)
}

// awaitClaim waits for another call to finish with a partition.
func awaitClaim(ctx context.Context, group *log.Group, p *log.Partition) (*log.Claim, error) {
	const tryEvery = 10 * time.Millisecond
	for ctx.Err() == nil {
		claims, err := group.Claim(p)
		if err == nil {
			return claims[0], nil
		}
		if !errors.Is(err, log.ErrConflict) {
			return nil, err
		}
		select {
		case <-time.After(tryEvery):
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func (r *redrive) skip(l Letter, why error) {
	if r.OnSkip != nil {
		r.OnSkip(l, why)
		return
	}
	if r.skipped == 0 {
		r.firstSkip = fmt.Errorf("offset %d of %s-%d: %w", l.Offset, r.dead.Name(), l.Partition, why)
	}
	r.skipped++
}
