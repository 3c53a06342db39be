package consumer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/furrow/furrow/log"
	"github.com/furrow/furrow/segment/batch"
)

// storedLetter makes a dead letter, and fails if a batch of maxBytes refuses it.
func storedLetter(t *testing.T, rec log.Record, cause error, maxBytes int) log.Record {
	t.Helper()
	l := deadLetter(rec, notesOn(&HandlerError{Topic: "in", Offset: 7, Attempt: 1, Err: cause}, "g", time.Now()), int64(maxBytes))
	b, err := batch.Encoding{MaxSize: maxBytes}.Append(nil, 0, 0, l)
	if err != nil || int64(len(b)) != batchBytes(l) {
		t.Fatalf("the letter takes %d bytes, and %d were reckoned: %v", len(b), batchBytes(l), err)
	}
	return l
}

func valuesOf(rec log.Record, key string) (values []string) {
	for _, h := range rec.Headers {
		if h.Key == key {
			values = append(values, string(h.Value))
		}
	}
	return values
}

func TestLetterKeepsAllThatABatchCanHold(t *testing.T) {
	const maxBytes = 4000
	own := header("own", strings.Repeat("h", 200))
	for size := maxBytes - 500; size < maxBytes; size++ {
		bare := log.Record{Key: []byte("k"), Value: make([]byte, size)}
		rec := bare
		rec.Headers = []log.Header{own}
		l := storedLetter(t, rec, fs.ErrClosed, maxBytes)
		omitted := valuesOf(l, headerOmitted)
		var ok bool
		switch {
		case batchBytes(bare) > maxBytes:
			ok = l.Value == nil && slices.Equal(omitted, []string{"value"}) && len(l.Headers) == 9
		case batchBytes(rec) > maxBytes:
			// A letter with no room even for the mark is known by its lack of an origin.
			ok = len(l.Value) == size && (slices.Equal(omitted, []string{"headers"}) || valuesOf(l, HeaderTopic) == nil)
		default:
			ok = len(l.Value) == size && omitted == nil && len(valuesOf(l, "own")) == 1
		}
		if !ok || string(l.Key) != "k" {
			t.Fatalf("a value of %d bytes gave one of %d, the key %q and the headers %q", size, len(l.Value), l.Key, l.Headers)
		}
	}
	l := storedLetter(t, log.Record{Key: make([]byte, maxBytes), Value: []byte("v")}, fs.ErrClosed, maxBytes)
	if l.Key != nil || !slices.Equal(valuesOf(l, headerOmitted), []string{"key,value"}) || valuesOf(l, HeaderOffset) == nil {
		t.Fatalf("a huge key gave the headers %q", l.Headers)
	}
}

func TestLetterPacksTheHeadersThatAreTooMany(t *testing.T) {
	const kept = maxHeaders - 7 - 1 // besides the notes and the pack
	headers := make([]log.Header, kept, kept+2)
	headers = append(headers, log.Header{Key: "\xff"}, header("b", "v"))
	l := storedLetter(t, log.Record{Headers: headers}, fs.ErrClosed, batch.MaxSize)
	if got, want := l.Headers[kept], "\x04\x02\xff\x01\x02b\x02v"; got.Key != headerPacked || string(got.Value) != want || len(l.Headers) != maxHeaders {
		t.Fatalf("got %d headers with %q, want the pack %q", len(l.Headers), got, want)
	}
	if headers[kept].Key != "\xff" {
		t.Fatal("the record's own headers were changed")
	}
	if l := storedLetter(t, log.Record{Headers: make([]log.Header, kept+1)}, fs.ErrClosed, batch.MaxSize); valuesOf(l, headerPacked) != nil {
		t.Fatal("headers that fit were packed")
	}
}

func TestLetterNotesATimeThatCannotBeStored(t *testing.T) {
	for want, at := range map[string]time.Time{
		"1969-12-31T23:59:59.000000005Z": time.Unix(-1, 5),
		"292278994-08-17T07:12:55.807Z":  time.UnixMilli(math.MaxInt64),
	} {
		l := storedLetter(t, log.Record{Time: at}, fs.ErrClosed, batch.MaxSize)
		if got := valuesOf(l, headerTime); !l.Time.Equal(log.NoTime) || !slices.Equal(got, []string{want}) {
			t.Errorf("got the time %v and the note %q, want %q", l.Time, got, want)
		}
	}
}

func TestLetterTakesAnyError(t *testing.T) {
	latin1 := bytes.Repeat([]byte("gr\xf6\xdfe"), 500)
	for want, cause := range map[string]error{
		string(latin1[:maxErrorBytes]): errors.New(string(latin1)),
		fmt.Sprint(nil):                (*fs.PathError)(nil),
	} {
		l := storedLetter(t, log.Record{}, cause, batch.MaxSize)
		if got := valuesOf(l, HeaderError); !slices.Equal(got, []string{want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
