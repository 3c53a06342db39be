package recordio_test

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/furrow/furrow/internal/command/recordio"
	"github.com/furrow/furrow/segment/batch"
)

func written(t rapid.TB, opts recordio.WriterOptions, rec batch.Record) string {
	t.Helper()
	var out bytes.Buffer
	w := recordio.NewWriter(&out, opts)
	if err := w.Write(2, &rec); err != nil {
		t.Fatal(err)
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestWrittenLines(t *testing.T) {
	const controls = "é\t\r\n\x00\x1b[2J\x7f\u009b\u00a0\\"
	jsonOut := recordio.WriterOptions{Format: recordio.JSON}
	for _, c := range []struct {
		opts recordio.WriterOptions
		rec  batch.Record
		want string
	}{
		{recordio.WriterOptions{}, batch.Record{Key: []byte("k")}, ""},
		{recordio.WriterOptions{}, batch.Record{Value: []byte(controls + "\xff")}, controls + "\xff"},
		{
			recordio.WriterOptions{Escape: true, KeySeparator: "\t"},
			batch.Record{Key: []byte("\a"), Value: []byte(controls + "\x9b\ufffd")},
			`\x07` + "\t" + `é\t\r\n\x00\x1b[2J\x7f\u009b` + "\u00a0" + `\\x9b` + "\ufffd",
		},
		{
			jsonOut,
			batch.Record{Offset: 1<<53 + 1, Value: []byte{}},
			`{"partition":2,"offset":9007199254740993,"timestamp":-1,"key":null,"value":"","headers":[]}`,
		},
		{
			jsonOut,
			batch.Record{Time: time.UnixMilli(0), Key: []byte{0xff}, Value: []byte(controls), Headers: []batch.Header{{}, {Key: "b", Value: []byte{0xfe}}}},
			`{"partition":2,"offset":0,"timestamp":0,"key_base64":"/w==","value":"é\t\r\n\u0000\u001b[2J\u007f\u009b` + "\u00a0" +
				`\\","headers":[{"key":"","value":null},{"key":"b","value_base64":"/g=="}]}`,
		},
	} {
		if got := written(t, c.opts, c.rec); got != c.want+"\n" {
			t.Errorf("\n got %q\nwant %q", got, c.want+"\n")
		}
	}
}

func payloads() *rapid.Generator[[]byte] {
	return rapid.OneOf(
		rapid.Just([]byte(nil)),
		rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) }),
		rapid.SliceOfN(rapid.Byte(), 1, 20),
	)
}

func TestJSONRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rec := batch.Record{Time: batch.NoTime, Key: payloads().Draw(t, "key"), Value: payloads().Draw(t, "value")}
		if rapid.Bool().Draw(t, "timed") {
			rec.Time = time.UnixMilli(rapid.Int64Range(0, math.MaxInt64).Draw(t, "ms"))
		}
		for range rapid.IntRange(0, 3).Draw(t, "headers") {
			rec.Headers = append(rec.Headers, batch.Header{Key: rapid.String().Draw(t, "name"), Value: payloads().Draw(t, "header")})
		}
		line := written(t, recordio.WriterOptions{Format: recordio.JSON}, rec)

		got, err := readAll(strings.NewReader(line), asJSON)
		if err != nil || !reflect.DeepEqual(got, []batch.Record{rec}) {
			t.Fatalf("%s read back as %v, %v", line, got, err)
		}

		// The standard library is the second opinion on what the line means.
		var other struct {
			Value  *string `json:"value"`
			Base64 []byte  `json:"value_base64"`
		}
		if err := json.Unmarshal([]byte(line), &other); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		value := other.Base64
		if other.Value != nil {
			value = []byte(*other.Value)
		}
		if !reflect.DeepEqual(value, rec.Value) {
			t.Fatalf("encoding/json reads the value of %s as %q, want %q", line, value, rec.Value)
		}
	})
}

func TestTerminalOutputHoldsNoControlCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rec := batch.Record{Key: payloads().Draw(t, "key"), Value: payloads().Draw(t, "value")}
		for _, format := range []recordio.Format{recordio.Lines, recordio.JSON} {
			line := written(t, recordio.WriterOptions{Format: format, Escape: true, KeySeparator: ":"}, rec)
			if !utf8.ValidString(line) || strings.IndexFunc(line, unicode.IsControl) != len(line)-1 {
				t.Fatalf("%v: %q", format, line)
			}
		}
	})
}
