package log_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/furrow/furrow/log"
)

// twelveBatches makes a closed store with three segments of four one-record batches.
func twelveBatches(t *testing.T) (dir string, logs []string) {
	t.Helper()
	dir = t.TempDir()
	s, p := create(t, dir, log.Config{Sync: log.SyncManual, SegmentBytes: 4096})
	for range 12 {
		must(p.Append(log.Record{Value: bytes.Repeat([]byte("v"), 900)}))
	}
	check(t, s.Close())
	for _, base := range []int64{0, 4, 8} {
		logs = append(logs, filepath.Join(dir, logFile(base)))
	}
	return dir, logs
}

func TestRepairGivesUpOnlyWhatIsDamaged(t *testing.T) {
	t.Parallel()
	sweep(t)
	const size = 970 // of a batch
	type harm struct {
		segment int
		edit    func([]byte) []byte // nil removes the file
		lost    []int64
	}
	cases := map[string]harm{
		"zeroed sectors": {1, func(b []byte) []byte { clear(b[512:2048]); return b }, []int64{4, 5, 6}},
		"two damages":    {1, func(b []byte) []byte { return flipped(flipped(b, 100), 2*size+100) }, []int64{4, 6}},
	}
	for i := range 3 {
		base := int64(4 * i)
		cases[fmt.Sprint("short segment ", i)] = harm{i, func(b []byte) []byte { return b[:2*size+100] }, []int64{base + 2, base + 3}}
		cases[fmt.Sprint("missing segment ", i)] = harm{i, nil, []int64{base, base + 1, base + 2, base + 3}}
	}
	// Every field but the leader epoch, which no checksum covers.
	for _, at := range []int64{7, 11, 16, 17, 22, 26, 34, 42, 50, 52, 56, 60, 61, 500} {
		cases[fmt.Sprint("flip at ", at)] = harm{1, func(b []byte) []byte { return flipped(b, size+at) }, []int64{5}}
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			dir, logs := twelveBatches(t)
			var harmed []byte
			if path := logs[c.segment]; c.edit == nil {
				check(t, os.Remove(path))
			} else {
				harmed = c.edit(must(os.ReadFile(path)))
				check(t, os.WriteFile(path, harmed, 0o600))
			}
			before := readTree(t, dir)
			report, err := log.Verify(t.Context(), dir, log.VerifyOptions{})
			wantErr(t, err, log.ErrCorrupt)
			wantOffsetsLost(t, report.Damage, c.lost)
			wantOffsetsLost(t, must(log.Repair(t.Context(), dir, log.RepairOptions{DryRun: true})).Damage, c.lost)
			s, p := reopen(t, dir, log.Options{ReadOnly: true})
			intact, missed := readAround(t, p)
			check(t, s.Close())
			var told []*log.CorruptError
			for i := range missed {
				told = append(told, &missed[i])
			}
			wantOffsetsLost(t, told, c.lost)
			wantTree(t, dir, before)

			report = must(log.Repair(t.Context(), dir, log.RepairOptions{}))
			for _, d := range report.Damage {
				if d.Length > 0 && !slices.ContainsFunc(report.SetAside, func(path string) bool {
					return bytes.Equal(must(os.ReadFile(path)), harmed[d.Position:d.Position+d.Length])
				}) {
					t.Errorf("no .lost file holds %v", d)
				}
			}
			if again := must(log.Repair(t.Context(), dir, log.RepairOptions{})); len(again.Damage)+len(again.SetAside) > 0 {
				t.Errorf("second repair: %+v", again)
			}
			_, p = reopen(t, dir, log.Options{})
			wantRecords(t, must(drain(p.Records(log.Oldest))), intact)
			if next := must(p.Append(value("next"))); next != 12 || len(intact) != 12-len(c.lost) {
				t.Errorf("%d records kept, and the next has offset %d", len(intact), next)
			}
		})
	}
}

func wantOffsetsLost(t *testing.T, damage []*log.CorruptError, want []int64) {
	t.Helper()
	var got []int64
	for _, d := range damage {
		for offset := d.First; offset < d.Next; offset++ {
			got = append(got, offset)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("lost offsets %v, want %v: %v", got, want, damage)
	}
}

func TestRepairKeepsRecordsBesideGarbledFiles(t *testing.T) {
	t.Parallel()
	const first = "t-0/00000000000000000000"
	for name, damage := range map[string]int{
		"furrow.json": 1, "t-0/furrow.state": 0, first + ".seal": 0, first + ".index": 0, first + ".timeindex": 0,
	} {
		t.Run(name, func(t *testing.T) {
			dir, _ := twelveBatches(t)
			check(t, os.WriteFile(filepath.Join(dir, name), []byte("not what belongs in here"), 0o600))
			if report := must(log.Repair(t.Context(), dir, log.RepairOptions{})); len(report.Damage) != damage {
				t.Errorf("got %v, want %d", report.Damage, damage)
			}
			if report := must(log.Verify(t.Context(), dir, log.VerifyOptions{})); report.Records != 12 {
				t.Errorf("%+v", report)
			}
		})
	}
}

func TestRepairReplacesAPartitionThatIsGone(t *testing.T) {
	t.Parallel()
	dir, _ := twelveBatches(t)
	check(t, os.RemoveAll(filepath.Join(dir, "t-0")))
	wantErr(t, errOf(log.Verify(t.Context(), dir, log.VerifyOptions{})), log.ErrCorrupt)
	must(log.Repair(t.Context(), dir, log.RepairOptions{}))
	_, p := reopen(t, dir, log.Options{})
	if start, end := p.Bounds(); start != 0 || end != 0 {
		t.Errorf("bounds %d, %d", start, end)
	}
}

func TestRepairKeepsBatchesBehindDamagePastTheRecoveryPoint(t *testing.T) {
	t.Parallel()
	dir, logs := twelveBatches(t)
	tail := append(flipped(plainBatches(12, 13), 30), plainBatches(13, 15)...)
	check(t, os.WriteFile(logs[2], append(must(os.ReadFile(logs[2])), tail...), 0o600))
	wantOffsetsLost(t, must(log.Repair(t.Context(), dir, log.RepairOptions{})).Damage, []int64{12})
	_, p := reopen(t, dir, log.Options{})
	wantOffsets(t, must(drain(p.Records(11))), 11, 13, 14)
}

func TestRepairAKafkaDirectory(t *testing.T) {
	t.Parallel()
	c := fixtureLoad(t, "corrupt-middle")
	dir := c.copy(t)
	report := must(log.Repair(t.Context(), dir, log.RepairOptions{}))
	recs := must(drain(c.partition(t, fixtureOpen(t, dir, false)).Records(log.Oldest)))
	if len(report.SetAside) != 1 || int64(len(recs)) != report.Records {
		t.Errorf("read %d records after %+v", len(recs), report)
	}
}
