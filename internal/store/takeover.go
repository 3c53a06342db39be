package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/engine/partition"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log/logerr"
)

// takeover is one opening of a store for writing.
type takeover struct {
	env   *partition.Env
	disks *diskSet
	set   *topicSet

	// What the survey has found.
	root   *catalog.Root
	topics []surveyed
}

// takeOver locks the store and recovers it. All is planned before anything
// changes, so a store that is refused stays as it was.
func takeOver(set *topicSet) error {
	o := &takeover{env: set.env, disks: set.disks, set: set}
	for _, step := range []func() error{
		o.refuseUntouched,
		o.lock,
		o.disks.recoverBackup,
		o.survey,
		o.restoreStrays,
		o.replayUncounted,
		o.prepareDisks,
		o.raiseFormat,
		o.openPartitions,
		o.retireJournals,
		o.saveCatalog,
		o.markDisks,
		o.removeKafkaFiles,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	o.disks.journals.start()
	o.removeScratchFiles()
	o.finishPending()
	set.foldCatalog()
	set.checkpointStarts()
	o.env.Space.Refill()
	defer o.env.Cleaner.Scheduler.Opened()
	return o.recoverState()
}

// refuseUntouched looks for a reason to refuse a directory that has no lock file
// yet, since even that file would be a change.
func (o *takeover) refuseUntouched() error {
	hasLockFile := func() bool {
		there, _ := vfs.Exists(o.env.FS, o.disks.path(lockName))
		return there
	}
	if hasLockFile() {
		return nil
	}
	err := o.survey()
	// A writer that has come since may have been caught halfway through marking its disks.
	if errors.Is(err, logerr.ErrFormat) || errors.Is(err, logerr.ErrInvalid) && !hasLockFile() {
		return err
	}
	return nil
}

func (o *takeover) lock() error {
	if err := o.disks.lock(o.disks.main); err != nil {
		return err
	}
	return o.disks.anchors.add(o.env.FS, o.disks.main)
}

// survey plans the recovery of every partition.
func (o *takeover) survey() (err error) {
	o.root, err = o.disks.discover(catalog.NewID)
	if err != nil {
		return err
	}
	o.topics, err = survey(o.env.FS, o.root, false, func(catalog.Topic) bool { return false })
	return err
}

// restoreStrays plans anew the partitions that it gives their names back.
func (o *takeover) restoreStrays() (err error) {
	if len(o.root.Strayed) == 0 {
		return nil
	}
	if err := replayStrays(o.env.Space.FS, o.root); err != nil {
		return err
	}
	if err := o.root.RestoreStrayed(); err != nil {
		return err
	}
	o.topics, err = survey(o.env.FS, o.root, false, func(catalog.Topic) bool { return false })
	return err
}

// replayUncounted puts back what a power cut has taken before the cap applies, since the
// store must open even if that has been lowered. The state log has its turn later.
func (o *takeover) replayUncounted() error {
	for _, t := range o.topics {
		for i := 0; i < len(t.plans) && t.entry.Name != catalog.StateTopic; i++ {
			err := t.plans[i].Replay(o.env.Space.FS)
			if err != nil && !errors.Is(err, logerr.ErrFull) { // Apply tries again, with the reserve
				return err
			}
		}
	}
	return nil
}

// prepareDisks leaves every directory locked, anchored, counted towards the cap, and synced.
func (o *takeover) prepareDisks() error {
	warnOfCopies(o.env.Logger, o.root)
	if err := o.disks.claimFresh(o.root); err != nil {
		return err
	}
	for _, d := range o.disks.extra {
		if err := o.disks.anchors.add(o.env.FS, d.Path); err != nil {
			return err
		}
	}
	for _, dir := range o.disks.paths() {
		restrict(o.env.Logger, dir, o.disks.mode)
	}
	if err := o.env.Space.Add(o.disks.paths()); err != nil {
		return err
	}
	// The last writer may have died between changing a name here and syncing it.
	for _, dir := range o.disks.paths() {
		if err := vfs.SyncDir(o.env.FS, dir); err != nil {
			return err
		}
	}
	return nil
}

// raiseFormat shuts earlier releases out, before anything is written that they would misread.
func (o *takeover) raiseFormat() error {
	if !o.root.Catalog.Outdated {
		return nil
	}
	err := catalog.RaiseFormat(o.env.FS, o.disks.main, o.env.Space.Replace)
	if errors.Is(err, logerr.ErrFull) {
		raised, failure := catalog.RaiseFormatInPlace(o.env.FS, o.disks.main)
		if raised {
			return nil
		}
		err = errors.Join(err, failure)
	}
	if err != nil {
		return fmt.Errorf("raising the store's format: %w", err)
	}
	return nil
}

// openPartitions applies the plans, under a new epoch.
func (o *takeover) openPartitions() error {
	o.env.Writer.LeaderEpoch = nextEpoch(o.root, o.topics)
	o.disks.journals.add(o.disks.paths())
	for _, t := range stateLogLast(o.topics, func(t surveyed) string { return t.entry.Name }) {
		if err := o.set.openTopic(t); err != nil {
			return err
		}
	}
	return nil
}

// retireJournals comes before anything is appended.
func (o *takeover) retireJournals() error {
	unreplayed := slices.ContainsFunc(o.topics, func(t surveyed) bool {
		return slices.ContainsFunc(t.plans, func(p *recovery.Plan) bool { return p.Unreplayed })
	})
	lost, err := retireJournals(o.env.FS, o.root, unreplayed)
	for _, path := range lost {
		o.env.Logger.Error("the journal has records of a partition whose state file or segment is lost, or that Kafka has opened since; they are not replayed",
			"saved", path)
	}
	return err
}

// nextEpoch also heeds the partitions, since Kafka or a mirror's source may have
// stamped them, and furrow.json may be an older copy.
func nextEpoch(root *catalog.Root, topics []surveyed) int32 {
	last := int64(-1)
	if root.Dirs[0].Has(catalog.FileName) {
		last = int64(root.Catalog.Epoch)
	}
	for _, t := range topics {
		for _, plan := range t.plans {
			last = max(last, plan.Epoch)
		}
	}
	return int32(min(last+1, math.MaxInt32))
}

// saveCatalog saves the new epoch, and what else the survey has found.
func (o *takeover) saveCatalog() error {
	file := &o.set.catalog
	file.Catalog, file.hasChanges = o.root.Catalog, o.root.Dirs[0].Has(catalog.ChangesName)
	file.Epoch, file.FileMode = o.env.Writer.LeaderEpoch, cmp.Or(o.disks.mode, file.FileMode)
	if o.root.Changed {
		// A directory is new until a catalog knows of it.
		for _, dir := range o.disks.paths() {
			if err := vfs.SyncParents(o.env.FS, dir); err != nil {
				return err
			}
		}
	}
	err := file.save(o.env.Space.Replace)
	if errors.Is(err, logerr.ErrFull) && !o.root.Changed {
		o.env.Logger.Warn("no room to save the new epoch, so the next writer may get the same", "store", o.disks.main, "error", err)
		file.lacksEpoch = true
		return catalog.SyncChanges(o.env.FS, o.disks.main)
	}
	return err
}

func (o *takeover) markDisks() error { return o.disks.mark(o.set.catalog.Catalog) }

// removeKafkaFiles removes Kafka's record of what is on disk, now that it is imported.
// Kafka then checks the whole log if it comes back, and so do we afterwards.
func (o *takeover) removeKafkaFiles() error {
	for _, name := range o.root.KafkaFiles {
		if err := o.env.FS.Remove(o.disks.path(name)); err != nil {
			return err
		}
	}
	if len(o.root.KafkaFiles) == 0 {
		return nil
	}
	return vfs.SyncDir(o.env.FS, o.disks.main)
}

// removeScratchFiles removes what a crash has left of the replacement of a file.
func (o *takeover) removeScratchFiles() {
	for _, d := range o.root.Dirs {
		for _, name := range []string{catalog.FileName, catalog.MarkerName, sidefile.StartCheckpoint} {
			if d.Has(name + vfs.ScratchSuffix) {
				_ = o.env.FS.Remove(filepath.Join(d.Path, name+vfs.ScratchSuffix)) // it does no harm where it is
			}
		}
	}
}

// finishPending finishes the creations and deletions of topics that the catalog records.
func (o *takeover) finishPending() {
	for _, entry := range o.set.catalog.Topics() {
		var err error
		switch {
		case entry.Deleting:
			err = o.set.finishDelete(entry)
		case entry.Creating:
			err = o.set.finishCreate(entry)
		}
		if err != nil {
			o.env.Logger.Warn("cannot finish creating or deleting a topic", "topic", entry.Name, "error", err)
		}
	}
}

// recoverState leaves a store whose state is damaged open for all else.
func (o *takeover) recoverState() error {
	var engines []*partition.Writable
	for _, p := range partitionsOf(o.set.sorted()) {
		engines = append(engines, p.writable)
	}
	if log := o.set.stateLog(); log != nil {
		o.set.keeper.Attach(log.writable)
	}
	err := o.set.keeper.Recover(engines)
	if errors.Is(err, logerr.ErrCorrupt) {
		o.env.Logger.Error("groups and transactions cannot be used until the store is repaired", "store", o.disks.main, "error", err)
	} else if err != nil {
		return err
	}
	groupsFollowed := err == nil
	for _, p := range engines {
		if err := p.FollowBroker(groupsFollowed); err != nil {
			o.env.Logger.Warn("cannot record that the groups and producers have followed Kafka, so the next open takes them back again",
				"partition", p.String(), "error", err)
		}
		for _, open := range p.OpenTransactions() {
			o.env.Logger.Warn("a transaction is open, and readers and retention stop there until it ends or is aborted",
				"partition", p.String(), "producer", open.Producer.ID, "offset", open.First)
		}
	}
	return nil
}
