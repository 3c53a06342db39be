package state

import (
	"errors"
	"reflect"
	"testing"

	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

func tableOfRecords(t *testing.T, recs ...batch.Record) *Table {
	t.Helper()
	table := NewTable()
	for _, rec := range recs {
		if err := table.Apply(rec); err != nil {
			t.Fatal(err)
		}
	}
	return table
}

func TestALabelOutlivesASnapshotAndNoChange(t *testing.T) {
	at, progress := place{group: "g"}, Progress{Offset: 3, Finished: []Range{{5, 7}}}
	label := Label{Uncommitted: true, Metadata: "a\xff"}
	labelled := labelledRecord(at, progress, label)

	table := tableOfRecords(t, tableOfRecords(t, labelled, noteRecord(at, []byte("note"))).records()...)
	got, _ := table.Progress(at.group, at.Identity)
	if position := table.Position(at.group, at.Identity); position != (Position{3, label}) || !reflect.DeepEqual(got, progress) {
		t.Errorf("after a snapshot: %+v and %+v", position, got)
	}
	for _, next := range []batch.Record{progressRecord(at, progress), changeRecord(at, progress)} {
		table := tableOfRecords(t, labelled, next)
		if got := table.Position(at.group, at.Identity); got != (Position{Offset: 3}) || table.bytes != tableOfRecords(t, next).bytes {
			t.Errorf("after a %q: %+v in %d bytes", next.Key[0], got, table.bytes)
		}
	}
}

func TestAMalformedLabelIsDamage(t *testing.T) {
	rec := labelledRecord(place{group: "g"}, Progress{}, Label{Uncommitted: true})
	for _, numbers := range [][]int64{{}, {2, 0, 0, 0}, {0, -1, 0, 0}, {0, 3, 0, 0}, {0, 1, 256, 0, 0}, {0, 0, 0}} {
		rec.Value = pack(numbers)
		if err := NewTable().Apply(rec); !errors.Is(err, logerr.ErrCorrupt) {
			t.Errorf("%v: got %v", numbers, err)
		}
	}
}
