package recordio

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var errUnfinished = errors.New("the line ends before its JSON object does (one object a line, as jq -c writes)")

// scanner reads the JSON tokens of one line.
type scanner struct {
	text []byte
	pos  int
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.text); s.pos++ {
		if c := s.text[s.pos]; c != ' ' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (s *scanner) atEnd() bool {
	s.peek()
	return s.pos == len(s.text)
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

// null consumes a null, if one is next.
func (s *scanner) null() bool {
	if s.peek() != 'n' || !bytes.HasPrefix(s.text[s.pos:], []byte("null")) {
		return false
	}
	s.pos += len("null")
	return true
}

// number consumes the characters that a number is made of, without judging their order.
func (s *scanner) number() []byte {
	s.peek()
	start := s.pos
	for s.pos < len(s.text) && strings.IndexByte("0123456789-+.eE", s.text[s.pos]) >= 0 {
		s.pos++
	}
	return s.text[start:s.pos]
}

// sequence calls item for each comma-separated item between two brackets.
func (s *scanner) sequence(opening, closing byte, item func() error) error {
	if !s.accept(opening) {
		return s.unexpected(strconv.QuoteRune(rune(opening)))
	}
	if s.accept(closing) {
		return nil
	}
	for {
		if err := item(); err != nil {
			return err
		}
		if s.accept(closing) {
			return nil
		}
		if !s.accept(',') {
			return s.unexpected(fmt.Sprintf("',' or %q", closing))
		}
	}
}

// quoted consumes the string whose opening quote is next. It decodes in place,
// which is safe because no escape is shorter than what it stands for.
func (s *scanner) quoted() ([]byte, error) {
	s.pos++
	decoded := s.text[s.pos:s.pos]
	for {
		start := s.pos
		s.skipLiteralText()
		decoded = append(decoded, s.text[start:s.pos]...)
		if s.pos == len(s.text) {
			return nil, errUnfinished
		}
		switch c := s.text[s.pos]; {
		case c == '"':
			s.pos++
			return decoded[:len(decoded):len(decoded)], nil
		case c == '\\':
			r, err := s.escape()
			if err != nil {
				return nil, err
			}
			decoded = utf8.AppendRune(decoded, r)
		case c < ' ':
			return nil, fmt.Errorf("bad JSON at byte %d: control character %q in a string must be escaped", s.pos+1, c)
		default:
			return nil, fmt.Errorf("bad JSON at byte %d: 0x%02X is not UTF-8; save the file as UTF-8, or put raw bytes in key_base64 or value_base64", s.pos+1, c)
		}
	}
}

// skipLiteralText passes over the characters of a string that stand for themselves.
func (s *scanner) skipLiteralText() {
	text, pos := s.text, s.pos
	for pos < len(text) {
		c, size := text[pos], 1
		if c >= utf8.RuneSelf {
			_, size = utf8.DecodeRune(text[pos:])
			if size == 1 {
				break
			}
		} else if c < ' ' || c == '"' || c == '\\' {
			break
		}
		pos += size
	}
	s.pos = pos
}

// escape consumes the escape whose backslash is next.
func (s *scanner) escape() (rune, error) {
	start := s.pos
	if start+1 == len(s.text) {
		return 0, errUnfinished
	}
	if i := strings.IndexByte(`"\/bfnrt`, s.text[start+1]); i >= 0 {
		s.pos += 2
		return rune("\"\\/\b\f\n\r\t"[i]), nil
	}
	r, ok := s.codeUnit()
	if !ok {
		return 0, fmt.Errorf(`bad JSON at byte %d: unknown escape (a backslash is written \\)`, start+1)
	}
	if !utf16.IsSurrogate(r) {
		return r, nil
	}
	low, _ := s.codeUnit()
	if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
		return pair, nil
	}
	return 0, fmt.Errorf(`bad JSON at byte %d: surrogate \u%04x lacks its other half; put raw bytes in key_base64 or value_base64`, start+1, r)
}

// codeUnit consumes \uXXXX, if that is next.
func (s *scanner) codeUnit() (rune, bool) {
	const size = len(`\uXXXX`)
	rest := s.text[s.pos:]
	if len(rest) < size || rest[0] != '\\' || rest[1] != 'u' {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(rest[2:size]), 16, 16)
	if err != nil {
		return 0, false
	}
	s.pos += size
	return rune(unit), true
}

func (s *scanner) unexpected(want string) error {
	if s.atEnd() {
		return errUnfinished
	}
	return fmt.Errorf("bad JSON at byte %d: found %s, want %s", s.pos+1, excerpt(s.text[s.pos:]), want)
}

// wrongType reports that the value which is next does not suit the named field.
func (s *scanner) wrongType(name []byte, want string) error {
	var found string
	switch c := s.peek(); {
	case c == '"':
		found = "a string"
	case c == '{':
		found = "an object"
	case c == '[':
		found = "a list"
	case c == '-' || '0' <= c && c <= '9':
		found = "a number"
	case bytes.HasPrefix(s.text[s.pos:], []byte("true")), bytes.HasPrefix(s.text[s.pos:], []byte("false")):
		found = "a boolean"
	default:
		return s.unexpected(want)
	}
	return fmt.Errorf("%w: %s is %s, want %s", ErrNotRecord, name, found, want)
}
