package log

import (
	"errors"

	"github.com/furrow/furrow/internal/letter"
)

func init() { letter.Register(appendLetter) }

// appendLetter is a [letter.Appender].
func appendLetter(p *Partition, rec Record, finish func(*Tx) error) error {
	if finish == nil {
		// A plain append spares the topic a marker, so it is tried first.
		_, err := p.Append(rec)
		if err == nil {
			return p.Sync()
		}
		if !errors.Is(err, ErrTooLarge) {
			return err
		}
	}
	return p.store.Update(func(tx *Tx) error {
		if err := tx.appendUnlimited(p, rec); err != nil || finish == nil {
			return err
		}
		return finish(tx)
	})
}
