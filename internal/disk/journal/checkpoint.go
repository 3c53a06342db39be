package journal

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/log/logerr"
)

// retryAfter is how long the journal rests after it has failed.
const retryAfter = time.Second

func checkpoint(members []*Member) error {
	return cmp.Or(parallel.Each(members, func(m *Member) error { return m.Checkpoint() })...)
}

// checkpointSpare frees the spare file. If a member has failed, the journal holds the only
// safe copy of its entries, and the file is kept as it is until the store is reopened.
func (j *Journal) checkpointSpare() {
	j.checkpointMu.Lock()
	defer j.checkpointMu.Unlock()
	j.filesMu.Lock()
	spare, members := j.spare, j.spare.members
	j.filesMu.Unlock()
	if len(members) == 0 || checkpoint(members) != nil {
		return
	}
	j.filesMu.Lock()
	defer j.filesMu.Unlock()
	spare.members = nil
}

// recoverFrom starts the journal afresh after a flush has failed, since nothing that
// follows a bad block can be read. It needs filesMu.
func (j *Journal) recoverFrom(cause error) {
	j.suspend()
	if !errors.Is(cause, errFull) {
		j.mu.Lock()
		j.notBefore = time.Now().Add(retryAfter)
		j.mu.Unlock()
	}
	if !errors.Is(cause, errFull) && !errors.Is(cause, logerr.ErrFull) {
		j.config.Logger.Warn("cannot write the journal, so partitions sync their own segments for now", "store", j.config.Dir, "error", cause)
	}
	j.background.Go(func() {
		if err := j.Clear(); err != nil {
			j.config.Logger.Warn("cannot empty the journal, so partitions sync their own segments until the store is reopened",
				"store", j.config.Dir, "error", err)
		}
	})
}

// suspend refuses new entries, and gives up those that are pending. It needs filesMu.
func (j *Journal) suspend() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.current.list(j.pending.members)
	j.pending, j.suspended = block{}, true
}

// Clear has the members sync all that the journal holds, and durably removes its files.
// The caller holds no writer's lock. After an error the journal takes no entries until a
// Clear succeeds.
func (j *Journal) Clear() error {
	j.checkpointMu.Lock()
	defer j.checkpointMu.Unlock()
	j.filesMu.Lock()
	j.suspend()
	members := slices.Concat(j.spare.members, j.current.members)
	j.hasFiles = j.hasFiles || len(members) > 0 // even a flush that has failed may have made one
	j.filesMu.Unlock()
	if err := checkpoint(members); err != nil {
		return err
	}
	j.forgetFiles()
	if j.hasFiles {
		if err := Remove(j.config.FS, j.config.Dir); err != nil {
			return err
		}
	}
	j.hasFiles = false
	j.mu.Lock()
	defer j.mu.Unlock()
	j.suspended = false
	return nil
}

func (j *Journal) forgetFiles() {
	j.filesMu.Lock()
	defer j.filesMu.Unlock()
	j.current.forget()
	j.spare.forget()
}

// CloseDescriptor is for a member that has become idle. The next flush opens the file again.
func (j *Journal) CloseDescriptor() {
	j.filesMu.Lock()
	defer j.filesMu.Unlock()
	j.current.closeDescriptors()
}

// Close comes after the members have been closed. It removes the files, unless a member
// that has failed needs them. The next open deals with any that stay.
func (j *Journal) Close() {
	if err := j.Clear(); err != nil && !errors.Is(err, logerr.ErrFailed) {
		j.config.Logger.Warn("cannot remove the journal", "store", j.config.Dir, "error", err)
	}
	j.background.Wait() // until Clear, a late waiter could still flush, and start more
	j.forgetFiles()
}
