package cli_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
)

func TestEverySettingIsReachable(t *testing.T) {
	o := operator{t, t.TempDir()}
	o.exits(0, `topics create DIR t --partitions 2 --sync periodic --sync-interval 250ms --compression zstd --retain-age 7d
		--retain-bytes 10GiB --retain-until-consumed --compact --tombstone-age 90m --segment-bytes 1MB --segment-age 2h
		--never-drop --key-index --index-interval 512 --max-append-bytes 64KiB --max-compaction-lag 12h --repack lz4`)
	want := log.Config{
		Partitions: 2, Sync: log.SyncPeriodic, SyncInterval: 250 * time.Millisecond, Compression: log.Zstd, RetainAge: 7 * 24 * time.Hour,
		RetainBytes: 10 << 30, RetainUntilConsumed: true, NeverDrop: true, Compact: true, TombstoneAge: 90 * time.Minute, SegmentBytes: 1e6,
		SegmentAge: 2 * time.Hour, KeyIndex: true, IndexInterval: 512, MaxAppendBytes: 64 << 10, MaxCompactionLag: 12 * time.Hour, Repack: log.LZ4,
	}
	if got := o.config(); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	for field, value := range reflect.ValueOf(want).Fields() {
		if value.IsZero() {
			t.Errorf("no flag sets %s", field.Name)
		}
	}
	o.prints("topics show DIR t --json", `{"name":"t","partitions":2,"settings":{"sync":"periodic","sync_interval_ns":250000000,`+
		`"compression":"zstd","retain_age_ns":604800000000000,"retain_bytes":10737418240,"retain_until_consumed":true,"never_drop":true,"compact":true,`+
		`"tombstone_age_ns":5400000000000,"segment_bytes":1000000,"segment_age_ns":7200000000000,"key_index":true,"index_interval":512,`+
		`"max_append_bytes":65536,"max_compaction_lag_ns":43200000000000,"repack":"lz4"}}`)
	o.prints("topics list DIR", "t 2 0 0 B sync=periodic sync-interval=250ms compression=zstd repack=lz4 retain-age=7d retain-bytes=10GiB", "tombstone-age=1h30m", "segment-age=2h ")

	// None of these lets a record go, so none asks.
	o.exits(0, "topics configure DIR t --retain-age 8d --retain-bytes unlimited --key-index=false --segment-bytes default --tombstone-age 2h")
	want.RetainAge, want.RetainBytes, want.KeyIndex, want.SegmentBytes, want.TombstoneAge = 8*24*time.Hour, 0, false, 0, 2*time.Hour
	if got := o.config(); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	o.unchanged(func() {
		o.exits(0, "topics configure DIR t --retain-age 8d", "nothing to do")
		o.exits(1, "topics create DIR t", "exists already")
		o.exits(1, "topics configure DIR t --partitions 1 --yes", "cannot be taken away")
		o.exits(1, "topics configure DIR u --compact", `no topic "u"`)
	})
}

func TestConfigureAsksBeforeRecordsCanGo(t *testing.T) {
	o := newOperator(t, "k:a\nk:b\n", "--key-separator", ":")
	o.needsConsent("topics configure DIR t --retain-age 7d", "more than 7d ago", "2 offsets")
	o.needsConsent("topics configure DIR t --retain-age 6d", "more than 6d ago")
	o.needsConsent("topics configure DIR t --retain-bytes 2MiB", "more than 2MiB")
	o.needsConsent("topics configure DIR t --retain-bytes 1MiB", "more than 1MiB")
	o.needsConsent("topics configure DIR t --retain-until-consumed", "every group")
	o.needsConsent("topics configure DIR t --compact", "has a newer one")
	o.needsConsent("topics configure DIR t --tombstone-age 1h", "tombstones sooner")
	o.needsConsent("topics configure DIR t --partitions 3 --sync manual", "adds 2 partitions")
	want := log.Config{
		Partitions: 3, Sync: log.SyncManual, RetainAge: 6 * 24 * time.Hour, RetainBytes: 1 << 20, RetainUntilConsumed: true,
		Compact: true, TombstoneAge: time.Hour,
	}
	if got := o.config(); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestDeleteTopic(t *testing.T) {
	o := newOperator(t, "a\nb\nc\n")
	o.exits(0, "consume DIR t --group billing")
	o.needsConsent("topics delete DIR t", "3 offsets", "billing")
	o.prints("topics list DIR --json", `{"topics":[]}`)
	o.prints("groups list DIR --json", `{"groups":[]}`)
	o.prints("stat DIR --json", `"partitions":[],"open_transactions":[]`)
}

func TestTruncate(t *testing.T) {
	o := newOperator(t, timedLines, "--format", "json")
	o.exits(0, "consume DIR t --group fast")
	o.exits(0, "consume DIR t --group slow --count 1")
	o.unchanged(func() {
		o.exits(1, "truncate DIR t --before 7 --yes", "out of range")
		o.exits(1, "truncate DIR t --after 6 --yes", "out of range")
		o.exits(0, "truncate DIR t --after 5", "nothing to do")
	})
	wantIn(t, o.needsConsent("truncate DIR t --before 1970-01-01T00:00:02.5Z --json", "offsets 0 to 1 of t-0", "slow misses offset 1"),
		`{"partition":0,"old_start":0,"old_end":6,"start":2,"end":6,"removed":2}`)
	o.exits(0, "truncate DIR t --before 1", "nothing to do")
	o.needsConsent("truncate DIR t --after 3", "offsets 4 to 5 of t-0", "fast goes back from offset 6 to 4")
	wantConsumed(t, "c\nd\n", o.dir)
	o.needsConsent("truncate DIR t --reset 9007199254740993", "offsets 2 to 3 of t-0")
	o.prints("stat DIR --json", `"start":9007199254740993,"end":9007199254740993`)
}

const timedLines = `{"value":"a","timestamp":1000}
{"value":"b","timestamp":2000}
{"value":"c","timestamp":3000}
{"value":"d","timestamp":4000}
{"value":"e","timestamp":5000}
{"value":"f","timestamp":6000}
`

func TestCompact(t *testing.T) {
	o := newOperator(t, "k:old\nj:only\nk:new\n", "--key-separator", ":")
	o.unchanged(func() { o.exits(1, "compact DIR t --yes", "--compact") })
	o.exits(0, "topics configure DIR t --compact --yes")
	type sizes struct {
		Old int64 `json:"old_bytes"`
		New int64 `json:"bytes"`
	}
	got := parseJSON[struct{ Partitions []sizes }](t, o.needsConsent("compact DIR t --json", "has a newer one", "3 offsets"))[0].Partitions[0]
	if got.New <= 0 || got.New >= got.Old {
		t.Errorf("the size went from %d to %d", got.Old, got.New)
	}
	wantConsumed(t, "only\nnew\n", o.dir)
}

func TestBackup(t *testing.T) {
	o := newOperator(t, "a\nb\nc\n")
	backup := operator{t, o.dir + ".copy"}
	o.prints("backup DIR DIR.copy --json", `"kept_bytes":0`)
	o.prints("backup DIR DIR.copy", "0 B copied")
	o.exits(0, "truncate DIR t --before 1 --yes")
	o.exits(0, "truncate DIR t --after 1 --yes")
	backup.unchanged(func() { o.exits(1, "backup DIR DIR.copy", "offset 0 of t-0", "offset 2 of t-0", "--yes") })
	o.exits(0, "backup DIR DIR.copy --yes")
	wantConsumed(t, "b\n", backup.dir)

	o.exits(0, "topics delete DIR t --yes")
	succeed(t, "x\ny\n", "produce", o.dir, "t")
	backup.unchanged(func() { o.exits(1, "backup DIR DIR.copy", "offset 1 of t-0", "--yes") })
	stranger := newOperator(t, "z\n")
	run(t, "", "backup", o.dir, stranger.dir, "--yes").wantExit(t, 1, "conflict")
	wantConsumed(t, "z\n", stranger.dir)
}
