package crashtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing/synctest"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
)

// image is a crashed disk that awaits its check.
type image struct {
	disk *simfs.Disk
	moment
	where string // the call that was about to happen
}

// storePath is two levels down, so that Open has parents to create.
func storePath(mountPoint string) string { return filepath.Join(mountPoint, "var", "data") }

var silent = slog.New(slog.DiscardHandler)

// visit opens the store on a disk, calls use, closes it, and checks that nothing
// is left open.
func visit(disk *simfs.Disk, readOnly bool, use func(store *log.Store, dir string) error) error {
	mountPoint, unmount := disk.Mount()
	defer unmount()
	store, err := log.Open(storePath(mountPoint), log.Options{ReadOnly: readOnly, Logger: silent})
	if err != nil {
		return err
	}
	synctest.Wait() // for what upkeep finds due
	if err := errors.Join(use(store, storePath(mountPoint)), store.Close(), disk.Misuse()); err != nil {
		return err
	}
	if n := disk.Handles(); n > 0 {
		return fmt.Errorf("%d handles outlive Close", n)
	}
	return nil
}

// survey returns what the store on a disk holds.
func survey(disk *simfs.Disk, readOnly bool, rng *rand.Rand) (all contents, err error) {
	changes := disk.Changes()
	err = visit(disk, readOnly, func(store *log.Store, _ string) error {
		all, err = readWithLookups(store, rng)
		return err
	})
	if readOnly && disk.Changes() != changes {
		return nil, errors.New("a read-only open has written")
	}
	return all, err
}

func readWithLookups(store *log.Store, rng *rand.Rand) (contents, error) {
	all, err := readAll(store)
	for _, t := range store.Topics() {
		for i, p := range t.Partitions() {
			if err == nil {
				err = checkLookups(p, all[t.Name()].partitions[i], rng.IntN)
			}
		}
	}
	return all, err
}

// inspector holds crashed disks to the promises in a history's ledger.
type inspector struct {
	plan   Plan
	focus  focus
	ledger *ledger
	states int // how many it has checked
}

// checkImage opens a crashed disk read-only and then writable, and sometimes
// crashes that recovery too.
func (in *inspector) checkImage(img image, rng *rand.Rand) error {
	in.states++
	if err := in.checkFiles(img); err != nil {
		return err
	}
	seen, err := survey(img.disk, true, rng)
	if errors.Is(err, log.ErrNotFound) && in.ledger.store.at(img.moment) != must {
		err = nil
	}
	if err == nil {
		err = in.ledger.check(seen, img.moment, false)
	}
	if err != nil {
		return fmt.Errorf("read-only: %w", err)
	}

	if err := in.checkExamination(img, seen, rng); err != nil {
		return err
	}

	thorough, compacting := rng.IntN(16) == 0, false
	var during []image
	var mu sync.Mutex
	img.disk.Intercept(func(call simfs.Call) error {
		mu.Lock() // upkeep may start before Open returns
		defer mu.Unlock()
		// A recovery that truncates is rare, and has the most to get wrong.
		compacting = compacting || call.Op == simfs.Create && strings.HasSuffix(call.Path, ".cleaned")
		truncates := strings.HasSuffix(call.Path, ".lost") || call.Op == simfs.Rename && strings.Contains(call.Path, segment.Log) && !compacting
		replays := in.focus == journaling && call.Op == simfs.Write && strings.HasSuffix(call.Path, segment.Log) && rng.IntN(16) == 0
		thorough = thorough || truncates || replays
		if thorough && call.Op.Changes() && len(during) < 24 {
			again := image{img.disk.Kill(), img.moment, describe(call)}
			if in.focus != tearing && rng.IntN(2) > 0 {
				again.disk, again.power = img.disk.PowerCut(rng.Uint64()), true
			}
			during = append(during, again)
		}
		return in.plan.skip(call)
	})
	var recovered contents
	var saved map[string][]byte
	err = visit(img.disk, false, func(store *log.Store, dir string) (err error) {
		img.disk.Intercept(nil)
		saved = lostFiles(img.disk, dir, store)
		for name := range img.disk.Files(dir) {
			if strings.HasPrefix(name, "furrow.journal") && strings.HasSuffix(name, ".lost") {
				return errors.New("the journal was set aside")
			}
		}
		if recovered, err = readWithLookups(store, rng); err != nil {
			return err
		}
		if err := in.ledger.check(recovered, img.moment, true); err != nil {
			return err
		}
		for name, want := range seen {
			got := recovered[name]
			for i := range min(len(got.partitions), len(want.partitions)) {
				if in.ledger.find(name, want).partitions[i].holes { // recovery writes the markers that are missing
					want.partitions[i].end = max(want.partitions[i].end, got.partitions[i].end)
				}
			}
			if !(contents{name: got}).sameRecords(contents{name: want}) {
				return fmt.Errorf("topic %s is not what the read-only open found", name)
			}
		}
		if err := cmp.Or(in.ledger.checkEpoch(store.Epoch(), img.moment), in.ledger.checkRepeats(store, recovered, img.moment)); err != nil {
			return err
		}
		if thorough {
			return in.checkAfterwards(img, store, dir, recovered, rng)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("writable: %w", err)
	}
	rng.Shuffle(len(during), func(i, j int) { during[i], during[j] = during[j], during[i] })
	for _, again := range during[:min(len(during), 6)] {
		if err := in.checkInterrupted(again, img.power == again.power, recovered, saved, rng); err != nil {
			return fmt.Errorf("after a crash in recovery, before %s: %w", again.where, err)
		}
	}
	return nil
}

// checkExamination now and then requires that Verify finds no damage in a disk whose journal
// has not been replayed, and that Repair keeps every promise.
func (in *inspector) checkExamination(img image, seen contents, rng *rand.Rand) error {
	if in.focus != journaling || len(seen) == 0 || rng.IntN(6) > 0 {
		return nil
	}
	disk := img.disk.Kill()
	mountPoint, unmount := disk.Mount()
	defer unmount()
	if _, err := log.Verify(context.Background(), storePath(mountPoint), log.VerifyOptions{}); err != nil {
		return fmt.Errorf("before any recovery: %w", err)
	}
	disk.Intercept(in.plan.skip)
	report, err := log.Repair(context.Background(), storePath(mountPoint), log.RepairOptions{})
	if err != nil {
		return fmt.Errorf("repairing: %w", err)
	}
	if len(report.Damage) > 0 {
		return nil // it has made gaps of the holes in an unsynced tail, to keep what follows them
	}
	m := img.moment
	m.power = true
	all, err := survey(disk.PowerCut(rng.Uint64()), false, rng)
	if err = cmp.Or(err, in.ledger.check(all, m, true)); err != nil {
		return fmt.Errorf("after a repair and a power cut: %w", err)
	}
	return nil
}

// checkFiles checks the promises that no read would show to be broken.
func (in *inspector) checkFiles(img image) error {
	mountPoint, unmount := img.disk.Mount()
	defer unmount()
	root, l := storePath(mountPoint), in.ledger
	if _, there := img.disk.Files(root)[sidefile.RecoveryCheckpoint]; there && l.kafka.at(img.moment) == mustNot {
		return errors.New("the checkpoint that Kafka would trust is back")
	}
	for _, t := range l.topics {
		for _, p := range t.partitions {
			if t.at(img.moment) != must {
				break
			}
			dir := filepath.Join(root, catalog.DirName(t.name, p.id))
			files := img.disk.Files(dir)
			state, valid, _ := sidefile.ParseState(files[sidefile.StateName])
			for _, f := range p.floors {
				if f.at(img.moment) == must && (!valid || state.Recovery.Offset < f.offset) {
					return fmt.Errorf("%s has the recovery point %+v, and damage below %d would pass for a torn tail", dir, state.Recovery, f.offset)
				}
			}
			if err := p.checkErasures(img, dir); err != nil {
				return err
			}
			for _, d := range p.damaged {
				if d.at(img.moment) == must && !holds(files, d.bytes) {
					return fmt.Errorf("%s has lost the bytes of a damaged batch", dir)
				}
			}
		}
	}
	return nil
}

func lostFiles(disk *simfs.Disk, dir string, store *log.Store) map[string][]byte {
	lost := map[string][]byte{}
	for _, t := range store.Topics() {
		for _, p := range t.Partitions() {
			name := catalog.DirName(t.Name(), p.ID())
			for file, data := range disk.Files(filepath.Join(dir, name)) {
				if strings.HasSuffix(file, ".lost") {
					lost[name+"/"+file] = data
				}
			}
		}
	}
	return lost
}

// checkInterrupted checks a disk that was crashed while it was being recovered.
// Unless that took away what the first crash had left, the outcome is the same.
func (in *inspector) checkInterrupted(img image, same bool, recovered contents, saved map[string][]byte, rng *rand.Rand) error {
	in.states++
	img.disk.Intercept(in.plan.skip)
	return visit(img.disk, false, func(store *log.Store, dir string) error {
		all, err := readWithLookups(store, rng)
		if err != nil || !same {
			return errors.Join(err, in.ledger.check(all, img.moment, true))
		}
		if !all.sameRecords(recovered) {
			return errors.New("the log differs from what an undisturbed recovery finds")
		}
		lost := lostFiles(img.disk, dir, store)
		for name, data := range saved {
			if !holds(lost, data) {
				return fmt.Errorf("the bytes that belong in %s are gone", name)
			}
		}
		if img.disk.Unsynced() {
			return in.checkAfterwards(img, store, dir, all, rng)
		}
		return nil
	})
}

func (c contents) sameRecords(other contents) bool {
	for name, t := range c {
		o := other[name]
		if len(t.partitions) != len(o.partitions) {
			return false
		}
		if t.config.Compact || t.config.RetainAge > 0 || t.config.RetainBytes > 0 {
			continue // upkeep has been at work on one of them
		}
		for i, p := range t.partitions {
			if q := o.partitions[i]; p.start != q.start || p.end != q.end || !reflect.DeepEqual(p.records, q.records) {
				return false
			}
		}
	}
	return len(c) == len(other)
}

// checkAfterwards verifies a recovered store, appends to it, and cuts the power
// again: all that recovery exposed must stay, with the new record behind it.
func (in *inspector) checkAfterwards(img image, store *log.Store, dir string, recovered contents, rng *rand.Rand) error {
	report, err := log.Verify(context.Background(), dir, log.VerifyOptions{})
	if err != nil && (!errors.Is(err, log.ErrCorrupt) || in.ledger.damage.at(img.moment) == mustNot) {
		return err
	}
	for _, t := range recovered {
		for _, c := range t.partitions {
			if len(c.damage) > 0 && len(report.Damage) == 0 {
				return fmt.Errorf("a reader meets damage that Verify does not report: %w", &c.damage[0])
			}
		}
	}
	var mu sync.Mutex
	var cuts []*simfs.Disk
	tries := 0
	dice := rand.New(rand.NewPCG(rng.Uint64(), 0))
	// A sync was left out that had something to do.
	atStake := in.plan.SkipSync != nil && in.focus == tearing && img.disk.Unsynced()
	img.disk.Intercept(func(call simfs.Call) error {
		mu.Lock()
		defer mu.Unlock()
		skipped := in.plan.skip(call)
		atStake = atStake || skipped != nil && img.disk.Pending(call.Path)
		if call.Op == simfs.Write && strings.HasSuffix(call.Path, segment.Log) {
			tries = 2
			if atStake {
				tries = 24
			}
		}
		for ; tries > 0 && call.Op == simfs.Sync && (strings.HasSuffix(call.Path, segment.Log) || isJournal(call.Path)); tries-- {
			cuts = append(cuts, img.disk.PowerCut(dice.Uint64()))
		}
		return skipped
	})
	want := contents{}
	for _, t := range store.Topics() {
		found := topicContents{}
		for i, p := range t.Partitions() {
			c := recovered[t.Name()].partitions[i]
			// It has the usual size, so that stale batches can line up behind it.
			probe := log.Record{Offset: c.end, Time: someTime(rng), Key: []byte{probeKey}, Value: make([]byte, 4+usualSize)}
			if rng.IntN(4) > 0 {
				if err := errors.Join(p.AppendAt(c.end, probe), p.Sync()); err != nil {
					return err
				}
				c.end, c.records = c.end+1, append(slices.Clip(c.records), probe)
			}
			found.partitions = append(found.partitions, c)
		}
		want[t.Name()] = found
	}
	img.disk.Intercept(nil)
	synctest.Wait() // for any call that is still being intercepted
	for i, disk := range append(cuts, img.disk.PowerCut(rng.Uint64())) {
		in.states++
		got, err := survey(disk, rng.IntN(2) == 0, rng)
		if i < len(cuts) {
			got.restoreProbes(want)
		}
		if err == nil && !got.sameRecords(want) {
			err = errors.New("the log is not what recovery exposed and what was appended")
		}
		if err != nil {
			return fmt.Errorf("after an append and another power cut: %w", err)
		}
	}
	return nil
}

const probeKey = 0xff

// restoreProbes adds the probes that a power cut before their sync may take.
func (c contents) restoreProbes(want contents) {
	for name, t := range c {
		for i := range min(len(t.partitions), len(want[name].partitions)) {
			got, full := &t.partitions[i], want[name].partitions[i]
			if n := len(full.records); got.end == full.end-1 && n > 0 && full.records[n-1].Key[0] == probeKey {
				got.end, got.records = full.end, append(got.records, full.records[n-1])
			}
		}
	}
}
