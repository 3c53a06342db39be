package recordio

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/furrow/furrow/segment/batch"
)

// field is a set of the things an object can state. Two spellings of one thing,
// such as value and value_base64, share a bit.
type field uint16

const (
	fieldPartition field = 1 << iota
	fieldOffset
	fieldTimestamp
	fieldKey
	fieldValue
	fieldHeaders
	fieldTopic
	fieldTimestampType
	fieldBroker
)

func fieldNamed(name []byte) field {
	switch string(name) {
	case "partition":
		return fieldPartition
	case "offset":
		return fieldOffset
	case "timestamp":
		return fieldTimestamp
	case "key", "key_base64":
		return fieldKey
	case "value", "value_base64":
		return fieldValue
	case "headers":
		return fieldHeaders
	}
	return 0
}

// No batch can hold more, and a line full of them would take many times its
// size in memory before the append refused it.
const maxHeaders = 1 << 16

var errTooManyHeaders = fmt.Errorf("a record may have at most %d headers", maxHeaders)

// jsonSpace is the white space that JSON allows within a line.
const jsonSpace = " \t\r"

// jsonParser parses a record from each line. The zero value is ready for use.
//
// It uses jsontext because encoding/json replaces invalid UTF-8 and lone
// surrogates, lets the last of two equal names win, and ignores their case.
type jsonParser struct {
	kcat    bool // the objects are kcat's
	line    []byte
	source  bytes.Buffer // over line, which spares the decoder a copy
	decoder jsontext.Decoder
}

// parse returns the record on a line that is not blank. The record shares the
// line's memory.
func (p *jsonParser) parse(line []byte) (batch.Record, error) {
	p.line, p.source = line, *bytes.NewBuffer(line)
	// object finds repeated fields itself, since a field can have two names.
	p.decoder.Reset(&p.source, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(p.kcat))
	var rec batch.Record
	switch first := bytes.TrimLeft(line, jsonSpace)[0]; {
	case bytes.IndexByte(line[:min(len(line), 2)], 0) >= 0:
		return rec, errors.New("the line has NUL bytes, like UTF-16 without a byte-order mark; save the file as UTF-8")
	case first == '[':
		return rec, fmt.Errorf("%w: found a list, want one object a line (jq -c '.[]' unpacks a list)", ErrNotRecord)
	case first != '{':
		return rec, fmt.Errorf("%w: found %s, want an object", ErrNotRecord, excerpt(line))
	}

	read := p.record
	if p.kcat {
		read = p.kcatRecord
	}
	rec, err := read()
	if errors.Is(err, ErrNotRecord) && !p.kcat && isKcat(line) {
		err = ErrKcat
	}
	if err != nil {
		return batch.Record{}, err
	}
	rest := bytes.TrimLeft(line[p.decoder.InputOffset():], jsonSpace)
	switch position := len(line) - len(rest); {
	case len(rest) > 0 && line[position-1] == '\r':
		return batch.Record{}, errors.New("objects are separated by CR alone; lines must end in LF or CRLF")
	case len(rest) > 0:
		return batch.Record{}, fmt.Errorf("bad JSON at byte %d: found %s, want the end of the line (one object a line)", position+1, excerpt(rest))
	}
	return rec, nil
}

// record reads the object that is next as a record in the [JSON] format.
func (p *jsonParser) record() (rec batch.Record, err error) {
	seen, err := p.object(fieldNamed, func(f field, name []byte) (err error) {
		switch f {
		case fieldPartition, fieldOffset:
			_, _, err = p.integer(name)
		case fieldTimestamp:
			rec.Time, err = p.timestamp(name)
		case fieldKey:
			rec.Key, err = p.payload(name)
		case fieldValue:
			rec.Value, err = p.payload(name)
		case fieldHeaders:
			rec.Headers, err = p.headers(name)
		default:
			err = fmt.Errorf("%w: unknown field %s (a record has key, value, headers and timestamp)", ErrNotRecord, excerpt(name))
		}
		return err
	})
	if err == nil && seen&(fieldKey|fieldValue|fieldHeaders) == 0 {
		err = fmt.Errorf("%w: the object has no key, value or headers", ErrNotRecord)
	}
	return rec, err
}

// object reads the object that is next. It calls member with the decoder at each
// member's value, which member must consume. An unknown name has the field 0.
func (p *jsonParser) object(fieldOf func(name []byte) field, member func(f field, name []byte) error) (seen field, err error) {
	err = p.sequence('}', func() error {
		name, err := p.text()
		if err != nil {
			return err
		}
		f := fieldOf(name)
		if seen&f != 0 {
			plain := bytes.TrimSuffix(name, []byte("_base64"))
			if !p.kcat && (f == fieldKey || f == fieldValue) {
				return fmt.Errorf("%[1]s is given twice: keep one %[1]q or one \"%[1]s_base64\"", plain)
			}
			return fmt.Errorf("%s is given twice", plain)
		}
		seen |= f
		return member(f, name)
	})
	return seen, err
}

// sequence reads the object or list that is next, calling item until the closing bracket.
func (p *jsonParser) sequence(closing jsontext.Kind, item func() error) error {
	if err := p.skipToken(); err != nil {
		return err
	}
	for p.decoder.PeekKind() != closing {
		if err := item(); err != nil {
			return err
		}
	}
	return p.skipToken()
}

func (p *jsonParser) headers(name []byte) ([]batch.Header, error) {
	if p.decoder.PeekKind() != '[' {
		return nil, p.requireNull(name, `a list of {"key": ..., "value": ...}`)
	}
	var headers []batch.Header
	err := p.sequence(']', func() error {
		if len(headers) == maxHeaders {
			return errTooManyHeaders
		}
		h, err := p.header()
		if err != nil {
			return fmt.Errorf("header %d: %w", len(headers)+1, err)
		}
		headers = append(headers, h)
		return nil
	})
	return headers, err
}

func (p *jsonParser) header() (batch.Header, error) {
	if p.decoder.PeekKind() != '{' {
		found, err := p.describeNext()
		if err != nil {
			return batch.Header{}, err
		}
		return batch.Header{}, fmt.Errorf("found %s, want an object with key and value", found)
	}
	var key, value []byte
	_, err := p.object(fieldNamed, func(f field, name []byte) (err error) {
		switch f {
		case fieldKey:
			key, err = p.payload(name)
		case fieldValue:
			value, err = p.payload(name)
		default:
			err = fmt.Errorf("unknown field %s (a header has key and value)", excerpt(name))
		}
		return err
	})
	switch {
	case err != nil:
		return batch.Header{}, err
	case key == nil:
		return batch.Header{}, errors.New("the key is missing or null")
	case !utf8.Valid(key):
		return batch.Header{}, errors.New("the key is not UTF-8")
	}
	return batch.Header{Key: string(key), Value: value}, nil
}

// payload reads a key or value: nil for null, and otherwise never nil.
func (p *jsonParser) payload(name []byte) ([]byte, error) {
	// Storing the text of a number or object would make 42 and "42" one record.
	if p.decoder.PeekKind() != '"' {
		return nil, p.requireNull(name, "a string or null")
	}
	text, err := p.text()
	if err != nil || !bytes.HasSuffix(name, []byte("_base64")) {
		return text, err
	}
	encoding := base64.StdEncoding
	if bytes.IndexByte(text, '=') < 0 {
		encoding = base64.RawStdEncoding
	}
	decoded, err := encoding.Strict().AppendDecode([]byte{}, text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return decoded, nil
}

func (p *jsonParser) timestamp(name []byte) (time.Time, error) {
	ms, null, err := p.integer(name)
	switch {
	case err != nil:
		return time.Time{}, fmt.Errorf("%w; a timestamp is Unix milliseconds", err)
	case null || ms == noTimestamp:
		return batch.NoTime, nil
	case ms < 0:
		return time.Time{}, fmt.Errorf("timestamp %d is before 1970 (-1 means none)", ms)
	}
	return time.UnixMilli(ms), nil
}

// integer reads a whole number or null. It does not pass the number through a
// float, which would round it above 2^53.
func (p *jsonParser) integer(name []byte) (n int64, null bool, err error) {
	if p.decoder.PeekKind() != '0' {
		return 0, true, p.requireNull(name, "a whole number")
	}
	number, err := p.value()
	if err != nil {
		return 0, false, err
	}
	// Data-frame libraries write 12.0 for 12 once a column has a gap in it.
	whole, fraction, _ := bytes.Cut(number, []byte("."))
	n, err = strconv.ParseInt(string(whole), 10, 64)
	if err != nil || len(bytes.Trim(fraction, "0")) > 0 {
		return 0, false, fmt.Errorf("%s is %s, want a whole number of 64 bits in plain digits", name, excerpt(number))
	}
	return n, false, nil
}

// text reads a field name, or a value that is known to be a string. The result is never nil.
func (p *jsonParser) text() ([]byte, error) {
	quoted, err := p.value()
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(quoted, '\\') < 0 {
		return slices.Clip(quoted[1 : len(quoted)-1]), nil
	}
	if p.kcat {
		return unquoteBytes(quoted)
	}
	return jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted)
}

// value reads the next value, and returns the part of the line that spells it.
func (p *jsonParser) value() ([]byte, error) {
	value, err := p.decoder.ReadValue()
	if err != nil {
		return nil, syntaxError(p.line, err)
	}
	end := int(p.decoder.InputOffset())
	return p.line[end-len(value) : end], nil
}

func (p *jsonParser) skipToken() error {
	if _, err := p.decoder.ReadToken(); err != nil {
		return syntaxError(p.line, err)
	}
	return nil
}

// requireNull reads a value that is not of the type that the named field wants.
// Anything but null is an error.
func (p *jsonParser) requireNull(name []byte, want string) error {
	found, err := p.describeNext()
	if err != nil || found == "null" {
		return err
	}
	return fmt.Errorf("%w: %s is %s, want %s", ErrNotRecord, name, found, want)
}

var kindNames = map[jsontext.Kind]string{
	'n': "null", 't': "a boolean", 'f': "a boolean", '"': "a string", '0': "a number", '{': "an object", '[': "a list",
}

// describeNext reads the first token of a value, and names the value's type.
func (p *jsonParser) describeNext() (string, error) {
	kind := p.decoder.PeekKind()
	return kindNames[kind], p.skipToken()
}
