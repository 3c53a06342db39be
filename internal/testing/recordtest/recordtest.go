// Package recordtest compares and prints records for tests.
package recordtest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/furrow/furrow/log"
)

// Equal reports whether two records are the same. A nil key or value is not an empty one.
func Equal(a, b log.Record) bool {
	same := func(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }
	return a.Offset == b.Offset && a.Time.Equal(b.Time) && same(a.Key, b.Key) && same(a.Value, b.Value) &&
		slices.EqualFunc(a.Headers, b.Headers, func(a, b log.Header) bool {
			return a.Key == b.Key && same(a.Value, b.Value)
		})
}

// Describe prints a record on one line, with only the beginning of each key and value.
func Describe(r log.Record) string {
	show := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return fmt.Sprintf("%.32q (%d bytes)", b, len(b))
	}
	parts := []string{fmt.Sprintf("offset %d, time %s, key %s, value %s",
		r.Offset, r.Time.UTC().Format(time.RFC3339Nano), show(r.Key), show(r.Value))}
	for _, h := range r.Headers {
		parts = append(parts, fmt.Sprintf("header %q %s", h.Key, show(h.Value)))
	}
	return strings.Join(parts, ", ")
}
