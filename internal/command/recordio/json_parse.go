package recordio

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/furrow/furrow/segment/batch"
)

// field is a set of the things an object can state. Two spellings of one thing,
// such as value and value_base64, share a bit.
type field uint8

const (
	fieldPartition field = 1 << iota
	fieldOffset
	fieldTimestamp
	fieldKey
	fieldValue
	fieldHeaders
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

// parseJSON returns the record on a line that is not blank. The record shares
// the line's memory.
//
// It does not use encoding/json, which replaces invalid UTF-8 and lone
// surrogates, lets the last of two equal names win, and ignores their case.
func parseJSON(line []byte) (batch.Record, error) {
	s := scanner{text: line}
	var rec batch.Record
	switch first := s.peek(); {
	case bytes.IndexByte(line[:min(len(line), 2)], 0) >= 0:
		return rec, errors.New("the line has NUL bytes, like UTF-16 without a byte-order mark; save the file as UTF-8")
	case first == '[':
		return rec, fmt.Errorf("%w: found a list, want one object a line (jq -c '.[]' unpacks a list)", ErrNotRecord)
	case first != '{':
		return rec, fmt.Errorf("%w: found %s, want an object", ErrNotRecord, excerpt(line))
	}

	seen, err := s.object(func(f field, name []byte) (err error) {
		switch f {
		case fieldPartition, fieldOffset:
			if !s.null() {
				_, err = s.integer(name)
			}
		case fieldTimestamp:
			rec.Time, err = s.timestamp(name)
		case fieldKey:
			rec.Key, err = s.payload(name)
		case fieldValue:
			rec.Value, err = s.payload(name)
		case fieldHeaders:
			rec.Headers, err = s.headers(name)
		default:
			err = fmt.Errorf("%w: unknown field %s (a record has key, value, headers and timestamp)", ErrNotRecord, excerpt(name))
		}
		return err
	})
	switch {
	case err != nil:
		return batch.Record{}, err
	case !s.atEnd() && line[s.pos-1] == '\r':
		return batch.Record{}, errors.New("objects are separated by CR alone; lines must end in LF or CRLF")
	case !s.atEnd():
		return batch.Record{}, s.unexpected("the end of the line (one object a line)")
	case seen&(fieldKey|fieldValue|fieldHeaders) == 0:
		return batch.Record{}, fmt.Errorf("%w: the object has no key, value or headers", ErrNotRecord)
	}
	return rec, nil
}

// object calls member with the scanner at each member's value, which member
// must consume. An unknown name has the field 0.
func (s *scanner) object(member func(f field, name []byte) error) (seen field, err error) {
	err = s.sequence('{', '}', func() error {
		if s.peek() != '"' {
			return s.unexpected("a field name in double quotes")
		}
		name, err := s.quoted()
		if err != nil {
			return err
		}
		if !s.accept(':') {
			return s.unexpected("':'")
		}
		f := fieldNamed(name)
		if seen&f != 0 {
			plain := bytes.TrimSuffix(name, []byte("_base64"))
			if f == fieldKey || f == fieldValue {
				return fmt.Errorf("%[1]s is given twice: keep one %[1]q or one \"%[1]s_base64\"", plain)
			}
			return fmt.Errorf("%s is given twice", plain)
		}
		seen |= f
		return member(f, name)
	})
	return seen, err
}

func (s *scanner) headers(name []byte) ([]batch.Header, error) {
	if s.null() {
		return nil, nil
	}
	if s.peek() != '[' {
		return nil, s.wrongType(name, `a list of {"key": ..., "value": ...}`)
	}
	// No batch can hold more, and a line full of them would take many times its
	// size in memory before the append refused it.
	const mostHeaders = 1 << 16
	var headers []batch.Header
	err := s.sequence('[', ']', func() error {
		if len(headers) == mostHeaders {
			return fmt.Errorf("a record may have at most %d headers", mostHeaders)
		}
		h, err := s.header()
		if err != nil {
			return fmt.Errorf("header %d: %w", len(headers)+1, err)
		}
		headers = append(headers, h)
		return nil
	})
	return headers, err
}

func (s *scanner) header() (batch.Header, error) {
	var key, value []byte
	_, err := s.object(func(f field, name []byte) (err error) {
		switch f {
		case fieldKey:
			key, err = s.payload(name)
		case fieldValue:
			value, err = s.payload(name)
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
func (s *scanner) payload(name []byte) ([]byte, error) {
	if s.null() {
		return nil, nil
	}
	// Storing the text of a number or object would make 42 and "42" one record.
	if s.peek() != '"' {
		return nil, s.wrongType(name, "a string or null")
	}
	text, err := s.quoted()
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

func (s *scanner) timestamp(name []byte) (time.Time, error) {
	if s.null() {
		return batch.NoTime, nil
	}
	ms, err := s.integer(name)
	switch {
	case err != nil:
		return time.Time{}, fmt.Errorf("%w; a timestamp is Unix milliseconds", err)
	case ms == noTimestamp:
		return batch.NoTime, nil
	case ms < 0:
		return time.Time{}, fmt.Errorf("timestamp %d is before 1970 (-1 means none)", ms)
	}
	return time.UnixMilli(ms), nil
}

// integer reads a whole number without passing it through a float, which would
// round it above 2^53.
func (s *scanner) integer(name []byte) (int64, error) {
	number := s.number()
	if len(number) == 0 {
		return 0, s.wrongType(name, "a whole number")
	}
	// Data-frame libraries write 12.0 for 12 once a column has a gap in it.
	whole, fraction, dotted := bytes.Cut(number, []byte("."))
	n, err := strconv.ParseInt(string(whole), 10, 64)
	// ParseInt also takes +1 and 01, which JSON does not.
	digits := bytes.TrimPrefix(whole, []byte("-"))
	if err != nil || len(digits) > 1 && digits[0] < '1' || dotted && len(fraction) == 0 || len(bytes.Trim(fraction, "0")) > 0 {
		return 0, fmt.Errorf("%s is %s, want a whole number of 64 bits in plain digits", name, excerpt(number))
	}
	return n, nil
}
