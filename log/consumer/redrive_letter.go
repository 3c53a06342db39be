package consumer

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/furrow/furrow/log"
)

// Letter is a record of a dead-letter topic, with what its headers say about its last
// failure. What they do not say is zero: older letters have no Group or Failed.
type Letter struct {
	log.Record     // as it is in the dead-letter topic
	Partition  int // of the dead-letter topic

	Topic  string    // from [HeaderTopic]
	Group  string    // from [HeaderGroup]
	Error  string    // from [HeaderError]
	Failed time.Time // from [HeaderFailed]
}

func newLetter(p *log.Partition, rec log.Record) Letter {
	l := Letter{Record: rec, Partition: p.ID()}
	l.Topic, l.Group, l.Error = l.note(HeaderTopic), l.note(HeaderGroup), l.note(HeaderError)
	l.Failed, _ = time.Parse(time.RFC3339Nano, l.note(HeaderFailed)) // zero, if there is none
	return l
}

// note returns the last header with a key, since older letters have a set for each failure.
func (l Letter) note(key string) string {
	for _, h := range slices.Backward(l.Headers) {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

// destination returns where the letter goes, or why it cannot be moved. to may be nil.
func (l Letter) destination(dead, to *log.Topic) (p *log.Partition, err error) {
	if l.Topic == "" {
		return nil, fmt.Errorf("%w: it has no header %s, so it is not a whole dead letter", log.ErrInvalid, HeaderTopic)
	}
	if omitted := l.note(headerOmitted); omitted != "" {
		return nil, fmt.Errorf("%w: the letter had no room for the record's %s", log.ErrTooLarge, omitted)
	}
	if to == nil {
		to, err = dead.Store().Topic(l.Topic)
		if err != nil {
			return nil, err
		}
	}
	switch {
	case to == dead:
		return nil, fmt.Errorf("%w: it names the dead-letter topic as its origin", log.ErrInvalid)
	case l.Key == nil && to.Config().Compact:
		return nil, fmt.Errorf("%w: it has no key, and topic %q is compacted", log.ErrInvalid, to.Name())
	}
	if id, err := strconv.Atoi(l.note(HeaderPartition)); err == nil && to.Name() == l.Topic {
		if same, err := to.Partition(id); err == nil {
			return same, nil
		}
	}
	p = to.PartitionFor(l.Key)
	if p == nil {
		return nil, fmt.Errorf("%w: the partition count of topic %q is unknown", log.ErrInvalid, to.Name())
	}
	return p, nil
}

// revived returns the record that the letter was made of.
func (l Letter) revived() log.Record {
	rec := log.Record{Time: l.Time, Key: l.Key, Value: l.Value, Headers: withoutNotes(l.Headers)}
	if rec.Time.IsZero() {
		rec.Time = log.NoTime
	}
	if l.Group != "" {
		rec.Headers = append(rec.Headers, header(HeaderRedriven, l.Group))
	}
	return rec
}
