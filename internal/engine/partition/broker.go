package partition

import "github.com/furrow/furrow/internal/disk/sidefile"

// KeptBelow returns, until [Writable.FollowBroker], the offset below which the log is the
// one that its groups have read. That is its end, unless a broker has truncated it.
func (p *Writable) KeptBelow() int64 {
	if kept, diverged := p.Writer.SavedState().Broker.Diverged.Offset(); diverged {
		return min(kept, p.End())
	}
	return p.End()
}

// FollowBroker takes the producers back to KeptBelow, and forgets that offset if the groups
// have been taken back too. It comes before any append.
func (p *Writable) FollowBroker(groupsFollowed bool) error {
	if p.Writer.SavedState().Broker.Diverged == 0 {
		return nil
	}
	if err := p.producers.FollowBroker(); err != nil || !groupsFollowed {
		return err
	}
	return p.Writer.UpdateState(func(state *sidefile.State) { state.Broker.Diverged = 0 })
}
