package sidefile_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/log/logerr"
)

// store writes data, and then extends the file with so many zeros.
func store(t *testing.T, data []byte, zeros int64) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(path, int64(len(data))+zeros); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestLargeFilesOfProducersAreReadWholeUnlessGarbled(t *testing.T) {
	entries := make([]byte, vfs.TrustedBytes)
	sum := crc32.Checksum(entries, crc32.MakeTable(crc32.Castagnoli))
	for name, c := range map[string]struct {
		data []byte
		read func(vfs.FS, string) ([]byte, error)
	}{
		"producers": {sidefile.Producers{All: make([]sidefile.Producer, vfs.TrustedBytes/100)}.Marshal(), sidefile.ReadProducers},
		"snapshot":  {slices.Concat(binary.BigEndian.AppendUint32([]byte{0, 1}, sum), entries), sidefile.ReadSnapshot},
	} {
		if got, err := c.read(vfs.Host, store(t, c.data, 0)); err != nil || !bytes.Equal(got, c.data) {
			t.Errorf("%s: read %d of %d bytes: %v", name, len(got), len(c.data), err)
		}
		if got, err := c.read(vfs.Host, store(t, c.data, 5)); err != nil || got != nil {
			t.Errorf("%s: read %d garbled bytes: %v", name, len(got), err)
		}
	}
}

func TestLargeCheckpointIsReadWholeUnlessGarbled(t *testing.T) {
	want, topic := sidefile.Checkpoint{}, strings.Repeat("t", 249)
	for id := range 65 << 20 / len(topic) {
		want[sidefile.TopicPartition{Topic: topic, Partition: id}] = 1
	}
	if got, err := sidefile.ReadCheckpoint(vfs.Host, store(t, want.Marshal(), 0)); err != nil || len(got) != len(want) {
		t.Errorf("read %d of %d entries: %v", len(got), len(want), err)
	}
	if _, err := sidefile.ReadCheckpoint(vfs.Host, store(t, nil, 2*vfs.TrustedBytes)); !errors.Is(err, vfs.ErrWrongKind) || !errors.Is(err, logerr.ErrCorrupt) {
		t.Errorf("a file of zeros gave %v", err)
	}
}

func TestLargeListOfAbortsIsReadAsFarAsItRises(t *testing.T) {
	want := make([]sidefile.Abort, vfs.TrustedBytes/30)
	for i := range want {
		want[i] = sidefile.Abort{First: int64(2 * i), Marker: int64(2*i + 1)}
	}
	if got, err := sidefile.ReadAborts(vfs.Host, store(t, sidefile.MarshalAborts(want), 1000)); err != nil || !slices.Equal(got, want) {
		t.Fatalf("read %d of %d entries: %v", len(got), len(want), err)
	}
}
