package vfs

import "github.com/furrow/furrow/log/logerr"

// MalformedError is a file that cannot be parsed. It matches ErrCorrupt.
type MalformedError struct{ Reason string }

func (e *MalformedError) Error() string { return logerr.ErrCorrupt.Error() + ": " + e.Reason }

func (e *MalformedError) Unwrap() error { return logerr.ErrCorrupt }
