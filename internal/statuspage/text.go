package statuspage

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// How much of a key or value is shown, in a table and on the record's own page.
const (
	rowBytes  = 160
	fullBytes = 64 << 10
)

// excerpt is the beginning of some bytes, as text that hides none of them.
type excerpt struct {
	Text   string
	Quoted bool  // Text is a Go string literal, since the bytes are not plain text
	Null   bool  // as opposed to empty
	Cut    bool  // there is more
	Bytes  int64 // of the whole
}

func excerptOf(b []byte, limit int) excerpt {
	text := prefixOf(b, limit)
	e := excerpt{Text: text, Null: b == nil, Bytes: int64(len(b))}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, isHidden) {
		e.Text, e.Quoted = strconv.QuoteToGraphic(text), true
	}
	if len(e.Text) > 2*limit { // an escape takes four characters for a byte
		text = prefixOf(b, limit/4)
		e.Text = strconv.QuoteToGraphic(text)
	}
	e.Cut = len(text) < len(b)
	return e
}

// prefixOf returns at most limit bytes, and splits no character.
func prefixOf(b []byte, limit int) string {
	end := min(limit, len(b))
	for end < len(b) && end > max(limit-utf8.UTFMax+1, 0) && !utf8.RuneStart(b[end]) {
		end--
	}
	return string(b[:end])
}

// isHidden reports whether a browser would drop r, or let it reorder the text around it.
func isHidden(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }

// name makes a name or a message safe to read.
func name(text string) string {
	const limit = 2 << 10
	e := excerptOf([]byte(text), limit)
	if e.Cut {
		return e.Text + "…"
	}
	return e.Text
}

// count groups the digits of a number that is not negative.
func count(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func size(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	n, units := float64(bytes)/1024, "KMGTPE"
	for n >= 1024 {
		n, units = n/1024, units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", n, units[0])
}

func clock(t time.Time) string {
	if t.IsZero() {
		return "none"
	}
	return t.UTC().Format("2006-01-02 15:04:05.000")
}

// relative says roughly how far t is from now.
func relative(t, now time.Time) string {
	const day = 24 * time.Hour
	var text string
	switch d := t.Sub(now).Abs(); {
	case t.IsZero():
		return "unknown"
	case d < time.Second:
		return "now"
	case d < 2*time.Minute:
		text = fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		text = fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		text = fmt.Sprintf("%d h", d/time.Hour)
	default:
		text = fmt.Sprintf("%d days", d/day)
	}
	if t.After(now) {
		return "in " + text
	}
	return text + " ago"
}
