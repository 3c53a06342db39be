package consumer

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/furrow/furrow/log"
)

// note is what a stream leaves for the partition's next owner, in its claim.
type note struct {
	// LongestWait is at least as long as any wait that a handler has asked for.
	LongestWait time.Duration `json:"longestWait,omitzero"`

	Crashes crashNote `json:"crashes,omitzero"`
}

// noteKeeper stores a stream's note when it has changed.
type noteKeeper struct {
	note          // guarded by the engine's lock, as are the versions
	version       int
	storedVersion int

	mu sync.Mutex // held while storing, so that an older note never follows a newer one
}

// readNote takes a note that some other holder of the claim has left for none.
func readNote(claim *log.Claim) note {
	var n note
	if claim == nil || json.Unmarshal(claim.Note(), &n) != nil {
		return note{}
	}
	return n
}

// noteWait lets the next owner tell a wait that was asked for from a clock that was set back.
func (k *noteKeeper) noteWait(wait time.Duration) {
	if wait > k.LongestWait {
		k.LongestWait = max(wait, 2*wait) // with room to spare, so that few waits cost a write
		k.version++
	}
}

// storeNote returns once all changes to s's note are durable. Those who call it together
// share a write.
func (s *stream) storeNote() error {
	if s.claim == nil {
		return nil
	}
	e, k := s.engine, &s.note
	e.lock()
	wanted := k.version
	e.unlock()

	k.mu.Lock()
	defer k.mu.Unlock()
	data, version, err := s.encodeNote(wanted)
	if data != nil {
		err = s.claim.SetNote(data)
	}
	if err != nil {
		return fmt.Errorf("storing the note of %s-%d: %w", s.topic, s.partition, err)
	}
	e.lock()
	defer e.unlock()
	k.storedVersion = version
	return nil
}

// encodeNote returns s's note and its version, or no note if the wanted version is stored.
func (s *stream) encodeNote(wanted int) (data []byte, version int, err error) {
	s.engine.lock()
	defer s.engine.unlock()
	k := &s.note
	if k.storedVersion >= wanted {
		return nil, k.storedVersion, nil
	}
	n := k.note
	if s.crashes != nil {
		n.Crashes.Suspects = s.crashes.listSuspects()
	}
	data, err = json.Marshal(n)
	return data, k.version, err
}

// mustStoreNote reports whether the note is stored. If not, s halts, and unless that is
// for a truncation, Run stops.
func (s *stream) mustStoreNote() bool {
	err := s.storeNote()
	if err != nil {
		s.lockAndHalt()
		if !errors.Is(err, log.ErrTruncated) {
			s.engine.fail(err)
		}
	}
	return err == nil
}
