//go:build !linux

package zerocopy

import "io"

func copyInKernel(io.Writer, io.ReaderAt, int64, int64) (int64, error) { return 0, nil }
