package topics

import (
	"errors"
	"io/fs"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/log/logtest"
	"github.com/furrow/furrow/segment/batch"
)

type world struct {
	*testing.T
	*Manager
	disk   *logtest.Disk
	client *access.Client
}

func newWorld(t *testing.T, defaults log.Config) *world {
	w := &world{T: t, disk: logtest.NewDisk()}
	t.Cleanup(func() { w.ok(w.disk.Close()) })
	w.open(log.Options{}, defaults)
	return w
}

func (w *world) open(opts log.Options, defaults log.Config) {
	opts.Logger = slog.New(slog.DiscardHandler)
	s, err := w.disk.Open(opts)
	w.ok(err)
	w.Manager, w.client = New(s, defaults, access.Code), &access.Client{Store: s}
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) wantCode(what string, code int16, want *kerr.Error) {
	w.Helper()
	if got := kerr.TypedErrorForCode(code); got != want {
		w.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (w *world) wantConfig(want log.Config) {
	w.Helper()
	t, err := w.client.Store.Topic("t")
	w.ok(err)
	if got := t.Config(); got != want {
		w.Errorf("got %+v, want %+v", got, want)
	}
}

func (w *world) createTopic(name string, partitions int32, replicas int16, dryRun bool) int16 {
	asked := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	return w.Create(w.Context(), w.client, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{asked}, ValidateOnly: dryRun}).Topics[0].ErrorCode
}

func (w *world) growTopic(name string, count int32, dryRun bool) int16 {
	req := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: count}}, ValidateOnly: dryRun}
	return w.AddPartitions(w.Context(), w.client, req).Topics[0].ErrorCode
}

func (w *world) deleteTopic(name string) int16 {
	return w.Delete(w.Context(), w.client, &kmsg.DeleteTopicsRequest{TopicNames: []string{name}}).Topics[0].ErrorCode
}

// alter takes "name=value" to set, "name+=value" to append, and "name" to delete.
func (w *world) alter(topic, changes string, dryRun bool) kmsg.IncrementalAlterConfigsResponseResource {
	asked := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for c := range strings.FieldsSeq(changes) {
		name, value, set := strings.Cut(c, "=")
		name, appended := strings.CutSuffix(name, "+")
		op := kmsg.IncrementalAlterConfigOpSet
		if appended {
			op = kmsg.IncrementalAlterConfigOpAppend
		} else if !set {
			op = kmsg.IncrementalAlterConfigOpDelete
		}
		asked.Configs = append(asked.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: op, Value: &value})
	}
	req := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{asked}, ValidateOnly: dryRun}
	return w.ChangeConfigs(w.Context(), w.client, req).Resources[0]
}

func (w *world) described() []entry {
	req := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t"}}}
	result := w.DescribeConfigs(w.Context(), w.client, req).Resources[0]
	w.wantCode("describe", result.ErrorCode, nil)
	return result.Configs
}

func TestCreateGrowAndDelete(t *testing.T) {
	w := newWorld(t, log.Config{Partitions: 2, KeyIndex: true})
	w.maxPartitions = 4
	w.wantCode("a dry run", w.createTopic("t", 3, 1, true), nil)
	w.wantCode("the defaults", w.createTopic("t", -1, -1, false), nil)
	for _, dryRun := range []bool{true, false} {
		w.wantCode("again", w.createTopic("t", 1, 1, dryRun), kerr.TopicAlreadyExists)
		w.wantCode("replicas", w.createTopic("u", 1, 3, dryRun), kerr.InvalidReplicationFactor)
		w.wantCode("no partitions", w.createTopic("u", 0, 1, dryRun), kerr.InvalidPartitions)
		w.wantCode("too many", w.createTopic("u", 10_001, 1, dryRun), kerr.InvalidPartitions)
		w.wantCode("too many in all", w.createTopic("u", 3, 1, dryRun), kerr.PolicyViolation)
		w.wantCode("a path", w.createTopic("../u", 1, 1, dryRun), kerr.InvalidTopicException)
		w.wantCode("no more", w.growTopic("t", 2, dryRun), kerr.InvalidPartitions)
		w.wantCode("too many more", w.growTopic("t", 5, dryRun), kerr.PolicyViolation)
		w.wantConfig(log.Config{Partitions: 2, KeyIndex: true})
		w.wantCode("more", w.growTopic("t", 4, dryRun), nil)
	}
	w.wantConfig(log.Config{Partitions: 4, KeyIndex: true})
	w.wantCode("delete", w.deleteTopic("t"), nil)
	w.wantCode("delete again", w.deleteTopic("t"), kerr.UnknownTopicOrPartition)
	w.wantCode("alter what is gone", w.alter("t", "retention.ms=1", false).ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestSettingsMapBothWays(t *testing.T) {
	const never = "9223372036854775807"
	hour, periodic := log.Config{RetainAge: time.Hour}, log.Config{Sync: log.SyncPeriodic}
	for changes, c := range map[string]struct{ from, to log.Config }{
		"retention.ms=3600000 retention.bytes=9":            {to: log.Config{RetainAge: time.Hour, RetainBytes: 9}},
		"segment.bytes=1048576 segment.ms=5":                {to: log.Config{SegmentBytes: 1 << 20, SegmentAge: 5 * time.Millisecond}},
		"max.message.bytes=99 index.interval.bytes=7":       {to: log.Config{MaxAppendBytes: 99, IndexInterval: 7}},
		"compression.type=zstd delete.retention.ms=0":       {to: log.Config{Compression: batch.Zstd, TombstoneAge: time.Millisecond}},
		"cleanup.policy=compact max.compaction.lag.ms=1000": {hour, log.Config{Compact: true, MaxCompactionLag: time.Second}},
		"min.insync.replicas=1 preallocate=true":            {hour, hour},
		"flush.messages=" + never + " flush.ms=" + never:    {to: log.Config{Sync: log.SyncManual}},

		"retention.ms=0 segment.ms=0": {to: log.Config{RetainAge: time.Millisecond, SegmentAge: time.Millisecond}},

		"retention.ms=-1":         {from: hour},
		"retention.ms=" + never:   {from: hour},
		"retention.ms":            {from: hour},
		"cleanup.policy+=compact": {hour, log.Config{RetainAge: time.Hour, Compact: true}},
		"cleanup.policy=delete":   {from: log.Config{Compact: true, MaxCompactionLag: time.Hour}},
		"flush.ms=2000":           {to: log.Config{Sync: log.SyncPeriodic, SyncInterval: 2 * time.Second}},
		"flush.messages=1":        {from: periodic},
		"flush.messages=" + never: {to: periodic},
	} {
		t.Run(changes, func(t *testing.T) {
			w := newWorld(t, log.Config{})
			for _, cfg := range []*log.Config{&c.from, &c.to} { // what Kafka has no name for
				cfg.Partitions, cfg.KeyIndex, cfg.NeverDrop, cfg.RetainUntilConsumed, cfg.Repack = 1, true, true, true, batch.LZ4
			}
			topic, err := w.client.Store.CreateTopic("t", c.from)
			w.ok(err)
			w.wantCode("a dry run", w.alter("t", changes, true).ErrorCode, nil)
			w.wantConfig(c.from)
			w.wantCode("alter", w.alter("t", changes, false).ErrorCode, nil)
			w.wantConfig(c.to)

			// A tool that sends back what it was told changes nothing.
			back := kmsg.AlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t"}
			for _, e := range w.described() {
				back.Configs = append(back.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: e.Name, Value: e.Value})
			}
			resp := w.ReplaceConfigs(t.Context(), w.client, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{back}})
			w.wantCode("replace", resp.Resources[0].ErrorCode, nil)
			if got, want := topic.Config().WithDefaults(), c.to.WithDefaults(); got != want {
				t.Errorf("got %+v back, want %+v", got, want)
			}
		})
	}
}

func TestLessThanAMillisecondIsDescribedAsOne(t *testing.T) {
	w := newWorld(t, log.Config{})
	_, err := w.client.Store.CreateTopic("t", log.Config{RetainAge: time.Millisecond, Sync: log.SyncPeriodic, SyncInterval: time.Microsecond})
	w.ok(err)
	got := map[string]string{}
	for _, e := range w.described() {
		got[e.Name] = *e.Value
	}
	if got["segment.ms"] != "1" || got["flush.ms"] != "1" {
		t.Errorf("got %v", got)
	}
}

func TestABadSettingIsNamedAndChangesNothing(t *testing.T) {
	w := newWorld(t, log.Config{})
	w.wantCode("create", w.createTopic("t", 1, 1, false), nil)
	for _, changes := range []string{
		"no.such.thing=1", "retention.ms=soon", "retention.ms=-2", "retention.ms+=1", "segment.bytes=2147483648", "max.message.bytes=-1",
		"min.insync.replicas=2", "message.timestamp.type=LogAppendTime", "flush.messages=100", "cleanup.policy=shred", "compression.type=rar",
		"max.compaction.lag.ms=1000", "retention.ms=1000 cleanup.policy=compact", "cleanup.policy=",
	} {
		got := w.alter("t", changes+" segment.ms=5", false)
		name := changes[:strings.IndexAny(changes, "+=")]
		if got.ErrorCode != kerr.InvalidConfig.Code || !strings.Contains(*got.ErrorMessage, name) {
			t.Errorf("%s: got %+v", changes, got)
		}
	}
	w.wantConfig(log.Config{Partitions: 1})
}

func (w *world) trim(name string, offset int64) kmsg.DeleteRecordsResponseTopicPartition {
	req := &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}}}}
	return w.DeleteRecords(w.Context(), w.client, req).Topics[0].Partitions[0]
}

func TestDeleteRecords(t *testing.T) {
	w := newWorld(t, log.Config{})
	topic, err := w.client.Store.CreateTopic("t", log.Config{})
	w.ok(err)
	_, err = topic.Append(make([]log.Record, 10)...)
	w.ok(err)
	outside := kerr.OffsetOutOfRange.Code
	for _, c := range []struct {
		offset, start int64
		code          int16
	}{{4, 4, 0}, {2, 4, 0}, {11, -1, outside}, {log.Newest, -1, outside}, {-1, 10, 0}} {
		if got := w.trim("t", c.offset); got.LowWatermark != c.start || got.ErrorCode != c.code {
			t.Errorf("before %d: got %+v, want the start %d and the code %d", c.offset, got, c.start, c.code)
		}
	}
}

func (w *world) wantRefused(name string, want *kerr.Error) {
	w.Helper()
	w.wantCode("create", w.createTopic(name, 1, 1, false), want)
	w.wantCode("grow", w.growTopic(name, 2, false), want)
	w.wantCode("alter", w.alter(name, "retention.ms=1", false).ErrorCode, want)
	w.wantCode("trim", w.trim(name, -1).ErrorCode, want)
	w.wantCode("delete", w.deleteTopic(name), want)
}

func TestWhatCannotBeChanged(t *testing.T) {
	w := newWorld(t, log.Config{})
	w.wantCode("create", w.createTopic("t", 1, 1, false), nil)
	w.wantRefused("__furrow_state", kerr.TopicAuthorizationFailed)
	w.wantRefused("furrow.schedule", kerr.TopicAuthorizationFailed)
	w.client.Policy = func(_ *access.Client, op access.Operation, _, _ string) bool { return op != access.Manage }
	w.wantRefused("t", kerr.TopicAuthorizationFailed)
	w.described()
	w.open(log.Options{ReadOnly: true}, log.Config{})
	w.wantRefused("t", kerr.PolicyViolation)
	w.described()
}

func TestAFullDiskCanBeDrained(t *testing.T) {
	w := newWorld(t, log.Config{})
	w.wantCode("create", w.createTopic("t", 1, 1, false), nil)
	undo := w.disk.Fill()
	w.wantCode("create", w.createTopic("u", 1, 1, false), kerr.KafkaStorageError)
	w.wantCode("alter", w.alter("t", "retention.bytes=1", false).ErrorCode, nil)
	w.wantCode("delete", w.deleteTopic("t"), nil)
	undo()
	w.wantCode("create again", w.createTopic("u", 1, 1, false), nil)
}

func TestTheStoresErrorsGoToTheLogAndNotToTheClient(t *testing.T) {
	w := newWorld(t, log.Config{})
	var logged error
	w.code = func(err error) int16 {
		logged = err
		return access.Code(err)
	}
	defer w.disk.Fill()()
	req := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 1, ReplicationFactor: 1}}}
	got := *w.Create(t.Context(), w.client, req).Topics[0].ErrorMessage
	if got != "the store is full" || !errors.Is(logged, log.ErrFull) {
		t.Errorf("the client is told %q, and the log %v", got, logged)
	}
	_, message := w.outcome(&fs.PathError{Op: "open", Path: "/private/t-0", Err: fs.ErrPermission})
	if *message != kerr.UnknownServerError.Description {
		t.Errorf("the client is told %q", *message)
	}
}
