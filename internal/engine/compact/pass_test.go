package compact

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/furrow/furrow/segment/batch"
)

const now, grace = 1000, 500

// encode returns a batch from offset 10 on. In spec a lower-case letter is a record with
// that key, an upper-case one its tombstone, and a dot a record without a key.
func encode(t *testing.T, spec string) batch.Batch {
	t.Helper()
	var recs []batch.Record
	for _, c := range []byte(spec) {
		r := batch.Record{Key: bytes.ToLower([]byte{c}), Value: []byte("v")}
		if c == '.' {
			r.Key = nil
		} else if c < 'a' {
			r.Value = nil
		}
		recs = append(recs, r)
	}
	b, err := batch.Encoding{}.Append(nil, 10, 1, recs...)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func withHorizon(t *testing.T, b batch.Batch, horizon int64) batch.Batch {
	t.Helper()
	if horizon == 0 {
		return b
	}
	filter := batch.Filter{Keep: func(*batch.Record) bool { return true }, DeleteHorizon: horizon}
	out, err := filter.Append(nil, b, new(batch.Decoder))
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func offsets(t *testing.T, b batch.Batch) (all []int64) {
	t.Helper()
	var decoder batch.Decoder
	err := decoder.Reset(b)
	for err == nil && decoder.More() {
		var r batch.Record
		err = decoder.Next(&r)
		all = append(all, r.Offset)
	}
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// newPass knows that the newest record with the key "a" is at offset 12.
func newPass(start, end int64) *Pass {
	p := &Pass{Keys: NewKeys(1 << 16), Start: start, End: end, Now: now, Grace: grace, Begun: map[int64]bool{}}
	p.Keys.Put([]byte("a"), 12)
	return p
}

func TestWhatAPassKeeps(t *testing.T) {
	for name, c := range map[string]struct {
		spec                string
		start, end, horizon int64
		aborted             bool
		want                []int64
		wantHorizon         int64
	}{
		"a key's newest":                {spec: "aba", end: 20, want: []int64{11, 12}},
		"keys that have no newer":       {spec: "bc", end: 20, want: []int64{10, 11}},
		"records without a key":         {spec: "a.", end: 20, want: []int64{11}},
		"nothing below the start":       {spec: ".bc", start: 12, end: 20, want: []int64{12}},
		"all from the end on":           {spec: "aa", end: 11, want: []int64{11}},
		"nothing that was aborted":      {spec: "bc", end: 20, aborted: true},
		"a new tombstone, for a while":  {spec: "abA", end: 20, want: []int64{11, 12}, wantHorizon: now + grace},
		"a tombstone before its time":   {spec: "B", end: 20, horizon: now + 1, want: []int64{10}, wantHorizon: now + 1},
		"no tombstone at its time":      {spec: "Bc", end: 20, horizon: now, want: []int64{11}},
		"no tombstone that is outdated": {spec: "Ab", end: 20, want: []int64{11}},

		// The pass has not removed the older records of its key.
		"a tombstone beyond the end, untimed": {spec: "bC", end: 11, want: []int64{10, 11}},
	} {
		p, in := newPass(c.start, c.end), withHorizon(t, encode(t, c.spec), c.horizon)
		out, changed, err := p.Filter(in, c.aborted)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := offsets(t, out); !slices.Equal(got, c.want) || p.Horizon != c.wantHorizon {
			t.Errorf("%s: kept %v until %d, want %v until %d", name, got, p.Horizon, c.want, c.wantHorizon)
		}
		if stamped, _ := out.DeleteHorizon(); c.wantHorizon != 0 && stamped != c.wantHorizon {
			t.Errorf("%s: the batch's horizon is %d", name, stamped)
		}
		if changed == bytes.Equal(in, out) || out.NextOffset() != in.NextOffset() {
			t.Errorf("%s: changed is %t, and the batch ends at %d", name, changed, out.NextOffset())
		}
	}
}

func TestWhichMarkersStay(t *testing.T) {
	for name, c := range map[string]struct {
		marker      batch.Marker
		hasData     bool
		horizon     int64
		stays       bool
		wantHorizon int64
	}{
		"an abort, for ever":            {batch.Abort, false, now, true, 0},
		"a commit with its data":        {batch.Commit, true, now, true, 0},
		"a lone commit, for a while":    {batch.Commit, false, 0, true, now + grace},
		"a lone commit before its time": {batch.Commit, false, now + 1, true, now + 1},
		"no lone commit at its time":    {batch.Commit, false, now, false, 0},
	} {
		p, producer := newPass(0, 20), batch.Producer{ID: 7, Transactional: true}
		if c.hasData {
			data := encode(t, "b")
			data.SetProducer(producer)
			if _, _, err := p.Filter(data, false); err != nil {
				t.Fatal(err)
			}
		}
		out, _, err := p.Filter(withHorizon(t, batch.Encoding{}.AppendMarker(nil, 1, producer, c.marker), c.horizon), false)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if stays := out.Count() > 0; stays != c.stays || p.Horizon != c.wantHorizon || len(p.Begun) > 0 {
			t.Errorf("%s: stays is %t, until %d, with %v begun", name, stays, p.Horizon, p.Begun)
		}
	}
}

func TestGroup(t *testing.T) {
	for name, c := range map[string]struct {
		segments []Extent
		want     int
	}{
		"as many as fit":            {[]Extent{{0, 1, 40}, {1, 2, 60}, {2, 3, 1}}, 2},
		"all":                       {[]Extent{{0, 1, 1}, {1, 2, 1}}, 2},
		"one, however large":        {[]Extent{{0, 1, 500}, {1, 2, 0}}, 1},
		"as far as an index counts": {[]Extent{{0, 1, 1}, {1, math.MaxInt32, 1}, {math.MaxInt32, math.MaxInt32 + 1, 1}}, 2},
	} {
		if got := Group(c.segments, 100); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestOutputKeepsAnEmptyBatchOnlyAtTheEnd(t *testing.T) {
	full, empty := encode(t, "a"), batch.Batch(batch.Encoding{}.AppendEmpty(nil, 11, 3))
	for name, c := range map[string]struct{ in, want []batch.Batch }{
		"in the middle": {[]batch.Batch{full, empty, full}, []batch.Batch{full, full}},
		"at the end":    {[]batch.Batch{full, empty, empty}, []batch.Batch{full, empty}},
	} {
		var file bytes.Buffer
		out := NewOutput(&file)
		for _, b := range c.in {
			if err := out.Add(b); err != nil {
				t.Fatal(err)
			}
		}
		err := out.Finish()
		if want := slices.Concat(c.want...); err != nil || !bytes.Equal(file.Bytes(), want) {
			t.Errorf("%s: got %d bytes, %v; want %d", name, file.Len(), err, len(want))
		}
	}
}
