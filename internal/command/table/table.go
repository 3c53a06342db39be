// Package table lays text out in columns for people.
package table

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/furrow/furrow/internal/command/recordio"
)

// Table is rows under headings. It is not safe for concurrent use.
type Table struct {
	rows  [][]string // the headings first
	right []bool
}

// New returns a table without rows. A heading that starts with '>' marks a column
// of figures, which is aligned to the right.
func New(headings ...string) *Table {
	t := &Table{rows: [][]string{nil}}
	for _, heading := range headings {
		heading, right := strings.CutPrefix(heading, ">")
		t.rows[0], t.right = append(t.rows[0], heading), append(t.right, right)
	}
	return t
}

// Add appends a row, with a cell for each heading. Cells are spelled as by
// fmt.Sprint, and their control characters escaped.
func (t *Table) Add(cells ...any) {
	row := make([]string, len(t.right))
	for i, cell := range cells {
		row[i] = string(recordio.AppendEscaped(nil, []byte(fmt.Sprint(cell))))
	}
	t.rows = append(t.rows, row)
}

// String returns the table's lines.
func (t *Table) String() string {
	widths := make([]int, len(t.right))
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], columns(cell))
		}
	}
	var text strings.Builder
	for _, row := range t.rows {
		line := ""
		for i, cell := range row {
			if padding := strings.Repeat(" ", widths[i]-columns(cell)); t.right[i] {
				line += padding + cell + "  "
			} else {
				line += cell + padding + "  "
			}
		}
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return text.String()
}

// columns returns how many a terminal takes to show text.
func columns(text string) (n int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
