package soak

import (
	"context"
	"encoding/gob"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/furrow/furrow/log"
)

// reporter is the child's end of the pipe. It buffers nothing, so the parent gets every
// report that was sent before a kill, in the order of real time.
type reporter struct {
	lastID   atomic.Uint64
	stopping atomic.Bool

	mu      sync.Mutex
	encoder *gob.Encoder
}

func newReporter(w io.Writer, life uint64) *reporter {
	r := &reporter{encoder: gob.NewEncoder(w)}
	r.lastID.Store(life << 32)
	return r
}

func (r *reporter) newID() recordID { return recordID(r.lastID.Add(1)) }

func (r *reporter) send(message report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	check(r.encoder.Encode(message))
}

// Write takes a line from the logger.
func (r *reporter) Write(line []byte) (int, error) {
	r.send(report{Warning: string(line)})
	return len(line), nil
}

func (r *reporter) did(k kind) { r.send(report{Did: k}) }

func (r *reporter) saw(sightings []sighting, by ...group) {
	r.send(report{Saw: &reading{Groups: by, Sightings: sightings}})
}

func (r *reporter) begin(req request) (op uint64) {
	req.Op = r.lastID.Add(1)
	req.At = time.Now()
	r.send(report{Began: &req})
	return req.Op
}

// end reports that op has succeeded, or been refused with an error that ok allows.
func (r *reporter) end(op uint64, offsets []int64, err error, expected ...error) (success bool) {
	if !r.ok(err, expected...) {
		r.endAs(op, refused)
		return false
	}
	r.endAs(op, succeeded, offsets...)
	return true
}

func (r *reporter) endAs(op uint64, o outcome, offsets ...int64) {
	r.send(report{Ended: &result{Op: op, Outcome: o, At: time.Now(), Offsets: offsets}})
}

// ok reports whether err is nil. It fails for an error that is neither expected nor
// due to the child's stopping.
func (r *reporter) ok(err error, expected ...error) bool {
	stopped := r.stopping.Load() && isAny(err, log.ErrClosed, context.Canceled)
	if !stopped && !isAny(err, expected...) {
		check(err)
	}
	return err == nil
}
