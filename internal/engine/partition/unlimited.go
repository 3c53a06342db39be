package partition

import (
	"errors"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

// PrepareUnlimited is [Partition.Prepare] for a record that only the format limits
// in size, and not the partition's settings.
func (p *Partition) PrepareUnlimited(rec batch.Record) (*Write, error) {
	w, err := p.Prepare(Condition{}, []batch.Record{rec})
	if !errors.Is(err, logerr.ErrTooLarge) {
		return w, err
	}
	encoding := p.settings.Load().Encoding
	encoding.MaxSize = batch.MaxSize
	w.batch, err = encoding.Append(nil, 0, w.now, rec)
	return w, p.name(err)
}
