package wire_test

import (
	"errors"
	"testing"
	"time"

	"github.com/furrow/furrow/internal/base/wire"
	"github.com/furrow/furrow/log/logerr"
	"github.com/furrow/furrow/segment/batch"
)

func TestFirstRecordSizeAgreesWithTheEncoder(t *testing.T) {
	for name, c := range map[string]struct {
		rec batch.Record
		err error
	}{
		"empty":               {},
		"no time":             {rec: batch.Record{Time: batch.NoTime}},
		"a one-byte length":   {rec: batch.Record{Value: make([]byte, 57)}},
		"a two-byte length":   {rec: batch.Record{Value: make([]byte, 58)}},
		"all fields":          {rec: batch.Record{Key: []byte("k"), Value: make([]byte, 9000), Headers: []batch.Header{{Key: "é"}, {Value: []byte("v")}}}},
		"the most headers":    {rec: batch.Record{Headers: make([]batch.Header, wire.MaxHeaders)}},
		"too many headers":    {batch.Record{Headers: make([]batch.Header, wire.MaxHeaders+1)}, logerr.ErrTooLarge},
		"a header, not UTF-8": {batch.Record{Headers: []batch.Header{{Key: "\xff"}}}, logerr.ErrInvalid},
		"before 1970":         {batch.Record{Time: time.Unix(-1, 0)}, logerr.ErrInvalid},
	} {
		size, err := wire.FirstRecordSize(c.rec.Time, c.rec.Key, c.rec.Value, c.rec.Headers)
		encoded, encodeErr := batch.Encoding{}.Append(nil, 0, 0, c.rec)
		if !errors.Is(err, c.err) || !errors.Is(encodeErr, c.err) {
			t.Errorf("%s: got %v, and from the encoder %v; want %v", name, err, encodeErr, c.err)
		} else if want := int64(len(encoded) - batch.HeaderSize); err == nil && size != want {
			t.Errorf("%s: got %d bytes, want %d", name, size, want)
		}
	}
}
