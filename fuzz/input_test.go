package fuzz

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/furrow/furrow/internal/command/recordio"
	"github.com/furrow/furrow/segment/batch"
)

// FuzzInputLines holds the lines format to a plain split of the text.
func FuzzInputLines(f *testing.F) {
	for _, text := range []string{"a\nb", "k:v\r\n\n:\nnone\n", "\ufeffk:\xff\r", "\xff\xfek\x00:\x00\x3d\xd8\x00\xde\n\x00", "\xfe\xff\xd8\x3d", "\xff\xfe\x00\x00"} {
		f.Add([]byte(text), "", uint8(0))
		f.Add([]byte(text), ":", uint8(3))
	}
	f.Fuzz(func(t *testing.T, data []byte, separator string, limit uint8) {
		got, stop := readInput(t, data, recordio.ReaderOptions{KeySeparator: separator, MaxRecordBytes: int(limit)})
		text, ok := inputText(data)
		if !ok {
			// How many U+FFFD stand for malformed UTF-16 is the decoder's choice.
			replaced := slices.ContainsFunc(got, func(rec batch.Record) bool {
				return bytes.Contains(slices.Concat(rec.Key, rec.Value), []byte("\ufffd"))
			})
			if stop == nil && separator == "" && !replaced {
				t.Fatal("malformed UTF-16 left no trace")
			}
			return
		}
		var want []batch.Record
		refused := false
		for line := range bytes.Lines(text) {
			if body, ended := bytes.CutSuffix(line, []byte("\n")); ended {
				line = bytes.TrimSuffix(body, []byte("\r"))
			}
			rec, found := batch.Record{Value: line}, true
			if separator != "" && len(line) > 0 {
				rec.Key, rec.Value, found = bytes.Cut(line, []byte(separator))
			}
			refused = !found || limit > 0 && len(line) > int(limit)+len(separator)
			if refused {
				break
			}
			want = append(want, rec)
		}
		wantSameRecords(t, "against a split", got, want)
		if refused != (stop != nil) || refused && stop.Line != int64(len(want)+1) {
			t.Fatalf("got error %v after %d lines; one is due: %v", stop, len(want), refused)
		}
	})
}

// FuzzInputJSON checks that what is accepted is JSON, means what it means to
// encoding/json, and survives being printed.
func FuzzInputJSON(f *testing.F) {
	f.Add(printJSON(f, sampleRecords()))
	for _, text := range []string{
		`{"key":"\ud83d\ude00\u0000\/\b","value_base64":"AA","timestamp":12.0,"offset":null}` + "\r\n\n",
		"\ufeff" + `{ "headers" : [ {"key_base64":"aA==","value":null} ], "partition":-0 }`,
		`{"value":"\ud83d"}`, `{"value":1e3}`, `[{"value":""}]`, "\xff\xfe{\x00}\x00",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		opts := recordio.ReaderOptions{Format: recordio.JSON}
		got, stop := readInput(t, data, opts)
		if text, ok := inputText(data); ok {
			rest := got
			for line := range bytes.Lines(text) {
				line = bytes.TrimPrefix(line, []byte("\ufeff"))
				if len(bytes.TrimSpace(line)) == 0 {
					continue
				}
				if len(rest) == 0 {
					if stop == nil {
						t.Fatalf("%q was dropped", line)
					}
					break
				}
				var want struct{ Key, Value *string }
				if err := json.Unmarshal(line, &want); err != nil {
					t.Fatalf("accepted %q: %v", line, err)
				}
				if want.Key != nil && *want.Key != string(rest[0].Key) || want.Value != nil && *want.Value != string(rest[0].Value) {
					t.Fatalf("%q was read as %v", line, rest[0])
				}
				rest = rest[1:]
			}
		}
		again, stop := readInput(t, printJSON(t, got), opts)
		if stop != nil {
			t.Fatal(stop)
		}
		for i := range got {
			if got[i].Time.IsZero() {
				got[i].Time = batch.NoTime
			}
		}
		wantSameRecords(t, "printed and read", again, got)
	})
}

func printJSON(t testing.TB, recs []batch.Record) []byte {
	var out bytes.Buffer
	w := recordio.NewWriter(&out, recordio.WriterOptions{Format: recordio.JSON})
	for i := range recs {
		noError(t, w.Write(0, &recs[i]))
	}
	noError(t, w.Flush())
	return out.Bytes()
}

// readInput reads data at once and a byte at a time, which must be the same.
func readInput(t *testing.T, data []byte, opts recordio.ReaderOptions) ([]batch.Record, *recordio.LineError) {
	recs, stop := readUntilError(t, recordio.NewReader(bytes.NewReader(data), opts))
	trickled, trickleStop := readUntilError(t, recordio.NewReader(iotest.OneByteReader(bytes.NewReader(data)), opts))
	wantSameRecords(t, "a byte at a time", trickled, recs)
	if (stop == nil) != (trickleStop == nil) || stop != nil && stop.Line != trickleStop.Line {
		t.Fatalf("got error %v, and a byte at a time %v", stop, trickleStop)
	}
	return recs, stop
}

//nolint:errorlint // Read promises these very errors, unwrapped
func readUntilError(t *testing.T, r *recordio.Reader) (recs []batch.Record, stop *recordio.LineError) {
	for {
		rec, err := r.Read()
		if err == nil {
			recs = append(recs, rec)
			continue
		}
		stop, ok := err.(*recordio.LineError)
		if _, again := r.Read(); again != err || !ok && err != io.EOF || ok && (errors.Is(stop, io.EOF) || stop.Line <= int64(len(recs))) {
			t.Fatalf("after %d records, got error %v and then %v", len(recs), err, again)
		}
		return recs, stop
	}
}

// inputText returns data as its byte-order mark has it, if that can be done.
func inputText(data []byte) (text []byte, ok bool) {
	marked := func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }
	if !marked("\xff\xfe") && !marked("\xfe\xff") {
		return bytes.TrimPrefix(data, []byte("\ufeff")), true
	}
	var order binary.ByteOrder = binary.BigEndian
	if marked("\xff\xfe") {
		order = binary.LittleEndian
	}
	var units []uint16
	for rest := data[2:]; len(rest) >= 2; rest = rest[2:] {
		units = append(units, order.Uint16(rest))
	}
	runes := utf16.Decode(units)
	return []byte(string(runes)), len(data)%2 == 0 && slices.Equal(utf16.Encode(runes), units)
}
