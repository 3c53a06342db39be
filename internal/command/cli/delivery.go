package cli

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/furrow/furrow/internal/base/parallel"
	"github.com/furrow/furrow/internal/command/recordio"
	"github.com/furrow/furrow/log"
)

const (
	deliveryBufferBytes = 64 << 10
	commitEvery         = time.Second
)

// delivery prints records for a group, and commits those that have arrived: that
// are written whole, and read from a pipe or synced in a file.
type delivery struct {
	out    output
	claims map[int]*log.Claim // by partition

	encoder *recordio.Writer // into buffer
	buffer  bytes.Buffer
	written int64 // bytes that out has taken
	err     error // of out

	inFlight  []printedRecord // in the order printed
	committed time.Time
}

// printedRecord is a record that is not known to have arrived.
type printedRecord struct {
	partition int
	next      int64 // the offset after it
	end       int64 // of its bytes in the output
}

func newDelivery(out output, opts recordio.WriterOptions, claims map[int]*log.Claim) *delivery {
	d := &delivery{out: out, claims: claims, committed: time.Now()}
	d.encoder = recordio.NewWriter(&d.buffer, opts)
	return d
}

func (d *delivery) Write(partition int, rec *log.Record) error {
	if d.err != nil {
		return d.err
	}
	if err := errors.Join(d.encoder.Write(partition, rec), d.encoder.Flush()); err != nil {
		return err
	}
	d.inFlight = append(d.inFlight, printedRecord{partition, rec.Offset + 1, d.written + int64(d.buffer.Len())})
	if d.buffer.Len() < deliveryBufferBytes {
		return nil
	}
	const maxInFlight = 1 << 20
	if err := d.Flush(); err != nil || time.Since(d.committed) < commitEvery && len(d.inFlight) < maxInFlight {
		return err
	}
	return d.commit()
}

func (d *delivery) Flush() error {
	if d.err == nil && d.buffer.Len() > 0 {
		var n int
		n, d.err = d.out.Write(d.buffer.Bytes())
		d.written += int64(n)
		d.buffer.Reset() // never filled again after an error, when a write may still refer to it
	}
	return d.err
}

// commit commits the records that have arrived.
func (d *delivery) commit() error {
	// A reader that leaves early, as head does, has read more than it has used.
	if errors.Is(d.err, errOutputClosed) || d.out.readerGone() {
		return nil
	}
	if file, ok := d.out.dst.(interface{ Sync() error }); ok && writesRegularFile(d.out.dst) {
		if err := file.Sync(); err != nil {
			d.inFlight = nil // a second sync could succeed without them
			return fmt.Errorf("the group stays at its last commit: %w", err)
		}
	}
	arrived, reached := d.written-d.out.unreadBytes(), map[int]int64{}
	for len(d.inFlight) > 0 && d.inFlight[0].end <= arrived {
		reached[d.inFlight[0].partition], d.inFlight = d.inFlight[0].next, d.inFlight[1:]
	}
	d.committed = time.Now()
	return d.commitOffsets(reached)
}

func (d *delivery) commitOffsets(offsets map[int]int64) error {
	// Commits that run at once share a sync.
	return errors.Join(parallel.Each(slices.Collect(maps.Keys(offsets)), func(partition int) error {
		return d.claims[partition].Commit(log.Progress{Offset: offsets[partition]})
	})...)
}

// finish commits all that arrives. If the cursors were read to their ends, the group
// also moves past any markers and gaps behind the last records.
func (d *delivery) finish(cursors []*cursor, readAll bool) error {
	d.out.awaitRead()
	if err := d.commit(); err != nil || !readAll || len(d.inFlight) > 0 {
		return err
	}
	ends := map[int]int64{}
	for _, c := range cursors {
		ends[c.partition.ID()] = c.end
	}
	return d.commitOffsets(ends)
}
