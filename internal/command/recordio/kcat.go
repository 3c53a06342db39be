package recordio

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/furrow/furrow/segment/batch"
)

func kcatFieldNamed(name []byte) field {
	switch string(name) {
	case "topic":
		return fieldTopic
	case "partition":
		return fieldPartition
	case "offset":
		return fieldOffset
	case "tstype":
		return fieldTimestampType
	case "ts":
		return fieldTimestamp
	case "broker":
		return fieldBroker
	case "headers":
		return fieldHeaders
	case "key":
		return fieldKey
	case "payload":
		return fieldValue
	}
	return 0
}

// kcatRecord reads the object that kcat -J prints for a record.
func (p *jsonParser) kcatRecord() (batch.Record, error) {
	rec := batch.Record{Time: batch.NoTime} // kcat leaves ts out if there is none
	seen, err := p.object(kcatFieldNamed, func(f field, name []byte) (err error) {
		switch f {
		case fieldTopic, fieldTimestampType:
			_, err = p.payload(name)
		case fieldPartition, fieldOffset, fieldBroker:
			_, _, err = p.integer(name)
		case fieldTimestamp:
			rec.Time, err = p.timestamp(name)
		case fieldHeaders:
			rec.Headers, err = p.kcatHeaders(name)
		case fieldKey:
			rec.Key, err = p.payload(name)
		case fieldValue:
			rec.Value, err = p.payload(name)
		default:
			err = unknownKcatField(name)
		}
		return err
	})
	if err == nil && seen&fieldValue == 0 {
		err = fmt.Errorf("%w: the object has no payload, which kcat -J always prints", ErrNotRecord)
	}
	return rec, err
}

// isKcat reports whether line has a record in the [Kcat] format, and names its topic as kcat does.
func isKcat(line []byte) bool {
	_, err := (&jsonParser{kcat: true}).parse(line)
	return err == nil && bytes.Contains(line, []byte(`"topic"`))
}

func unknownKcatField(name []byte) error {
	switch string(name) {
	case "key_error", "payload_error", "key_schema_id", "value_schema_id":
		return fmt.Errorf("%s shows that kcat has decoded the record, so its bytes are lost; run kcat without -s", name)
	}
	return fmt.Errorf("%w: unknown field %s (kcat -J prints key, payload, headers and ts)", ErrNotRecord, excerpt(name))
}

// kcatHeaders reads a list in which names and values alternate, as kcat 1.7 prints it,
// or an object with a list of values for each name, as later builds can.
func (p *jsonParser) kcatHeaders(name []byte) (headers []batch.Header, err error) {
	readValue := func(key []byte) error {
		switch {
		case len(headers) == maxHeaders:
			return errTooManyHeaders
		case key == nil || !utf8.Valid(key):
			return fmt.Errorf("header %d: the name is null or not UTF-8", len(headers)+1)
		case p.decoder.PeekKind() == ']':
			return fmt.Errorf("header %d has a name and no value", len(headers)+1)
		}
		value, err := p.payload([]byte("a header's value"))
		headers = append(headers, batch.Header{Key: string(key), Value: value})
		return err
	}
	switch p.decoder.PeekKind() {
	case '[':
		err = p.sequence(']', func() error {
			key, err := p.payload([]byte("a header's name"))
			if err != nil {
				return err
			}
			return readValue(key)
		})
	case '{':
		err = p.sequence('}', func() error {
			key, err := p.text()
			if err != nil {
				return err
			}
			if p.decoder.PeekKind() != '[' {
				return readValue(key)
			}
			return p.sequence(']', func() error { return readValue(key) })
		})
	default:
		err = p.requireNull(name, "a list of names and values")
	}
	return headers, err
}

// unquoteBytes unquotes a well-formed string, and keeps its bytes that are not
// UTF-8. That is how kcat prints binary data, and jsontext would replace them.
func unquoteBytes(quoted []byte) ([]byte, error) {
	text := make([]byte, 0, len(quoted))
	rest := quoted[1 : len(quoted)-1]
	var run []byte
	for {
		plain := bytes.IndexByte(rest, '\\')
		if plain < 0 {
			return append(text, rest...), nil
		}
		text, rest = append(text, rest[:plain]...), rest[plain:]
		n := escapesLen(rest)
		run = append(append(append(run[:0], '"'), rest[:n]...), '"')
		var err error
		text, err = jsontext.AppendUnquote(text, run)
		if err != nil {
			return nil, fmt.Errorf("a surrogate in %s lacks its other half", excerpt(rest[:n]))
		}
		rest = rest[n:]
	}
}

// escapesLen returns the length of the escapes with which text starts.
func escapesLen(text []byte) (n int) {
	for n < len(text) && text[n] == '\\' {
		if text[n+1] == 'u' {
			n += len("0000")
		}
		n += len(`\u`)
	}
	return n
}
