package log_test

import (
	"strings"
	"testing"

	"github.com/furrow/furrow/log"
)

func TestTheLongestNameWithTheMostPartitionsIsUsable(t *testing.T) {
	sweep(t)
	dir, _ := mountOwn(t, "-t", "tmpfs", "-o", "size=200m,huge=never", "tmpfs") // a disk takes too long
	name := strings.Repeat("n", 249)
	s := openStore(t, dir, log.Options{})
	wantErr(t, errOf(s.EnsureTopic(name+"n", log.Config{Partitions: 10_000})), log.ErrInvalid)
	wantErr(t, errOf(s.EnsureTopic(name, log.Config{Partitions: 10_001})), log.ErrTooLarge)
	topic, err := s.EnsureTopic(name, log.Config{Partitions: 10_000})
	check(t, err)
	want := appendAll(t, topic.Partitions()[9999], recordOfSize(t, 100))
	check(t, s.Close())
	topic, err = openStore(t, dir, log.Options{MaxOpenSegments: 1}).Topic(name)
	check(t, err)
	wantLog(t, topic.Partitions()[9999], want)
}
