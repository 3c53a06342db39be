package recordio_test

import (
	"encoding/binary"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf16"

	"github.com/furrow/furrow/internal/command/recordio"
	"github.com/furrow/furrow/segment/batch"
)

var asJSON = recordio.ReaderOptions{Format: recordio.JSON}

func readAll(src io.Reader, opts recordio.ReaderOptions) ([]batch.Record, error) {
	r := recordio.NewReader(src, opts)
	var recs []batch.Record
	for {
		rec, err := r.Read()
		if errors.Is(err, io.EOF) {
			return recs, nil
		}
		if err != nil {
			return recs, err
		}
		recs = append(recs, rec)
	}
}

func values(texts ...string) []batch.Record {
	var recs []batch.Record
	for _, text := range texts {
		recs = append(recs, batch.Record{Value: []byte(text)})
	}
	return recs
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

// wantRecords reads input whole and a byte at a time: where reads split must not matter.
func wantRecords(t *testing.T, input string, opts recordio.ReaderOptions, want []batch.Record) {
	t.Helper()
	for _, src := range []io.Reader{strings.NewReader(input), iotest.OneByteReader(strings.NewReader(input))} {
		got, err := readAll(src, opts)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("reading %.80q\n got %.80v, %v\nwant %.80v", input, got, err, want)
		}
	}
}

func wantLineError(t *testing.T, err error, line int64, text string) {
	t.Helper()
	lineErr, ok := errors.AsType[*recordio.LineError](err)
	if !ok || lineErr.Line != line || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one at line %d with %q", err, line, text)
	}
}

func TestHowAFileWasSavedDoesNotMatter(t *testing.T) {
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	ways := map[string]func(string) string{
		"clean":            func(s string) string { return s },
		"CRLF":             crlf,
		"no final newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
		"UTF-8 mark":       func(s string) string { return "\ufeff" + s },
		"UTF-16 LE":        func(s string) string { return inUTF16(binary.LittleEndian, crlf(s)) },
		"UTF-16 BE":        func(s string) string { return inUTF16(binary.BigEndian, s) },
	}
	// U+0A0A is two newline bytes in UTF-16, and a real U+FFFD is no decoding error.
	want := []string{"größe", "", "\u0a0a \ufffd", strings.Repeat("🔑x", 30_000), "last"}
	lines := strings.Join(want, "\n") + "\n"
	objects := `{"value":"` + strings.Join(want, "\"}\n\n \t\n{\"value\":\"") + "\"}\n"
	for name, save := range ways {
		t.Run(name, func(t *testing.T) {
			wantRecords(t, save(lines), recordio.ReaderOptions{}, values(want...))
			wantRecords(t, save(objects), asJSON, values(want...))
			wantRecords(t, save(""), recordio.ReaderOptions{}, nil)
		})
	}
}

func TestLinesKeepTheirBytes(t *testing.T) {
	for input, want := range map[string][]batch.Record{
		"\n\n":             values("", ""),
		"caf\xe9\x00\n":    values("caf\xe9\x00"),
		"a\rb\r\r\nc\r":    values("a\rb\r", "c\r"),
		"a\n b \t\n":       values("a", " b \t"),
		"\xef\xbb":         values("\xef\xbb"),
		"\xff":             values("\xff"),
		"\ufeffcaf\xe9\n":  values("caf\xe9"),
		"a\n\ufeffb\n":     values("a", "\ufeffb"),
		"\ufeff\ufeffa\n":  values("\ufeffa"),
		"\x00\x00\xfe\n\n": values("\x00\x00\xfe", ""),
	} {
		wantRecords(t, input, recordio.ReaderOptions{}, want)
	}
}

func TestKeySeparator(t *testing.T) {
	opts := recordio.ReaderOptions{KeySeparator: "=>"}
	wantRecords(t, "a=>b=>c\n=>v\nk=>\n\n", opts, []batch.Record{
		{Key: []byte("a"), Value: []byte("b=>c")},
		{Key: []byte{}, Value: []byte("v")},
		{Key: []byte("k"), Value: []byte{}},
		{Value: []byte{}},
	})
	_, err := readAll(strings.NewReader("a=>b\nbare\n"), opts)
	wantLineError(t, err, 2, `no key separator "=>" in "bare"`)
}

func TestMalformedUTF16IsReplaced(t *testing.T) {
	good := inUTF16(binary.LittleEndian, "one\ntwo\nth")
	for tail, last := range map[string]string{
		"\x00\xd8a\x00\n\x00": "th\ufffda",
		"\x00\xdc\n\x00":      "th\ufffd",
		"\x00\xd8":            "th\ufffd",
		"r":                   "th\ufffd",
	} {
		wantRecords(t, good+tail, recordio.ReaderOptions{}, values("one", "two", last))
	}
}

func TestUTF32IsNotJSON(t *testing.T) {
	for _, input := range []string{"\xff\xfe\x00\x00{\x00\x00\x00", "\x00\x00\xfe\xff\x00\x00\x00{"} {
		_, err := readAll(strings.NewReader(input), asJSON)
		wantLineError(t, err, 1, "save the file as UTF-8")
	}
}

// endless counts what is read of a line that never ends.
type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = 'x'
	}
	e.read += len(p)
	return len(p), nil
}

func TestLineLimit(t *testing.T) {
	// Around the read buffer's size, a CRLF is split between two reads.
	for _, limit := range []int{10, 64<<10 - 1, 64 << 10, 200_000} {
		opts := recordio.ReaderOptions{MaxRecordBytes: limit}
		full := strings.Repeat("x", limit)
		wantRecords(t, full+"\r\n"+full, opts, values(full, full))
		_, err := readAll(strings.NewReader("ok\n"+full+"x\n"), opts)
		wantLineError(t, err, 2, "too long")

		opts.Format = recordio.JSON
		wantRecords(t, `{"value":"`+strings.Repeat(`\u0000`, limit)+`"}`, opts, values(strings.Repeat("\x00", limit)))
	}

	var src endless
	_, err := readAll(&src, recordio.ReaderOptions{MaxRecordBytes: 1 << 20})
	if !errors.Is(err, recordio.ErrTooLong) || src.read > 2<<20 {
		t.Errorf("endless line: got %v after %d bytes", err, src.read)
	}
}

func TestFailedSourceYieldsNoPartialLine(t *testing.T) {
	failure := errors.New("cable cut")
	for _, input := range []string{"whole\nhal", inUTF16(binary.BigEndian, "whole\nhal")} {
		got, err := readAll(io.MultiReader(strings.NewReader(input), iotest.ErrReader(failure)), recordio.ReaderOptions{})
		wantLineError(t, err, 2, "cable cut")
		if !errors.Is(err, failure) || !reflect.DeepEqual(got, values("whole")) {
			t.Errorf("%q: got %v, %v", input, got, err)
		}
	}
}

// stalled stands for a live source that has nothing more to give yet.
type stalled struct{ t *testing.T }

func (s stalled) Read([]byte) (int, error) {
	s.t.Error("the reader waited for input while it held a whole line")
	return 0, io.EOF
}

func TestWholeLineIsReturnedWithoutWaiting(t *testing.T) {
	for input, want := range map[string]string{
		"\n\n\n":                           "",
		"a\nb":                             "a",
		"\xef\xbb\n":                       "\xef\xbb",
		"\ufeff\n":                         "",
		inUTF16(binary.LittleEndian, "\n"): "",
		inUTF16(binary.BigEndian, "a\nh"):  "a",
	} {
		rec, err := recordio.NewReader(io.MultiReader(strings.NewReader(input), stalled{t}), recordio.ReaderOptions{}).Read()
		if err != nil || string(rec.Value) != want {
			t.Errorf("%q: got %q, %v", input, rec.Value, err)
		}
	}
}

func TestJSONRecords(t *testing.T) {
	v := []byte("v")
	for line, want := range map[string]batch.Record{
		`{"key":null,"value":""}`:                 {Value: []byte{}},
		`{"key":"","value":null}`:                 {Key: []byte{}},
		`{"key":"k"}`:                             {Key: []byte("k")},
		`{"key_base64":"","value_base64":"/w=="}`: {Key: []byte{}, Value: []byte{0xff}},
		`{"key_base64":null,"value_base64":"/w"}`: {Value: []byte{0xff}},
		`{ "valu\u0065" : "v" , "headers":null }`: {Value: v},
		"\n\ufeff" + `{"value":"v","headers":[]}`: {Value: v},

		`{"value":"a\"\\\/\b\f\n\r\t\u00e9\uD83D\udd11\ufffdz"}`: {Value: []byte("a\"\\/\b\f\n\r\té🔑\ufffdz")},

		`{"value":"v","timestamp":0}`:                {Value: v, Time: time.UnixMilli(0)},
		`{"value":"v","timestamp":-1}`:               {Value: v, Time: batch.NoTime},
		`{"value":"v","timestamp":null}`:             {Value: v, Time: batch.NoTime},
		`{"value":"v","timestamp":1700000000001.0}`:  {Value: v, Time: time.UnixMilli(1700000000001)},
		`{"value":"v","timestamp":9007199254740993}`: {Value: v, Time: time.UnixMilli(1<<53 + 1)},

		`{"partition":3,"offset":9223372036854775807,"value":"v"}`: {Value: v},
		`{"headers":[{"key":"d","value":""},{"key":"d"},{"value_base64":"/w==","key":""}]}`: {
			Headers: []batch.Header{{Key: "d", Value: []byte{}}, {Key: "d"}, {Value: []byte{0xff}}},
		},
	} {
		wantRecords(t, line, asJSON, []batch.Record{want})
	}
}

func TestJSONThatWouldLoseSomethingIsRefused(t *testing.T) {
	for _, c := range []struct {
		line, text string
		foreign    bool
	}{
		{`{"id":1,"name":"x"}`, `unknown field "id"`, true},
		{`{"value":"v","level":"warn"}`, `unknown field "level"`, true},
		{`{"Value":"v"}`, `unknown field "Value"`, true},
		{`{}`, "no key, value or headers", true},
		{`{"offset":7,"timestamp":1}`, "no key, value or headers", true},
		{`plain text`, `found "plain text"`, true},
		{`[{"value":"v"}]`, "found a list", true},
		{`{"value":{"a":1}}`, "value is an object", true},
		{`{"value":42}`, "value is a number", true},
		{`{"key":true}`, "key is a boolean", true},
		{`{"headers":{"a":"b"}}`, "headers is an object", true},
		{`{"timestamp":"2024-01-01","value":"v"}`, "Unix milliseconds", true},
		{`{"partition":"eu","value":"v"}`, "partition is a string", true},
		{`{"value":"a","value":"b"}`, "value is given twice", false},
		{`{"value":"a","value_base64":"Yg=="}`, "value is given twice", false},
		{`{"timestamp":1,"timestamp":2}`, "timestamp is given twice", false},
		{`{"value_base64":"a*=="}`, "illegal base64", false},
		{"{\"value\":\"caf\xe9\"}", "byte 14: 0xE9 is not UTF-8", false},
		{`{"value":"\ud800"}`, `surrogate \ud800`, false},
		{`{"value":"\ud800\u0041"}`, `surrogate \ud800`, false},
		{`{"value":"\udc00\ud800"}`, `surrogate \udc00`, false},
		{`{"value":"C:\users"}`, "unknown escape", false},
		{"{\"value\":\"a\tb\"}", "must be escaped", false},
		{`{"value":"v","timestamp":-2}`, "before 1970", false},
		{`{"value":"v","timestamp":1.5}`, "whole number", false},
		{`{"value":"v","timestamp":1.0e3}`, "whole number", false},
		{`{"value":"v","timestamp":9223372036854775808}`, "64 bits", false},
		{`{"headers":[{"key":"a"},{"value":"v"}]}`, "header 2: the key is missing", false},
		{`{"headers":[{"key_base64":"/w=="}]}`, "header 1: the key is not UTF-8", false},
		{`{"headers":[{"key":"a","offset":1}]}`, `header 1: unknown field "offset"`, false},
		{`{"value":"a"}{"value":"b"}`, "byte 14", false},
		{`{"value":"a"}` + "\x00", "byte 14", false},
		{`{"value":"a"}` + "\r" + `{"value":"b"}`, "CR alone", false},
		{`{"value":"a",}`, "want a field name", false},
		{`{value:"a"}`, "byte 2: invalid character 'v'", false},
		{`{1:"a"}`, "must be a string", false},
		{`{"value" "a"}`, "expecting ':'", false},
		{`{"value":nul}`, "in literal null", false},
		{`{"headers":[null]}`, "header 1: found null, want an object", false},
		{`{"headers":[{"key":"a"}}`, "byte 24", false},
		{`{"value":"a`, "ends before", false},
		{`{`, "ends before", false},
		{"{\x00\"\x00", "UTF-16", false},
	} {
		t.Run(c.line, func(t *testing.T) {
			got, err := readAll(strings.NewReader("{\"value\":\"ok\"}\n\n"+c.line+"\n"), asJSON)
			wantLineError(t, err, 3, c.text)
			if errors.Is(err, recordio.ErrNotRecord) != c.foreign || !reflect.DeepEqual(got, values("ok")) {
				t.Errorf("got %v, %v; want ErrNotRecord to be %v", got, err, c.foreign)
			}
		})
	}
}

func TestHeaderLimitIsTheBatchLimit(t *testing.T) {
	const limit = 1 << 16
	for _, count := range []int{limit, limit + 1} {
		line := `{"headers":[` + strings.Repeat(`{"key":""},`, count-1) + `{"key":""}]}`
		_, readErr := readAll(strings.NewReader(line), asJSON)
		_, encodeErr := batch.Encoding{}.Append(nil, 0, 0, batch.Record{Headers: make([]batch.Header, count)})
		if fits := count == limit; (readErr == nil) != fits || (encodeErr == nil) != fits {
			t.Errorf("%d headers: reading gives %v, and encoding %v", count, readErr, encodeErr)
		}
	}
}

func TestNumbersFollowJSON(t *testing.T) {
	for number, valid := range map[string]bool{
		"0": true, "-0": true, "10": true, "-10.00": true,
		"00": false, "010": false, "-01": false, "+1": false, "+0": false, "1.": false, ".0": false, "-": false, "1.0.0": false,
	} {
		if _, err := readAll(strings.NewReader(`{"value":"","offset":`+number+`}`), asJSON); (err == nil) != valid {
			t.Errorf("%s gives error %v", number, err)
		}
	}
}
