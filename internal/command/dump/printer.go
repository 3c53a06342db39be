package dump

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"

	"github.com/furrow/furrow/internal/command/recordio"
)

// printer writes entries until its destination fails.
type printer struct {
	dst     *bufio.Writer
	json    *json.Encoder // nil for text
	begun   bool
	heading string // the last in this file
	err     error
}

func newPrinter(w io.Writer, asJSON bool) printer {
	p := printer{dst: bufio.NewWriterSize(w, 64<<10)}
	if asJSON {
		p.json = json.NewEncoder(p.dst)
		p.json.SetEscapeHTML(false)
	}
	return p
}

func (p *printer) print(e entry) {
	if p.err != nil {
		return
	}
	if p.json != nil {
		p.err = p.json.Encode(e)
		return
	}
	heading, lines := e.text()
	if _, ok := e.(fileEntry); ok {
		p.heading = ""
		if p.begun {
			p.line("")
		}
	}
	if heading != "" && heading != p.heading {
		p.heading = heading
		p.line(heading)
	}
	for _, line := range lines {
		p.line(line)
	}
}

func (p *printer) line(text string) {
	p.begun = true
	_, p.err = p.dst.Write(append(recordio.AppendEscaped(p.dst.AvailableBuffer(), []byte(strings.TrimRight(text, " "))), '\n'))
}

func (p *printer) flush() error {
	if p.err != nil {
		return p.err
	}
	return p.dst.Flush()
}
