package kafka

import (
	"encoding/json"
	"math"
	"sort"
	"time"

	"github.com/furrow/furrow/log"
)

// metadataBytes is a broker's default for offset.metadata.max.bytes.
const metadataBytes = 4096

// metadata is what a commit holds beside its offset, as JSON.
type metadata struct {
	Version int   `json:"furrow"`
	Offset  int64 `json:"offset"` // shows up a tool that has moved the offset and kept the rest

	// Each is its distance from the end of the one before, and its length.
	Finished [][2]int64 `json:"finished,omitempty"`

	// Each is its distance from Offset, its attempts, and when it is due in Unix milliseconds.
	Retries [][3]int64 `json:"retries,omitempty"`
}

// encodeProgress returns as many of the first ranges and retries as fit in limit bytes.
func encodeProgress(p log.Progress, limit int) string {
	all, end := metadata{Version: 1, Offset: p.Offset}, p.Offset
	for _, r := range p.Finished[:min(len(p.Finished), limit)] {
		all.Finished, end = append(all.Finished, [2]int64{r.First - end, r.Next - r.First}), r.Next
	}
	for _, r := range p.Retries[:min(len(p.Retries), limit)] {
		// Rounded up, so that no attempt comes early.
		due := r.Due.Add(time.Millisecond - 1).UnixMilli()
		all.Retries = append(all.Retries, [3]int64{r.Offset - p.Offset, int64(r.Attempts), due})
	}
	first := func(n int) string {
		if n == 0 {
			return ""
		}
		some := all
		some.Finished, some.Retries = all.Finished[:min(n, len(all.Finished))], all.Retries[:min(n, len(all.Retries))]
		text, _ := json.Marshal(some) // numbers alone cannot fail
		return string(text)
	}
	return first(sort.Search(max(len(all.Finished), len(all.Retries)), func(n int) bool { return len(first(n+1)) > limit }))
}

// decodeProgress keeps only the offset if the text is another client's, or unsound.
func decodeProgress(offset int64, text string) log.Progress {
	bare := log.Progress{Offset: offset}
	var m metadata
	if json.Unmarshal([]byte(text), &m) != nil || m.Version != 1 || m.Offset != offset {
		return bare
	}
	p, end := bare, offset
	for _, f := range m.Finished {
		r := log.OffsetRange{First: end + f[0], Next: end + f[0] + f[1]}
		if r.First < end || r.Next <= r.First {
			return bare
		}
		p.Finished, end = append(p.Finished, r), r.Next
	}
	end = offset
	for _, r := range m.Retries {
		if offset+r[0] < end || r[1] < 0 {
			return bare
		}
		end = offset + r[0] + 1
		p.Retries = append(p.Retries, log.RetryState{Offset: end - 1, Attempts: int(min(r[1], math.MaxInt32-1)), Due: time.UnixMilli(r[2])})
	}
	return p
}
