package sidefile

import (
	"bytes"
	"errors"
	"hash/crc32"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log/logerr"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stateAt returns a state that is told from others by its offset.
func stateAt(offset int64) State { return State{Recovery: Point{Offset: offset, Segment: offset}} }

func garbled(data []byte) []byte {
	data = bytes.Clone(data)
	data[envelopeHeaderLen+1] ^= 1
	return data
}

// envelope returns an intact envelope of any version and body.
func envelope(tag string, version uint16, body []byte) []byte {
	data := be.AppendUint16(be.AppendUint16([]byte(tag), version), uint16(len(body)))
	data = append(data, body...)
	return be.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func bodyOf(data []byte) []byte { return data[envelopeHeaderLen : len(data)-checksumLen] }

func TestWhichSlotCounts(t *testing.T) {
	t.Parallel()
	const none = -1
	at := func(sequence uint64, offset int64) []byte { return wrap(stateTag, slot{sequence, stateAt(offset)}) }
	for _, c := range []struct {
		name          string
		first, second []byte
		want          int64
		err           error
	}{
		{"the second is newer", at(0, 10), at(1, 20), 20, nil},
		{"the first is newer", at(2, 30), at(1, 20), 30, nil},
		{"the sequence has wrapped around", at(0, 30), at(math.MaxUint64, 20), 30, nil},
		{"only one was written", at(0, 10), nil, 10, nil},
		{"the newer is garbled", garbled(at(2, 30)), at(1, 20), 20, nil},
		{"the newer is torn", at(0, 10), at(1, 20)[:30], 10, nil},
		{"the newer is in the wrong slot", at(0, 10), at(2, 20), 10, nil},
		{"the newer starts after its end", at(0, 10), wrap(stateTag, slot{1, State{Start: 1}}), 10, nil},
		{"both are garbled", garbled(at(0, 10)), garbled(at(1, 20)), none, nil},
		{"one is of a newer version", at(2, 10), envelope(stateTag, version+1, bodyOf(at(1, 20))), none, logerr.ErrFormat},
	} {
		data := make([]byte, slotStride)
		copy(data, c.first)
		got, ok, err := ParseState(slices.Concat(data, c.second))
		if !errors.Is(err, c.err) || ok != (c.want != none) || ok && got != stateAt(c.want) {
			t.Errorf("%s: got offset %d (%t, %v), want %d (%v)", c.name, got.Recovery.Offset, ok, err, c.want, c.err)
		}
	}
}

func readState(t *testing.T, disk *simfs.Disk) *StateFile {
	t.Helper()
	f, err := ReadState(disk, "/")
	check(t, err)
	return f
}

// The second save is by a process whose predecessor died before its own sync, so the
// slot that it overwrites is the only one known to be on disk.
func TestAPowerCutDuringSavesLeavesOneOfTheStates(t *testing.T) {
	t.Parallel()
	disk, rng := simfs.New(simfs.Traits{}, 0), seeded.Rand(t)
	check(t, vfs.Replace(disk, filepath.Join("/", StateName), stateAt(1).Marshal()))
	var killed *simfs.Disk
	disk.Intercept(func(call simfs.Call) error {
		if call.Op == simfs.Sync {
			killed = disk.Kill()
		}
		return nil
	})
	check(t, readState(t, disk).Save(stateAt(2)))

	var crashed []*simfs.Disk
	killed.Intercept(func(call simfs.Call) error {
		for i := 0; i < 100 && call.Op == simfs.Sync; i++ {
			crashed = append(crashed, killed.PowerCut(rng.Uint64()))
		}
		return nil
	})
	check(t, readState(t, killed).Save(stateAt(3)))
	for _, disk := range crashed {
		if got, ok := readState(t, disk).State(); !ok || !slices.Contains([]State{stateAt(1), stateAt(2), stateAt(3)}, got) {
			t.Fatalf("during a save, a power cut leaves %+v (%t)", got, ok)
		}
	}
	if got, _ := readState(t, killed.PowerCut(rng.Uint64())).State(); got != stateAt(3) {
		t.Errorf("after a save, a power cut leaves %+v", got)
	}
}

func TestOnlyTheFirstSaveNeedsSpace(t *testing.T) {
	t.Parallel()
	disk := simfs.NewSized(simfs.Ext4, 1<<20)
	f := readState(t, disk)
	check(t, f.Save(stateAt(1)))
	disk.SetFree(0)
	check(t, f.Save(stateAt(2)))
	check(t, f.Save(stateAt(3)))
	if got, _ := readState(t, disk).State(); got != stateAt(3) {
		t.Errorf("got %+v", got)
	}
}

func TestSaveTwiceFillsBothSlotsOnce(t *testing.T) {
	t.Parallel()
	disk := simfs.New(simfs.Traits{}, 0)
	f := readState(t, disk)
	check(t, f.Save(stateAt(1)))
	check(t, f.SaveTwice(stateAt(2)))
	for i := range 2 {
		data := disk.Files("/")[StateName]
		data[i*slotStride] ^= 1
		if got, _, err := ParseState(data); err != nil || got != stateAt(2) {
			t.Errorf("without slot %d: got %+v, %v", i, got, err)
		}
	}
	changes := disk.Changes()
	check(t, readState(t, disk).SaveTwice(stateAt(2)))
	if disk.Changes() != changes {
		t.Error("a state that both slots have was written again")
	}
}
