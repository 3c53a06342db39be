package cli_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment"
)

// fourSegments has two batches of one record in each.
func fourSegments(t *testing.T) operator {
	o := operator{t, t.TempDir()}
	withTopic(t, o.dir, log.Config{SegmentBytes: 160, IndexInterval: 1}, func(topic *log.Topic) {
		for i := range 8 {
			_, err := topic.Append(log.Record{Value: fmt.Append(nil, "value-", i)})
			check(t, err)
		}
	})
	return o
}

func (o operator) edit(base int64, suffix string, change func([]byte) []byte) {
	path := filepath.Join(o.dir, "t-0", segment.Name(base, suffix))
	data, err := os.ReadFile(path)
	check(o.T, err)
	data = change(data)
	if data == nil {
		check(o.T, os.Remove(path))
	} else {
		check(o.T, os.WriteFile(path, data, 0o600))
	}
}

// outline gives each batch's offset, and the type and place of anything odd.
func outline(t *testing.T, listing string) string {
	var parts []string
	for _, e := range parseJSON[struct {
		Type                  string
		First, Next, Position int64
	}](t, listing) {
		switch e.Type {
		case "batch":
			parts = append(parts, fmt.Sprint(e.First))
		case "damage", "gap":
			parts = append(parts, fmt.Sprintf("%s@%d[%d,%d)", e.Type, e.Position, e.First, e.Next))
		case "padding", "unfinished":
			parts = append(parts, fmt.Sprintf("%s@%d", e.Type, e.Position))
		}
	}
	return strings.Join(parts, " ")
}

func TestDumpGoesOnPastDamage(t *testing.T) {
	for _, c := range []struct {
		name   string
		base   int64
		suffix string
		change func([]byte) []byte
		code   int
		want   string
	}{
		{"flipped bit", 2, ".log", func(b []byte) []byte { b[70] ^= 1; return b }, 1, "0 1 damage@0[2,3) 3 4 5 6 7"},
		{"lost segment", 2, ".log", func([]byte) []byte { return nil }, 1, "0 1 damage@0[2,4) 4 5 6 7"},
		{"lost first segment", 0, ".log", func([]byte) []byte { return nil }, 1, "damage@0[0,2) 2 3 4 5 6 7"},
		{"lost last batch", 6, ".log", func(b []byte) []byte { return b[:75] }, 1, "0 1 2 3 4 5 6 damage@0[7,8)"},
		{"cut batch", 6, ".log", func(b []byte) []byte { return b[:100] }, 1, "0 1 2 3 4 5 6 damage@75[7,7)"},
		{"allocated ahead", 6, ".log", func(b []byte) []byte { return append(b, make([]byte, 99)...) }, 0, "0 1 2 3 4 5 6 7 padding@150"},
		{"torn tail", 6, ".log", func(b []byte) []byte { return append(b, b[:30]...) }, 0, "0 1 2 3 4 5 6 7 unfinished@150"},
		{"cut index", 0, ".index", func(b []byte) []byte { return b[:5] }, 1, "0 1 damage@0[0,0) 2 3 4 5 6 7"},
		{"index out of order", 0, ".index", func(b []byte) []byte { return binary.BigEndian.AppendUint64(b, 1) }, 1, "0 1 damage@8[1,1) 2 3 4 5 6 7"},
	} {
		t.Run(c.name, func(t *testing.T) {
			o := fourSegments(t)
			o.edit(c.base, c.suffix, c.change)
			o.unchanged(func() {
				for _, line := range []string{"dump DIR t", "dump DIR/t-0"} {
					if got := outline(t, o.exits(c.code, line+" --indexes --json")); got != c.want {
						t.Errorf("%s\n got %s\nwant %s", line, got, c.want)
					}
					if text := o.exits(c.code, line+" --indexes"); strings.Contains(text, "DAMAGE") != (c.code == 1) {
						t.Errorf("%s printed\n%s", line, text)
					}
				}
			})
		})
	}
}

func TestDumpOfOneFile(t *testing.T) {
	o := fourSegments(t)
	o.prints("dump DIR/t-0/"+segment.Name(2, ".log")+" --records", "75 75 3 3 1 none", `key null, value "value-3"`)
	o.prints("dump DIR/t-0/"+segment.Name(2, ".log")+" --records --json", `"records":[{"partition":0,"offset":3,`, `"value":"value-3","headers":[]}]}`)
	o.prints("dump DIR/t-0/"+segment.Name(2, ".index")+" --json", `{"type":"index","offset":3,"position":75}`)
	o.prints("dump DIR/t-0/"+segment.Name(2, ".timeindex")+" --json", `{"type":"timeindex","timestamp":`)
	if got := outline(t, o.exits(0, "dump DIR t --from 5 --json")); got != "5 6 7" {
		t.Errorf("from offset 5: %s", got)
	}
	o.exits(1, "dump DIR", "name a TOPIC")
	o.exits(1, "dump DIR/furrow.json", "not one of a segment's files")

	var copied string
	o.edit(4, ".log", func(b []byte) []byte {
		copied = writeFile(t, "sent by mail.log", string(bytes.Replace(b, []byte("value-5"), []byte("VALUE-5"), 1)))
		return b
	})
	r := run(t, "", "dump", copied, "--json")
	r.wantExit(t, 1, "damaged data in 1 place")
	if outline(t, r.stdout) != "4 damage@75[5,5)" {
		t.Errorf("a copy gives %s", r.stdout)
	}
	run(t, "", "dump", writeFile(t, "copy.index", "")).wantExit(t, 1, "needs its own name")
}

func TestDumpBesideABusyWriterFindsNoDamage(t *testing.T) {
	o := operator{t, t.TempDir()}
	withTopic(t, o.dir, log.Config{Sync: log.SyncManual, SegmentBytes: 128 << 10, RetainBytes: 256 << 10}, func(topic *log.Topic) {
		done := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < 50_000 && err == nil; i++ {
				_, err = topic.Append(log.Record{Value: []byte("value")})
			}
			done <- err
		}()
		for len(done) == 0 {
			if r := run(t, "", o.args("dump DIR t --indexes")...); r.code != 0 {
				t.Errorf("%q\n%s", regexp.MustCompile("DAMAGE.*").FindAllString(r.stdout, 5), r.stderr)
				break
			}
		}
		check(t, <-done)
	})
}
