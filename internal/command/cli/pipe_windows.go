package cli

import (
	"errors"
	"io"

	"golang.org/x/sys/windows"
)

const endOfInputKeys = "Ctrl-Z and Enter"

func isBrokenPipe(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA)
}

// readerGone cannot tell on Windows, where the next write finds out.
func readerGone(io.Writer) bool { return false }
