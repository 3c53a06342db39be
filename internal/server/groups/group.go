package groups

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/internal/store"
	"github.com/furrow/furrow/log"
)

// phase is a group's state, by Kafka's name.
type phase string

const (
	preparing  phase = "PreparingRebalance"  // waiting for all members to join
	completing phase = "CompletingRebalance" // waiting for the leader's assignment
	stable     phase = "Stable"
	empty      phase = "Empty" // stored, without members
	dead       phase = "Dead"  // not there at all
)

// group is the members of one group. The [Coordinator] holds mu to call its methods.
type group struct {
	stored *store.Group
	memory *budget

	// mu guards the rest. Commits hold it for reading until they are durable, so that they share
	// their syncs, and a rebalance finds all that the generation before has committed.
	mu          sync.RWMutex
	reservation *store.Reservation // from the first member or commit on
	members     map[string]*member
	timer       *time.Timer
	retired     bool // the coordinator has forgotten it

	phase      phase
	deadline   time.Time // for members to join, or to ask for their assignments; or zero
	generation int32
	protocol   string
	leader     string
	paused     bool // this generation's assignments are withheld
}

// reserve keeps the process out of the group. If that is in it, the error is inUse.
func (g *group) reserve(inUse *kerr.Error) (err error) {
	if g.reservation == nil {
		g.reservation, err = g.stored.Reserve()
	}
	if errors.Is(err, log.ErrConflict) {
		return access.Refuse(inUse, "the group is in use in the server's own process")
	}
	return err
}

// find returns the member that a request names.
func (g *group) find(id string, instance *string) (*member, error) {
	m := g.members[id]
	if name := orEmpty(instance); name != "" {
		m = g.findStatic(name)
	}
	switch {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case m.id != id:
		return nil, kerr.FencedInstanceID
	default:
		return m, nil
	}
}

// findCurrent is find for a request that must be of the present generation.
func (g *group) findCurrent(id string, instance *string, generation int32) (*member, error) {
	m, err := g.find(id, instance)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

func (g *group) findStatic(instance string) *member {
	for _, m := range g.members {
		if instance != "" && m.instance == instance {
			return m
		}
	}
	return nil
}

func (g *group) sortedMembers() []*member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *member) int { return strings.Compare(a.id, b.id) })
}

// protocolType is the same for all members.
func (g *group) protocolType() string {
	for _, m := range g.members {
		return m.protocolType
	}
	return ""
}

// remove answers m's waiting request with why, and has the others rebalance.
func (g *group) remove(m *member, why error) {
	m.interrupt(why)
	delete(g.members, m.id)
	g.memory.give(m.size() + len(m.assignment))
	g.rebalance()
}

// dissolve removes all members, and gives the group up.
func (g *group) dissolve(why error) {
	for _, m := range g.members {
		m.interrupt(why) // before the first removal tells the others to join again
	}
	for _, m := range g.members {
		g.remove(m, why)
	}
	if g.reservation != nil {
		g.reservation.Release()
	}
	g.reservation, g.phase = nil, empty
}

// dissolveIfMoved removes all members if their positions may no longer be true, as after a
// truncation or a reset. A rebalance would not do: members commit on their way into it, and
// cooperative ones keep their positions through it.
func (g *group) dissolveIfMoved() {
	if g.reservation != nil && g.reservation.Err() != nil {
		g.dissolve(kerr.UnknownMemberID)
	}
}

func (g *group) wakeAt(when time.Time, wake func()) {
	if g.timer == nil {
		g.timer = time.AfterFunc(time.Until(when), wake)
	} else {
		g.timer.Reset(time.Until(when))
	}
}

func (g *group) retire() {
	g.dissolve(kerr.UnknownMemberID)
	if g.timer != nil {
		g.timer.Stop()
	}
	g.retired = true
}
