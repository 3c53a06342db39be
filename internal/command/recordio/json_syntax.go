package recordio

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	errUnfinished = errors.New("the line ends before its JSON object does (one object a line, as jq -c writes)")

	surrogateEscape = regexp.MustCompile(`^\\u[dD][89a-fA-F][[:xdigit:]]{2}`)
	trailingComma   = regexp.MustCompile(`^,\s*}`)
)

// syntaxError turns the decoder's error into one that gives the position in line
// and, for the common mistakes, the remedy.
func syntaxError(line []byte, err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) || syntax.ByteOffset >= int64(len(line)) {
		return errUnfinished
	}
	const useBase64 = "put raw bytes in key_base64 or value_base64"
	rest := line[syntax.ByteOffset:]
	cause := syntax.Err
	switch r, size := utf8.DecodeRune(rest); {
	case r == utf8.RuneError && size == 1:
		cause = fmt.Errorf("0x%02X is not UTF-8; save the file as UTF-8, or %s", rest[0], useBase64)
	case r < ' ':
		cause = fmt.Errorf("control character %q must be escaped, within a string", r)
	case surrogateEscape.Match(rest):
		cause = fmt.Errorf("surrogate %s lacks its other half; %s", surrogateEscape.Find(rest), useBase64)
	case r == '\\':
		cause = errors.New(`unknown escape (a backslash is written \\, within a string)`)
	case trailingComma.Match(rest):
		cause = errors.New("found '}' after a comma, want a field name in double quotes")
	}
	return fmt.Errorf("bad JSON at byte %d: %w", syntax.ByteOffset+1, cause)
}
