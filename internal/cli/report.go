package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/furrow/furrow/internal/recordio"
	"github.com/furrow/furrow/log"
)

type jsonReport struct {
	Partitions int          `json:"partitions"`
	Segments   int          `json:"segments"`
	Records    int64        `json:"records"`
	Bytes      int64        `json:"bytes"`
	Damage     []jsonDamage `json:"damage"`
	Notes      []string     `json:"notes"`
	SetAside   []string     `json:"set_aside"`
}

type jsonDamage struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	File      string `json:"file"`
	Position  int64  `json:"position"`
	Length    int64  `json:"length"`
	First     int64  `json:"first"`
	Next      int64  `json:"next"`
	Reason    string `json:"reason"`
}

// printReport takes a closed pipe for success, which leaves the exit code to the findings.
func printReport(out io.Writer, r log.Report, asJSON bool) (err error) {
	if asJSON {
		damage := make([]jsonDamage, len(r.Damage))
		for i, d := range r.Damage {
			damage[i] = jsonDamage(*d)
		}
		err = json.NewEncoder(out).Encode(jsonReport{
			Partitions: r.Partitions, Segments: r.Segments, Records: r.Records, Bytes: r.Bytes,
			Damage: damage, Notes: append([]string{}, r.Notes...), SetAside: append([]string{}, r.SetAside...),
		})
	} else {
		verdict := "no damage"
		if len(r.Damage) > 0 {
			verdict = "damage in " + counted(len(r.Damage), "place")
		}
		_, err = fmt.Fprintf(out, "%s%s, %s, %s intact (%s): %s\n", findings(r),
			counted(r.Partitions, "partition"), counted(r.Segments, "segment"), recordCount(r.Records), roughSize(r.Bytes), verdict)
	}
	if errors.Is(err, errOutputClosed) {
		return nil
	}
	return err
}

// findings has a line for each damage, note and file set aside.
func findings(r log.Report) string {
	var text strings.Builder
	for _, d := range r.Damage {
		text.WriteString(escapedLine(d.Error()))
	}
	for _, note := range r.Notes {
		text.WriteString(escapedLine("note: " + note))
	}
	for _, path := range r.SetAside {
		text.WriteString(escapedLine("set aside: " + path))
	}
	return text.String()
}

// unfinished shows what a run had found and done when err, if any, stopped it.
func unfinished(stderr io.Writer, r log.Report, err error) error {
	if err != nil {
		notify(stderr, findings(r))
	}
	if errors.Is(err, context.Canceled) {
		return errInterrupted
	}
	return err
}

func escapedLine(text string) string {
	return string(recordio.AppendEscaped(nil, []byte(text))) + "\n"
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func showBytesChecked(stderr io.Writer) (progress func(done, total int64), stop func()) {
	var checked, all atomic.Int64
	stop = showProgress(stderr, func() string { return roughSize(checked.Load()) + " of " + roughSize(all.Load()) + " checked" })
	return func(done, total int64) {
		all.Store(total)
		checked.Store(done)
	}, stop
}
