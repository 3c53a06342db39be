package fuzz

import (
	"math"
	"regexp"
	"strconv"
	"testing"

	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/segment"
)

// FuzzSegmentName checks that exactly the names that Name makes are parsed, so
// that no two files pass for one segment.
func FuzzSegmentName(f *testing.F) {
	for _, name := range []string{
		segment.Name(0, segment.Log), segment.Name(math.MaxInt64, ".log.swap"),
		"09223372036854775808.log", "+0000000000000000001.index", "1.log",
	} {
		f.Add(name)
	}
	shape := regexp.MustCompile(`^[0-9]{20}\.`)
	f.Fuzz(func(t *testing.T, name string) {
		base, suffix, ok := segment.ParseName(name)
		want := shape.MatchString(name) && name[:20] <= segment.Name(math.MaxInt64, "")
		if ok != want || ok && segment.Name(base, suffix) != name {
			t.Fatalf("ParseName(%q) = %d, %q, %v", name, base, suffix, ok)
		}
	})
}

// FuzzDirName does the same for the directories of partitions.
func FuzzDirName(f *testing.F) {
	for _, name := range []string{"orders-0", "a-b.c_d--2147483647", "t-2147483648", "t-01", "..-1", "a/b-1", "__furrow_state-0", "t-0.abc-delete"} {
		f.Add(name)
	}
	shape := regexp.MustCompile(`^([a-zA-Z0-9._-]{1,249})-(0|[1-9][0-9]*)$`)
	reserved := regexp.MustCompile(`^(\.\.?$|__furrow)`)
	f.Fuzz(func(t *testing.T, name string) {
		topic, partition, ok := catalog.ParseDirName(name)
		want := false
		if parts := shape.FindStringSubmatch(name); parts != nil {
			_, err := strconv.ParseInt(parts[2], 10, 32)
			want = err == nil && (!reserved.MatchString(parts[1]) || parts[1] == catalog.StateTopic)
		}
		if ok != want || ok && catalog.DirName(topic, partition) != name {
			t.Fatalf("ParseDirName(%q) = %q, %d, %v", name, topic, partition, ok)
		}
	})
}
