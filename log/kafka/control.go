package kafka

import (
	"errors"
	"time"

	"github.com/furrow/furrow/log"
)

// A claim is void once its partition's end has been truncated or its group moved. Nothing
// can be committed with it, so its lane sends no more, and another takes its place.

// isHeld reports whether the lane may not send: its group is paused, or its claim has ended.
func (l *lane) isHeld() bool {
	return l.claim.Err() != nil || l.claim.Control().Paused
}

// hold waits until a lane that is held may no longer be so, or ends it with its claim.
func (l *lane) hold() error {
	if err := l.claim.Err(); err != nil {
		return l.haltIfVoid(err)
	}
	l.settle()
	if control := l.claim.Control(); control.Paused {
		select {
		case <-control.Changed:
		case <-time.After(refreshEvery): // the end of a claim has no event
		case <-l.ctx.Done():
		}
	}
	return nil
}

// haltIfVoid returns an error of the claim's, unless that only ends this lane.
func (l *lane) haltIfVoid(err error) error {
	if !errors.Is(err, log.ErrTruncated) {
		return err
	}
	l.halt()
	return nil
}

// explainVoid returns why no lane is to follow one that has ended with a void claim, or nil.
func (l *lane) explainVoid() error {
	void := l.claim.Err()
	if !errors.Is(void, log.ErrTruncated) {
		return nil
	}
	if _, err := l.reader.Poll(); errors.Is(err, log.ErrTruncated) {
		return err
	}
	if l.opts.UntilCaughtUp && l.committed.Offset < l.end {
		return void
	}
	return nil
}

// retireVoid ends and removes the lanes whose claims are void, and returns them by partition id.
func (t *outbound) retireVoid() map[int]*lane {
	retired := map[int]*lane{}
	for id, l := range t.lanes {
		if errors.Is(l.claim.Err(), log.ErrTruncated) {
			l.halt()
			retired[id] = l
		}
	}
	for id, l := range retired {
		<-l.done
		l.claim.Release()
		delete(t.lanes, id)
	}
	return retired
}
