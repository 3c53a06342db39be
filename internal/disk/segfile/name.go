package segfile

import (
	"errors"
	"fmt"

	"github.com/furrow/furrow/log/logerr"
)

// String returns the name of the partition, such as "orders-0".
func (d *Dir) String() string { return fmt.Sprintf("%s-%d", d.Topic, d.Partition) }

// Name makes err say which partition it is about, unless it does already.
func (d *Dir) Name(err error) error {
	if err == nil || d.isNamedIn(err) {
		return err
	}
	return &namedError{d, err}
}

func (d *Dir) isNamedIn(err error) bool {
	is := func(topic string, partition int) bool { return topic == d.Topic && partition == d.Partition }
	if e, ok := errors.AsType[*namedError](err); ok {
		return is(e.dir.Topic, e.dir.Partition)
	}
	if e, ok := errors.AsType[*logerr.CorruptError](err); ok {
		return is(e.Topic, e.Partition)
	}
	if e, ok := errors.AsType[*logerr.RangeError](err); ok {
		return is(e.Topic, e.Partition)
	}
	return false
}

type namedError struct {
	dir *Dir
	err error
}

func (e *namedError) Error() string { return fmt.Sprintf("%v: %v", e.dir, e.err) }

func (e *namedError) Unwrap() error { return e.err }
