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

	// TopicID shows up a commit that arrived after its topic had been replaced.
	TopicID []byte `json:"topic,omitempty"`

	// Each is its distance from the end of the one before, and its length.
	Finished [][2]int64 `json:"finished,omitempty"`

	// Each is its distance from Offset, its attempts, and when it is due in Unix milliseconds.
	Retries [][3]int64 `json:"retries,omitempty"`
}

// encodeProgress returns as many of the first ranges and retries as fit in limit bytes.
func encodeProgress(p log.Progress, topic topicID, limit int) string {
	all, end := metadata{Version: 1, Offset: p.Offset}, p.Offset
	if topic != (topicID{}) {
		all.TopicID = topic[:]
	}
	for _, r := range p.Finished[:min(len(p.Finished), limit)] {
		all.Finished, end = append(all.Finished, [2]int64{r.First - end, r.Next - r.First}), r.Next
	}
	for _, r := range p.Retries[:min(len(p.Retries), limit)] {
		// Rounded up, so that no attempt comes early.
		due := r.Due.Add(time.Millisecond - 1).UnixMilli()
		all.Retries = append(all.Retries, [3]int64{r.Offset - p.Offset, int64(r.Attempts), due})
	}
	first := func(n int) string {
		if n == 0 && all.TopicID == nil {
			return ""
		}
		some := all
		some.Finished, some.Retries = all.Finished[:min(n, len(all.Finished))], all.Retries[:min(n, len(all.Retries))]
		text, _ := json.Marshal(some) // numbers alone cannot fail
		return string(text)
	}
	if len(first(0)) > limit {
		return ""
	}
	return first(sort.Search(max(len(all.Finished), len(all.Retries)), func(n int) bool { return len(first(n+1)) > limit }))
}

// decodeMetadata returns nothing if the text is another client's, or for another offset.
func decodeMetadata(offset int64, text string) metadata {
	var m metadata
	if err := json.Unmarshal([]byte(text), &m); err != nil || m.Version != 1 || m.Offset != offset {
		return metadata{}
	}
	return m
}

// committedTopic returns the topic that a commit was for, or zero if it does not say.
func committedTopic(offset int64, text string) topicID {
	if id := decodeMetadata(offset, text).TopicID; len(id) == len(topicID{}) {
		return topicID(id)
	}
	return topicID{}
}

// decodeProgress keeps only the offset if the text is another client's, or unsound.
func decodeProgress(offset int64, text string) log.Progress {
	bare := log.Progress{Offset: offset}
	m := decodeMetadata(offset, text)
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
