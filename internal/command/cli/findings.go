package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/furrow/furrow/internal/command/recordio"
	"github.com/furrow/furrow/log"
)

// checkReport is what verify or repair found.
type checkReport struct {
	Partitions int          `json:"partitions"`
	Segments   int          `json:"segments"`
	Records    int64        `json:"records"`
	Bytes      int64        `json:"bytes"`
	Damage     []jsonDamage `json:"damage"`
	Notes      []string     `json:"notes"`
	SetAside   []string     `json:"set_aside"`

	findings string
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

func describeCheck(r log.Report) checkReport {
	damage := make([]jsonDamage, len(r.Damage))
	for i, d := range r.Damage {
		damage[i] = jsonDamage(*d)
	}
	return checkReport{
		Partitions: r.Partitions, Segments: r.Segments, Records: r.Records, Bytes: r.Bytes,
		Damage: damage, Notes: append([]string{}, r.Notes...), SetAside: append([]string{}, r.SetAside...), findings: findings(r),
	}
}

func (r checkReport) String() string {
	summary := "no damage"
	if len(r.Damage) > 0 {
		summary = "damage in " + counted(len(r.Damage), "place")
	}
	return fmt.Sprintf("%s%s, %s, %s intact (%s): %s\n", r.findings,
		counted(r.Partitions, "partition"), counted(r.Segments, "segment"), recordCount(r.Records), roughSize(r.Bytes), summary)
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
	return err
}

func escapedLine(text string) string {
	return string(recordio.AppendEscaped(nil, []byte(text))) + "\n"
}
