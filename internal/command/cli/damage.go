package cli

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/furrow/furrow/log"
)

// skipper reports the damage that consume's readers go past.
type skipper struct {
	stderr  io.Writer
	mu      sync.Mutex // followed partitions are read at the same time
	skipped int
}

func (s *skipper) skip(damage *log.CorruptError) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.skipped++
	notify(s.stderr, escapedLine("furrow: skipped "+damage.Error()))
	return true
}

// outcome makes skipped damage a failure, and says what to do about any damage.
// The readers have stopped.
func (s *skipper) outcome(dir string, err error) error {
	if s.skipped > 0 {
		err = errors.Join(err, fmt.Errorf("skipped %w in %s", log.ErrCorrupt, counted(s.skipped, "place")))
	}
	return explainDamage(dir, err)
}

func explainDamage(dir string, err error) error {
	if !errors.Is(err, log.ErrCorrupt) {
		return err
	}
	return fmt.Errorf("%w\n'furrow verify %s' lists all damage, and 'furrow repair %[2]s' sets it aside", err, dir)
}
