// Package logtest runs the real store on a simulated disk, so that a test needs no files,
// and can cut the power or fill the disk. It works under [testing/synctest].
package logtest

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log"
)

// Disk is a disk in memory that holds one store. It takes about twice the memory of what
// is stored. It is safe for concurrent use.
type Disk struct {
	mu      sync.Mutex  // guards the rest
	medium  *simfs.Disk // nil once closed
	dir     string
	unmount func()
	stores  []*log.Store // opened since the last power cut
	fills   int          // that have not been undone
}

// NewDisk returns an empty disk of unlimited size. [Disk.Close] frees it.
func NewDisk() *Disk {
	d := new(Disk)
	d.mount(simfs.New(simfs.Traits{Plain: true}, 0)) // mappings and space allocated ahead would only take memory
	return d
}

func (d *Disk) mount(medium *simfs.Disk) {
	path, unmount := medium.Mount()
	d.medium, d.dir, d.unmount = medium, filepath.Join(path, "store"), unmount
}

// Open is [log.Open] for the disk's store. As on a real disk, there can be one writer and
// any number of read-only stores. Options.Dirs must be empty.
func (d *Disk) Open(opts log.Options) (*log.Store, error) {
	if len(opts.Dirs) > 0 {
		return nil, fmt.Errorf("logtest: %w: Options.Dirs would put partitions on real disks", log.ErrInvalid)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.medium == nil {
		return nil, fmt.Errorf("logtest: the disk: %w", log.ErrClosed)
	}
	store, err := log.Open(d.dir, opts)
	if err == nil {
		d.stores = append(d.stores, store)
	}
	return store, err
}

// PowerCut loses all that has not been synced, and closes the open stores without letting
// them write. Calls that are under way may fail with any error, and later ones fail with
// [log.ErrClosed]. The next [Disk.Open] recovers the store.
func (d *Disk) PowerCut() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.medium == nil {
		return
	}
	size, _ := d.medium.Free(d.dir) // without a store, a full disk stays full
	d.medium.Unplug()
	size += d.medium.Used()
	_ = d.closeStores() // they cannot sync
	d.unmount()
	d.mount(d.medium.SyncedOnly())
	if d.fills > 0 {
		d.medium.SetFree(max(size-d.medium.Used(), 0))
	}
}

// Fill takes all the free space, as another program might, until the returned function is
// called. That lasts through a power cut. What the store then deletes or loses, it can use again.
// The room that a store sets aside for a full disk outlasts a power cut too, so the next Open
// fails with [log.ErrFull] only if it has more to put back from the journal than fits there.
func (d *Disk) Fill() (undo func()) {
	d.addFills(1)
	return sync.OnceFunc(func() { d.addFills(-1) })
}

func (d *Disk) addFills(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fills += n
	switch {
	case d.medium == nil:
	case n > 0:
		d.medium.SetFree(0)
	case d.fills == 0:
		d.medium.SetFree(-1)
	}
}

// Close closes the stores that are still open, and frees the disk. A second Close does nothing.
func (d *Disk) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.medium == nil {
		return nil
	}
	err := d.closeStores()
	d.unmount()
	d.medium = nil
	return err
}

func (d *Disk) closeStores() (err error) {
	for _, store := range d.stores {
		err = errors.Join(err, store.Close())
	}
	d.stores = nil
	return err
}
