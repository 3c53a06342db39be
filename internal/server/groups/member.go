package groups

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
)

// member is one client in a group. The group's lock guards it.
type member struct {
	id string
	profile

	assignment []byte    // in this generation; never changed in place
	synced     bool      // it has asked for that assignment
	expires    time.Time // unless it is waiting

	// The request that is waiting, if there is one.
	joining waiter[kmsg.JoinGroupResponse]
	syncing waiter[kmsg.SyncGroupResponse]

	// stale is set for a new member that still has partitions from an earlier membership, as
	// franz-go's does when its join finds that it was removed. Its positions may be from before
	// a truncation, so it gets no partition and commits nothing until it has given them all up.
	stale bool
}

// profile is what a member says of itself when it joins.
type profile struct {
	instance         string // empty unless the member is static
	clientID, host   string
	protocolType     string
	protocols        []kmsg.JoinGroupRequestProtocol // the preferred first
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration
}

// profileOf keeps no reference to the request's buffer.
func profileOf(client *access.Client, req *kmsg.JoinGroupRequest) profile {
	p := profile{
		instance:         orEmpty(req.InstanceID),
		clientID:         client.ID,
		host:             client.Host,
		protocolType:     req.ProtocolType,
		sessionTimeout:   time.Duration(req.SessionTimeoutMillis) * time.Millisecond,
		rebalanceTimeout: time.Duration(req.RebalanceTimeoutMillis) * time.Millisecond,
	}
	if p.rebalanceTimeout <= 0 { // version 0 has none
		p.rebalanceTimeout = p.sessionTimeout
	}
	for _, offered := range req.Protocols {
		p.protocols = append(p.protocols, kmsg.JoinGroupRequestProtocol{Name: offered.Name, Metadata: bytes.Clone(offered.Metadata)})
	}
	return p
}

func (p *profile) size() int {
	n := bytesForEachMember + len(p.instance) + len(p.clientID) + len(p.protocolType)
	for _, offered := range p.protocols {
		n += len(offered.Name) + len(offered.Metadata)
	}
	return n
}

// newID returns an id that no member has had, even before a restart. That fences the members of
// an earlier server, whatever their generation.
func (p *profile) newID() string {
	const maxPrefix = 100
	prefix := cmp.Or(p.instance, p.clientID)
	return strings.ToValidUTF8(prefix[:min(len(prefix), maxPrefix)], "") + "-" + rand.Text()
}

// metadata returns what goes with a protocol, and whether that is offered.
func (p *profile) metadata(protocol string) (metadata []byte, offered bool) {
	for _, offer := range p.protocols {
		if offer.Name == protocol {
			return offer.Metadata, true
		}
	}
	return nil, false
}

// offersSame reports whether both offer the same protocols, with metadata that is equal in that way.
func (p *profile) offersSame(other *profile, equal func(a, b []byte) bool) bool {
	return p.protocolType == other.protocolType && slices.EqualFunc(p.protocols, other.protocols, func(a, b kmsg.JoinGroupRequestProtocol) bool {
		return a.Name == b.Name && equal(a.Metadata, b.Metadata)
	})
}

// instanceID is the instance as responses have it.
func (p *profile) instanceID() *string {
	if p.instance == "" {
		return nil
	}
	return new(p.instance)
}

func (m *member) isWaiting() bool { return m.joining != nil || m.syncing != nil }

func (m *member) renew() { m.expires = time.Now().Add(m.sessionTimeout) }

// interrupt fails the request that is waiting.
func (m *member) interrupt(err error) {
	m.joining.answer(kmsg.JoinGroupResponse{}, err)
	m.syncing.answer(kmsg.SyncGroupResponse{}, err)
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
