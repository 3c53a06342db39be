package crashtest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// smallJournal is a cap under which each of the journal's files has 4 KiB.
const smallJournal = 512 << 10

// spread is a store whose one topic has many partitions, perhaps on several disks. It
// remembers what became of each write. Its methods are safe for concurrent use, but for close.
type spread struct {
	dataDirs
	disk       *simfs.Disk
	store      *log.Store
	partitions []*log.Partition
	unmount    func()

	mu       sync.Mutex // guards the rest
	writes   int
	outcomes outcomes
}

// outcomes says of a write whether it must be there, or must not. Its name, which is the value
// of its records, ends in the partitions that it went to.
type outcomes map[string]bool

func openSpread(t *testing.T, disk *simfs.Disk, disks int, opts log.Options, config log.Config) *spread {
	t.Helper()
	s := &spread{dataDirs: newDataDirs(disks), disk: disk, outcomes: outcomes{}}
	s.unmount = sync.OnceFunc(vfs.Mount(s.top, disk))
	opts.Dirs, opts.Logger = s.dirs[1:], silent
	var err error
	s.store, err = log.Open(s.dirs[0], opts)
	check(t, err)
	t.Cleanup(func() { _ = s.close() })
	topic, err := s.store.EnsureTopic("t", config)
	check(t, err)
	s.partitions = topic.Partitions()
	return s
}

// close frees the store's path for a crashed disk.
func (s *spread) close() error {
	defer s.unmount()
	return s.store.Close()
}

// write appends to one partition, or to several in a transaction.
func (s *spread) write(to ...int) (err error) {
	s.mu.Lock()
	s.writes++
	name := fmt.Sprint(s.writes, to)
	s.mu.Unlock()
	rec := log.Record{Key: []byte{probeKey}, Value: []byte(name)}
	if len(to) == 1 {
		_, err = s.partitions[to[0]].Append(rec)
	} else {
		err = s.store.Update(func(tx *log.Tx) (err error) {
			for _, i := range to {
				err = errors.Join(err, tx.Append(s.partitions[i], rec))
			}
			return err
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.Is(err, log.ErrFailed) {
		s.outcomes[name] = err == nil
	}
	return err
}

// crashed is a disk, and what had been promised by the time of its crash.
type crashed struct {
	disk     *simfs.Disk
	outcomes outcomes
}

func (s *spread) promised() outcomes {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.outcomes)
}

func (s *spread) cut(seed uint64) crashed {
	promised := s.promised()
	return crashed{s.disk.PowerCut(seed), promised}
}

func (s *spread) kill() crashed {
	promised := s.promised()
	return crashed{s.disk.Kill(), promised}
}

// writesIn returns the partitions in which each write is found.
func writesIn(store *log.Store) (map[string][]int, error) {
	found := map[string][]int{}
	for i, p := range store.Topics()[0].Partitions() {
		for rec, err := range p.Records(log.Oldest) {
			if err != nil {
				return nil, err
			}
			found[string(rec.Value)] = append(found[string(rec.Value)], i)
		}
	}
	return found, nil
}

// heldBy requires that a store has each write whole or not at all, and as promised.
func (o outcomes) heldBy(store *log.Store) (map[string][]int, error) {
	found, err := writesIn(store)
	if err != nil {
		return nil, err
	}
	for name, partitions := range found {
		if !strings.HasSuffix(name, fmt.Sprint(partitions)) {
			return nil, fmt.Errorf("write %s is in %v", name, partitions)
		}
	}
	for name, must := range o {
		if must != (found[name] != nil) {
			return nil, fmt.Errorf("write %s succeeded: %t, and is in %v", name, must, found[name])
		}
	}
	return found, nil
}

// read opens the store on a crashed disk, and holds it to the promises.
func (s *spread) read(c crashed, opts log.Options) (map[string][]int, error) {
	defer vfs.Mount(s.top, c.disk)()
	opts.Logger = silent
	store, err := log.Open(s.dirs[0], opts)
	if err != nil {
		return nil, err
	}
	found, err := c.outcomes.heldBy(store)
	return found, errors.Join(err, store.Close(), c.disk.Misuse())
}

// recover requires that Verify, a reader and then a writer find the same, and all that was promised.
func (s *spread) recover(t *testing.T, c crashed, opts log.Options) error {
	unmount := vfs.Mount(s.top, c.disk)
	_, err := log.Verify(t.Context(), s.dirs[0], log.VerifyOptions{})
	unmount()
	if err != nil {
		return fmt.Errorf("verifying: %w", err)
	}
	seen, err := s.read(c, log.Options{ReadOnly: true})
	if err != nil {
		return fmt.Errorf("read-only: %w", err)
	}
	recovered, err := s.read(c, opts)
	if err != nil {
		return fmt.Errorf("writable: %w", err)
	}
	if !maps.EqualFunc(seen, recovered, slices.Equal) {
		return fmt.Errorf("a reader finds %v, and a writer %v", seen, recovered)
	}
	return nil
}

// mustRecover closes the store, and recovers each of the crashed disks.
func (s *spread) mustRecover(t *testing.T, crashes ...crashed) {
	t.Helper()
	s.disk.Intercept(nil)
	_ = s.close() // it may have failed
	for _, c := range crashes {
		check(t, s.recover(t, c, log.Options{}))
	}
}
