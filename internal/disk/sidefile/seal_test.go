package sidefile

import (
	"errors"
	"slices"
	"testing"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/testing/simfs"
	"github.com/furrow/furrow/log/logerr"
)

func TestWhichSealsCount(t *testing.T) {
	t.Parallel()
	good := Seal{Base: 10, Next: 20, Size: 1000, Arrival: 5, Offsets: Entries{2, 3}, Times: Entries{1, 4}, Compacted: true}
	with := func(change func(*Seal)) Seal {
		s := good
		change(&s)
		return s
	}
	body := bodyOf(good.Marshal())
	for _, c := range []struct {
		name string
		data []byte // nil for no file
		want Seal   // zero if it does not count
		err  error
	}{
		{name: "intact", data: good.Marshal(), want: good},
		{name: "with a field added", data: envelope(sealTag, version, slices.Concat(body, []byte{9})), want: good},
		{name: "from before the last field", data: envelope(sealTag, version, body[:len(body)-1]), want: with(func(s *Seal) { s.Compacted = false })},
		{name: "missing"},
		{name: "empty", data: []byte{}},
		{name: "torn", data: good.Marshal()[:30]},
		{name: "garbled", data: garbled(good.Marshal())},
		{name: "another kind of file", data: envelope(stateTag, version, body)},
		{name: "another segment's", data: with(func(s *Seal) { s.Base = 11 }).Marshal()},
		{name: "ending before its base", data: with(func(s *Seal) { s.Next = 9 }).Marshal()},
		{name: "larger than a segment", data: with(func(s *Seal) { s.Size = 1 << 31 }).Marshal()},
		{name: "more entries than batches", data: with(func(s *Seal) { s.Times.Count = 100 }).Marshal()},
		{name: "of a newer version", data: envelope(sealTag, version+1, body), err: logerr.ErrFormat},
	} {
		disk := simfs.New(simfs.Traits{}, 0)
		if c.data != nil {
			check(t, vfs.Replace(disk, "/seal", c.data))
		}
		got, ok, err := ReadSeal(disk, "/seal", good.Base)
		if !errors.Is(err, c.err) || ok != (c.want != Seal{}) || ok && got != c.want {
			t.Errorf("%s: got %+v (%t, %v), want %+v (%v)", c.name, got, ok, err, c.want, c.err)
		}
	}
}
