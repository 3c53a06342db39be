//go:build !linux

package cli

import "io"

// unreadBytes cannot look into a pipe from its writing end here.
func unreadBytes(io.Writer) int64 { return 0 }
