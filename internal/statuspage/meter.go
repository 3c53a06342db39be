package statuspage

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/furrow/furrow/log"
)

// meter takes the figures whose cost grows with the store, and remembers them for the plots.
// It works only within requests, so a page that nobody looks at costs nothing.
type meter struct {
	store *log.Store
	now   func() time.Time

	mu         sync.Mutex // guards the rest. It is held while measuring, so that viewers share the work.
	stats      storeFigures
	statsTaken reading
	ends       map[string]series // by topic
	groups     map[string]groupFigures
}

func newMeter(s *log.Store, now func() time.Time) *meter {
	return &meter{store: s, now: now, ends: map[string]series{}, groups: map[string]groupFigures{}}
}

// reading says when a figure was taken, and until when it will do.
type reading struct{ at, until time.Time }

// readingSince keeps a slow measurement for so long that repeating it takes a tenth of the time.
func (m *meter) readingSince(began time.Time) reading {
	const slow = 100 * time.Millisecond
	now := m.now()
	if cost := now.Sub(began); cost > slow {
		return reading{now, now.Add(9 * cost)}
	}
	return reading{at: now}
}

type storeFigures struct {
	Topics            []topicFigures // by name
	Troubles          []trouble
	Partitions, Bytes int64
}

type topicFigures struct {
	Name                       string
	Partitions, Offsets, Bytes int64
	Failing                    bool
	Rate                       plot

	ends  int64 // the sum of the partitions' ends
	stats []log.PartitionStats
}

// trouble is an error of upkeep, the first partition that has it, and how many more do.
type trouble struct {
	log.PartitionStats
	Others int64
}

func (m *meter) storeFigures() storeFigures {
	m.mu.Lock()
	defer m.mu.Unlock()
	if began := m.now(); !began.Before(m.statsTaken.until) {
		m.stats = sumUp(m.store.Stats().Partitions)
		m.statsTaken = m.readingSince(began)
	}
	return m.stats
}

func sumUp(all []log.PartitionStats) (s storeFigures) {
	troubles := map[string]int{}
	for i, p := range all {
		if i == 0 || p.Topic != all[i-1].Topic {
			s.Topics = append(s.Topics, topicFigures{Name: p.Topic})
		}
		t := &s.Topics[len(s.Topics)-1]
		t.stats = all[i-len(t.stats) : i+1]
		t.Partitions++
		t.Offsets += p.End - p.Start
		t.Bytes += p.Bytes
		t.ends += p.End
		s.Partitions++
		s.Bytes += p.Bytes
		if p.UpkeepError == "" {
			continue
		}
		t.Failing = true
		if at, seen := troubles[p.UpkeepError]; seen {
			s.Troubles[at].Others++
			continue
		}
		troubles[p.UpkeepError] = len(s.Troubles)
		s.Troubles = append(s.Troubles, trouble{PartitionStats: p})
	}
	return s
}

// withRates samples some of the topics that storeFigures has returned, and plots them.
func (m *meter) withRates(topics []topicFigures) []topicFigures {
	m.mu.Lock()
	defer m.mu.Unlock()
	at := m.statsTaken.at
	maps.DeleteFunc(m.ends, func(_ string, s series) bool { return at.Sub(s[len(s)-1].at) > sampleAge })
	topics = slices.Clone(topics)
	for i, t := range topics {
		m.ends[t.Name] = m.ends[t.Name].add(at, t.ends)
		topics[i].Rate = m.ends[t.Name].rates().plot()
	}
	return topics
}

type groupFigures struct {
	Name                 string
	Measured, Paused     bool
	Error                string
	Topics               []string // the first few
	MoreTopics           int64
	Lag, Waiting, Missed int64
	Plot                 plot

	group   *log.Group
	taken   reading
	history series
	waiting []log.Lag // of the partitions in which records wait
}

// groupFigures measures the groups for as long as r allows, those with the oldest figures
// first. The others keep the figures that they had.
func (m *meter) groupFigures(r *request, groups []*log.Group) []groupFigures {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	maps.DeleteFunc(m.groups, func(_ string, g groupFigures) bool { return now.Sub(g.taken.at) > sampleAge })
	byAge := slices.SortedStableFunc(slices.Values(groups), func(a, b *log.Group) int {
		return m.groups[a.Name()].taken.at.Compare(m.groups[b.Name()].taken.at)
	})
	for _, g := range byAge {
		began, old := m.now(), m.groups[g.Name()]
		if began.Before(old.taken.until) {
			continue
		}
		f := sumLags(g.Lag())
		f.taken, f.history = m.readingSince(began), old.history
		if f.Error == "" {
			f.history = f.history.add(f.taken.at, f.Lag)
		}
		m.groups[g.Name()] = f
		if r.spent() {
			break
		}
	}
	figures := make([]groupFigures, len(groups))
	for i, g := range groups {
		f := m.groups[g.Name()]
		f.Name, f.group, f.Plot = g.Name(), g, f.history.plot()
		figures[i] = f
	}
	return figures
}

func sumLags(lags []log.Lag, err error) groupFigures {
	const namedTopics = 3
	if err != nil {
		return groupFigures{Error: err.Error()}
	}
	f := groupFigures{Measured: true}
	for i, lag := range lags {
		f.Paused = lag.Paused
		f.Lag += lag.Records
		f.Waiting += int64(lag.Waiting)
		f.Missed += lag.Missed
		if lag.Waiting > 0 {
			f.waiting = append(f.waiting, lag)
		}
		switch {
		case i > 0 && lag.Topic == lags[i-1].Topic:
		case len(f.Topics) < namedTopics:
			f.Topics = append(f.Topics, lag.Topic)
		default:
			f.MoreTopics++
		}
	}
	return f
}

// expire has a group measured again, so that the page shows what a button has done.
func (m *meter) expire(group string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f, ok := m.groups[group]; ok {
		f.taken.until = time.Time{}
		m.groups[group] = f
	}
}
