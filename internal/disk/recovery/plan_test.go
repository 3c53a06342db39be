package recovery_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/furrow/furrow/internal/disk/recovery"
	"github.com/furrow/furrow/internal/disk/sidefile"
	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/seeded"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment"
	"github.com/furrow/furrow/segment/batch"
)

const dir = "/t-0"

var identity = sidefile.Identity{Topic: [16]byte{1}}

// files is what a partition's directory holds, by name.
type files map[string][]byte

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// batches returns one batch for each offset in [from, to), all of one size.
func batches(from, to int64) (data []byte) {
	for offset := from; offset < to; offset++ {
		var err error
		data, err = batch.Encoding{}.Append(data, offset, 1, batch.Record{Key: []byte("key"), Value: []byte("value")})
		if err != nil {
			panic(err)
		}
	}
	return data
}

var batchSize = int64(len(batches(0, 1)))

// at returns the point before offset, in a segment that batches has made.
func at(base, offset int64) sidefile.Point {
	return sidefile.Point{Offset: offset, Segment: base, Position: (offset - base) * batchSize}
}

func logName(base int64) string { return segment.Name(base, segment.Log) }

func stateFile(state sidefile.State) []byte {
	state.Identity = identity
	return state.Marshal()
}

func pointAt(base, offset int64) []byte { return stateFile(sidefile.State{Recovery: at(base, offset)}) }

// garbled returns data with a byte of its nth batch changed.
func garbled(data []byte, n int64) []byte {
	data = bytes.Clone(data)
	data[n*batchSize+batch.HeaderSize+2] ^= 0xff
	return data
}

// newDisk returns a disk on which the files are durable.
func newDisk(t *testing.T, found files) *simfs.Disk {
	t.Helper()
	disk := simfs.New(simfs.Traits{}, 0)
	check(t, disk.Mkdir(dir))
	check(t, vfs.SyncParents(disk, dir))
	for name, data := range found {
		check(t, vfs.Replace(disk, filepath.Join(dir, name), data))
	}
	return disk
}

func sourceOn(disk *simfs.Disk, source recovery.Source) recovery.Source {
	source.FS, source.Path, source.Topic, source.ID = disk, dir, "t", identity
	return source
}

func ignoreTornTail(recovery.TornRange, string) {}

func wantFiles(t *testing.T, got, want files) {
	t.Helper()
	got, want = maps.Clone(got), maps.Clone(want)
	delete(got, sidefile.StateName)
	delete(want, sidefile.StateName)
	if !maps.EqualFunc(got, want, bytes.Equal) {
		sizes := func(f files) map[string]int {
			m := map[string]int{}
			for name, data := range f {
				m[name] = len(data)
			}
			return m
		}
		t.Errorf("the files differ, and their sizes are\n%v, want\n%v", sizes(got), sizes(want))
	}
}

// planCase is a directory as recovery finds it and as it must leave it.
type planCase struct {
	name   string
	source recovery.Source
	found  files
	want   files // apart from the state file; nil if they stay as they were found
	start  int64
	end    sidefile.Point
	bases  []int64 // of the log's segments
	short  bool
}

func planCases() []planCase {
	const state = sidefile.StateName
	zeros, fragment := make([]byte, 200), batches(3, 4)[:batch.HeaderSize+8]
	lost := func(base, n int64) string { return fmt.Sprintf("%s.%d.lost", logName(base), n*batchSize) }
	trimmed := func(data []byte) []byte { return bytes.TrimRight(data, "\x00") }
	swap, cleaned := segment.Log+recovery.SwapSuffix, segment.Log+recovery.CleanedSuffix
	truncated := stateFile(sidefile.State{Recovery: at(3, 3), Truncations: 1, TruncatedTo: 3})
	compacted := stateFile(sidefile.State{Recovery: at(4, 5), GapsBelow: 4})
	sparse := slices.Concat(batches(1, 2), batches(3, 4))
	return []planCase{{
		name: "a new partition gets an empty segment", source: recovery.Source{New: true},
		found: files{}, want: files{logName(0): nil}, bases: []int64{0},
	}, {
		name:  "a clean stop needs nothing",
		found: files{state: pointAt(0, 3), logName(0): batches(0, 3)},
		end:   at(0, 3), bases: []int64{0},
	}, {
		name:  "whole batches past the point are kept",
		found: files{state: pointAt(0, 1), logName(0): batches(0, 3), logName(3): batches(3, 5)},
		end:   at(3, 5), bases: []int64{0, 3},
	}, {
		name:  "the zeros of an unfinished roll are trimmed",
		found: files{state: pointAt(0, 1), logName(0): slices.Concat(batches(0, 3), zeros), logName(3): slices.Concat(batches(3, 5), zeros)},
		want:  files{logName(0): batches(0, 3), logName(3): batches(3, 5)},
		end:   at(3, 5), bases: []int64{0, 3},
	}, {
		name:  "a torn batch is set aside without its zeros, and the seal goes",
		found: files{state: pointAt(0, 1), logName(0): slices.Concat(batches(0, 3), fragment, zeros), segment.Name(0, sidefile.SealSuffix): {1}},
		want:  files{logName(0): batches(0, 3), lost(0, 3): trimmed(fragment)},
		end:   at(0, 3), bases: []int64{0},
	}, {
		name:  "an earlier .lost file is kept",
		found: files{state: pointAt(0, 3), logName(0): slices.Concat(batches(0, 3), fragment), lost(0, 3): {1}},
		want:  files{logName(0): batches(0, 3), lost(0, 3): {1}, strings.Replace(lost(0, 3), ".lost", "-2.lost", 1): trimmed(fragment)},
		end:   at(0, 3), bases: []int64{0},
	}, {
		name:  "a bad batch past the point takes all after it along",
		found: files{state: pointAt(0, 1), logName(0): garbled(batches(0, 3), 1), logName(3): batches(3, 5), segment.Name(3, segment.Index): {1}},
		want:  files{logName(0): batches(0, 1), lost(0, 1): trimmed(garbled(batches(1, 3), 0)), lost(3, 0): batches(3, 5)},
		end:   at(0, 1), bases: []int64{0},
	}, {
		name:  "segments after a break are set aside, or removed if they hold only zeros",
		found: files{state: pointAt(0, 1), logName(0): batches(0, 2), logName(3): batches(3, 5), logName(5): zeros},
		want:  files{logName(0): batches(0, 2), lost(3, 0): batches(3, 5)},
		end:   at(0, 2), bases: []int64{0},
	}, {
		name:  "a bad batch before the point stays",
		found: files{state: pointAt(0, 3), logName(0): garbled(batches(0, 4), 1)},
		end:   at(0, 4), bases: []int64{0},
	}, {
		name:  "a last segment that is short of the point stays",
		found: files{state: pointAt(0, 3), logName(0): batches(0, 1)},
		end:   at(0, 3), bases: []int64{0}, short: true,
	}, {
		name:  "a short segment does not cost the next one",
		found: files{state: pointAt(0, 3), logName(0): batches(0, 1), logName(3): batches(3, 5)},
		end:   at(3, 5), bases: []int64{0, 3},
	}, {
		name:  "a missing segment before the point is still listed",
		found: files{state: pointAt(3, 5), logName(3): batches(3, 5)},
		end:   at(3, 5), bases: []int64{0, 3},
	}, {
		name:  "without a state file only the newest segment has a torn tail",
		found: files{logName(0): garbled(batches(0, 2), 0), logName(2): slices.Concat(batches(2, 3), fragment)},
		want:  files{logName(0): garbled(batches(0, 2), 0), logName(2): batches(2, 3), lost(2, 1): trimmed(fragment)},
		end:   at(2, 3), bases: []int64{0, 2},
	}, {
		name:  "another partition's state file counts as lost",
		found: files{state: sidefile.State{Recovery: at(0, 9)}.Marshal(), logName(2): batches(2, 4)},
		start: 2, end: at(2, 4), bases: []int64{2},
	}, {
		name:  "a wrong index or seal is left for its first use",
		found: files{state: pointAt(0, 1), logName(0): batches(0, 3), segment.Name(0, segment.Index): {1}, segment.Name(0, sidefile.SealSuffix): {1}},
		end:   at(0, 3), bases: []int64{0},
	}, {
		name:  "a truncation that was not committed is undone",
		found: files{state: pointAt(0, 5), logName(0): batches(0, 5), segment.Name(0, recovery.TruncationSuffix(1)): batches(0, 3), segment.Name(3, recovery.TruncationSuffix(1)): nil},
		want:  files{logName(0): batches(0, 5)},
		end:   at(0, 5), bases: []int64{0},
	}, {
		name: "a truncation that was committed is finished",
		found: files{
			state: truncated, logName(0): batches(0, 5), segment.Name(0, sidefile.SealSuffix): {1}, logName(5): batches(5, 6),
			segment.Name(0, recovery.TruncationSuffix(1)): batches(0, 3), segment.Name(3, recovery.TruncationSuffix(1)): nil,
		},
		want: files{logName(0): batches(0, 3), logName(3): nil},
		end:  at(3, 3), bases: []int64{0, 3},
	}, {
		name:  "a compaction with a .cleaned file is undone",
		found: files{state: compacted, logName(0): batches(0, 2), logName(2): batches(2, 4), logName(4): batches(4, 5), segment.Name(0, cleaned): sparse, segment.Name(0, segment.Index+recovery.SwapSuffix): {1}},
		want:  files{logName(0): batches(0, 2), logName(2): batches(2, 4), logName(4): batches(4, 5)},
		end:   at(4, 5), bases: []int64{0, 2, 4},
	}, {
		name:  "a compaction with only .swap files is finished",
		found: files{state: compacted, logName(0): batches(0, 2), logName(2): batches(2, 4), logName(4): batches(4, 5), segment.Name(0, swap): sparse, segment.Name(2, segment.Index): {1}},
		want:  files{logName(0): sparse, logName(4): batches(4, 5)},
		end:   at(4, 5), bases: []int64{0, 4},
	}, {
		name: "gaps past an old copy of the state are no torn tail", source: recovery.Source{HasGaps: true},
		found: files{state: pointAt(0, 0), logName(0): sparse, logName(4): batches(4, 5)},
		end:   at(4, 5), bases: []int64{0, 4},
	}, {
		name: "after Kafka, damage before its checkpoint stays and seals go", source: recovery.Source{Kafka: &recovery.Import{RecoveryPoint: 3}},
		found: files{logName(0): slices.Concat(garbled(batches(0, 3), 1), fragment), segment.Name(0, sidefile.SealSuffix): {1}},
		want:  files{logName(0): garbled(batches(0, 3), 1), lost(0, 3): trimmed(fragment)},
		end:   at(0, 3), bases: []int64{0},
	}}
}

func (c planCase) checkPlan(t *testing.T, plan *recovery.Plan) {
	t.Helper()
	var bases []int64
	for _, seg := range plan.Segments {
		bases = append(bases, seg.Base)
	}
	if plan.Start != c.start || plan.End != c.end || !slices.Equal(bases, c.bases) || plan.LastSegmentShort != c.short {
		t.Errorf("the log is from %d to %+v in %v, short %t; want from %d to %+v in %v, short %t",
			plan.Start, plan.End, bases, plan.LastSegmentShort, c.start, c.end, c.bases, c.short)
	}
}

func TestWhatRecoveryKeepsSetsAsideFinishesAndUndoes(t *testing.T) {
	t.Parallel()
	for _, c := range planCases() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			disk := newDisk(t, c.found)
			changes := disk.Changes()
			plan, err := recovery.Survey(sourceOn(disk, c.source))
			check(t, err)
			if disk.Changes() != changes {
				t.Error("the survey changed the disk")
			}
			c.checkPlan(t, plan)

			check(t, plan.Apply(ignoreTornTail))
			if c.want == nil {
				c.want = c.found
			}
			got := disk.Files(dir)
			wantFiles(t, got, c.want)
			state, ok, err := sidefile.ParseState(got[sidefile.StateName])
			if err != nil || !ok || state.Recovery != c.end {
				t.Errorf("the recovery point is %+v (%t, %v), want %+v", state.Recovery, ok, err, c.end)
			}
		})
	}
}

func TestAPowerCutDuringRecoveryLeadsToTheSameLog(t *testing.T) {
	t.Parallel()
	for _, c := range planCases() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			disk, rng := newDisk(t, c.found), seeded.Rand(t)
			plan, err := recovery.Survey(sourceOn(disk, c.source))
			check(t, err)
			var crashed []*simfs.Disk
			disk.Intercept(func(call simfs.Call) error {
				if call.Op.Changes() {
					crashed = append(crashed, disk.PowerCut(rng.Uint64()))
				}
				return nil
			})
			check(t, plan.Apply(ignoreTornTail))
			for _, disk := range append(crashed, disk.PowerCut(rng.Uint64())) {
				plan, err := recovery.Survey(sourceOn(disk, c.source))
				check(t, err)
				c.checkPlan(t, plan)
			}
		})
	}
}

func TestOnAFullDiskATornTailStaysAndANewSegmentBegins(t *testing.T) {
	t.Parallel()
	torn := garbled(batches(0, 3), 2)
	disk := newDisk(t, files{sidefile.StateName: pointAt(0, 1), logName(0): torn})
	disk.SetFree(0)
	plan, err := recovery.Survey(sourceOn(disk, recovery.Source{}))
	check(t, err)
	var paths []string
	check(t, plan.Apply(func(_ recovery.TornRange, path string) { paths = append(paths, filepath.Base(path)) }))
	wantFiles(t, disk.Files(dir), files{logName(0): bytes.TrimRight(torn, "\x00"), logName(2): nil})
	if plan.End != at(2, 2) || !slices.Equal(paths, []string{logName(0)}) {
		t.Errorf("the log ends at %+v, and the torn tail is in %v", plan.End, paths)
	}
}

func TestBesideALiveWriterABadTailIsNotTorn(t *testing.T) {
	t.Parallel()
	disk := newDisk(t, files{sidefile.StateName: pointAt(0, 1), logName(0): garbled(batches(0, 3), 2)})
	plan, err := recovery.Survey(sourceOn(disk, recovery.Source{Live: true}))
	check(t, err)
	if plan.End != at(0, 2) || !plan.Broken || len(plan.TornTail) > 0 {
		t.Errorf("the log ends at %+v, broken %t, with the torn tail %v", plan.End, plan.Broken, plan.TornTail)
	}
}

func TestATransactionWithoutItsMarkerIsReported(t *testing.T) {
	t.Parallel()
	open := batches(2, 3)
	batch.Batch(open).SetProducer(batch.Producer{ID: 7, Transactional: true})
	disk := newDisk(t, files{sidefile.StateName: pointAt(0, 1), logName(0): slices.Concat(batches(0, 2), open)})
	plan, err := recovery.Survey(sourceOn(disk, recovery.Source{}))
	check(t, err)
	if first, ok := plan.NewState().FirstOpenTxn.Offset(); !ok || first != 2 {
		t.Errorf("the first open transaction is at %d (%t), want 2", first, ok)
	}
}

func TestWhatASurveyRefuses(t *testing.T) {
	t.Parallel()
	const magicAt, checksumAt = 16, 12
	legacy := batches(0, 1) // format v1 has a CRC-32 of all from the magic byte on
	legacy[magicAt] = 1
	binary.BigEndian.PutUint32(legacy[checksumAt:], crc32.ChecksumIEEE(legacy[magicAt:]))
	intact := files{sidefile.StateName: pointAt(0, 1), logName(0): batches(0, 3)}
	for _, c := range []struct {
		name    string
		source  recovery.Source
		found   files
		failing simfs.Op // on a log file, with want
		want    error
	}{
		{name: "an empty directory", found: files{}, want: recovery.ErrGone},
		{name: "format v1", source: recovery.Source{Kafka: &recovery.Import{}}, found: files{logName(0): legacy}, want: logerr.ErrFormat},
		{name: "a garbled .swap file", found: files{logName(0): batches(0, 2), logName(0) + recovery.SwapSuffix: garbled(batches(0, 2), 1)}, want: logerr.ErrCorrupt},
		{name: "an I/O error", found: intact, failing: simfs.Read, want: simfs.ErrIO},
		{name: "no descriptors", found: intact, failing: simfs.Open, want: simfs.ErrDescriptors},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			disk := newDisk(t, c.found)
			changes := disk.Changes()
			disk.Intercept(func(call simfs.Call) error {
				if call.Op == c.failing && strings.HasSuffix(call.Path, segment.Log) {
					return c.want
				}
				return nil
			})
			_, err := recovery.Survey(sourceOn(disk, c.source))
			if !errors.Is(err, c.want) || c.failing != "" && errors.Is(err, logerr.ErrCorrupt) {
				t.Errorf("got %v, want %v", err, c.want)
			}
			if disk.Changes() != changes {
				t.Error("the survey changed the disk")
			}
		})
	}
}
