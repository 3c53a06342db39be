package consumer

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/furrow/furrow/log"
)

// Under Retry.CountCrashes, each crash narrows down which record causes it:
//
//  1. A stream notes that it is running, and at a clean stop that it is not.
//  2. One that finds it was still running watches its first turns: their records are
//     noted as suspects before they begin.
//  3. One that finds suspects runs each alone, and notes the attempt before it begins.
//  4. One that finds such an attempt counts it as failed.

const (
	// minWatchedTurns are about what a worker gets through between two commits. Should the
	// record lie further on, the next crash is watched from where these have got to.
	minWatchedTurns = 4096

	// maxWatchedTasks bounds a watched turn, since each of its records may have to run alone.
	maxWatchedTasks = 128

	// maxSuspects keeps a note within its limit. Any others get their turn after a later crash.
	maxSuspects = 1 << 15
)

var errCrashed = errors.New("the process died during the attempt")

// crashNote is the part of a note for Retry.CountCrashes.
type crashNote struct {
	Running bool `json:"running,omitzero"`

	// So many more turns are watched, of those with a record below that offset.
	WatchTurns int   `json:"watchTurns,omitzero"`
	WatchBelow int64 `json:"watchBelow,omitzero"`

	Suspects []int64               `json:"suspects,omitempty"`
	Alone    map[int64]soleAttempt `json:"alone,omitempty"` // by offset; those that have not returned
}

// soleAttempt is an attempt beside which no other ran.
type soleAttempt struct {
	Attempt int    `json:"attempt"`
	Record  uint32 `json:"record"` // a checksum, as a power cut or truncation may give the offset to another
}

func checksum(rec *log.Record) uint32 {
	sum := crc32.ChecksumIEEE(binary.AppendVarint(nil, rec.Time.UnixMilli()))
	return crc32.Update(crc32.Update(sum, crc32.IEEETable, rec.Key), crc32.IEEETable, rec.Value)
}

// crashWatch is a stream's suspects. It is guarded by the engine's lock.
type crashWatch struct {
	suspects map[int64]struct{}  // were running at a crash, and have not returned since
	watched  map[*worker][]int64 // are running now
}

// watchForCrashes takes over from the last owner, and notes that s is running.
func (s *stream) watchForCrashes() {
	n := &s.note.Crashes
	s.crashes = &crashWatch{suspects: map[int64]struct{}{}, watched: map[*worker][]int64{}}
	for _, offset := range n.Suspects {
		s.crashes.suspects[offset] = struct{}{}
	}
	if n.Alone == nil {
		n.Alone = map[int64]soleAttempt{}
	}
	if n.Running {
		n.WatchTurns = max(minWatchedTurns, s.engine.opts.Window.Records)
		_, n.WatchBelow = s.lease.(*lease).partition.Bounds()
	}
	s.noteRunning(true)
}

// noteRunning also forgets the suspects that are stored as finished.
func (s *stream) noteRunning(running bool) {
	finished := func(offset int64) bool { return s.claim.Finished(log.OffsetRange{First: offset, Next: offset + 1}) }
	maps.DeleteFunc(s.crashes.suspects, func(offset int64, _ struct{}) bool { return finished(offset) })
	maps.DeleteFunc(s.note.Crashes.Alone, func(offset int64, _ soleAttempt) bool { return finished(offset) })
	s.note.Crashes.Running = running
	s.note.version++
}

func (c *crashWatch) listSuspects() []int64 {
	all := slices.Collect(maps.Keys(c.suspects))
	for _, offsets := range c.watched {
		all = append(all, offsets...)
	}
	slices.Sort(all)
	return all[:min(len(all), maxSuspects)]
}

func (t *task) isWatched() bool {
	s := t.read.stream
	return s.crashes != nil && s.note.Crashes.WatchTurns > 0 && t.record.Offset < s.note.Crashes.WatchBelow
}

func (t *task) isSuspect() bool {
	c := t.read.stream.crashes
	if c == nil || len(c.suspects) == 0 {
		return false
	}
	_, suspect := c.suspects[t.record.Offset]
	return suspect
}

// hasCrashed reports whether a suspect has an attempt that killed the process, and is not
// counted yet. That is then its current attempt.
func (t *task) hasCrashed() bool {
	last, found := t.read.stream.note.Crashes.Alone[t.record.Offset]
	if !found || last.Attempt < t.attempt() || last.Record != checksum(t.record) {
		return false
	}
	t.retry = &log.RetryState{Offset: t.record.Offset, Attempts: last.Attempt - 1}
	return true
}

// noteCleanStop tells the next owner that there has been no crash.
func (s *stream) noteCleanStop() {
	s.engine.lock()
	s.noteRunning(false)
	s.engine.unlock()
	_ = s.storeNote() // without it, the next owner only watches some turns
}
