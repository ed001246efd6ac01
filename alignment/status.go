package alignment

import (
	"time"

	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/hlc"
)

// Status is what a replica knows of itself and of the others.
type Status struct {
	Standing membership.Standing `json:"standing"`
	// Group is zero while the replica is alone. Members counts its members.
	Group   hlc.Timestamp `json:"group,omitzero"`
	Members int           `json:"members"`
	// Awaited is how many more members a joining replica must pull from.
	Awaited int `json:"awaited,omitempty"`
	// Behind says that default gets go to another replica, if one is in reach.
	Behind bool `json:"behind,omitempty"`
	// Collected is the time before which the group drops tombstones.
	Collected time.Time `json:"collected,omitzero"`
	// Eras are as of the last digest.
	Eras       Eras         `json:"eras"`
	Peers      []PeerStatus `json:"peers"`
	Mismatches []Mismatch   `json:"mismatches,omitempty"`
	Counters
	LastError string `json:"last_error,omitempty"`
}

// Counters start at zero with the process. The bytes are those of this
// replica's own pulls.
type Counters struct {
	Pulls         uint64 `json:"pulls"`
	FailedPulls   uint64 `json:"failed_pulls"`
	EventsTaken   uint64 `json:"events_taken"`
	BytesSent     uint64 `json:"bytes_sent"`
	BytesReceived uint64 `json:"bytes_received"`
	Malformed     uint64 `json:"malformed_digests"`
}

// Agreement is how another replica's data stands to this one's.
type Agreement string

// The agreements.
const (
	Unreachable Agreement = "unreachable"
	// Aligned: the last comparison found no difference.
	Aligned Agreement = "aligned"
	// CatchingUp: this replica is taking events from the other.
	CatchingUp Agreement = "catching up"
	// Differs: the other is behind, or a pull is yet to begin.
	Differs Agreement = "differs"
	// Unsettled: one difference has outlasted several pulls.
	Unsettled Agreement = "unsettled"
)

// PeerStatus describes another replica.
type PeerStatus struct {
	Replica   hlc.ID              `json:"replica"`
	Node      hlc.ID              `json:"node"`
	Storage   string              `json:"storage,omitempty"`
	Standing  membership.Standing `json:"standing"`
	Agreement Agreement           `json:"agreement"`
	History   bool                `json:"history"`

	LastContact time.Time `json:"last_contact,omitzero"`
	LastAligned time.Time `json:"last_aligned,omitzero"`
	// Taken and Expected are the progress of a pull, in events. Expected is an
	// estimate, and zero where there is none.
	Taken    uint64 `json:"taken,omitempty"`
	Expected uint64 `json:"expected,omitempty"`
	// SkewSeconds is how far its clock is ahead, less the delay of its digest.
	// A zenohd's is not known.
	SkewSeconds float64 `json:"skew_seconds"`
	Eras        Eras    `json:"eras"`
	LastError   string  `json:"last_error,omitempty"`
}

// Status reads no data. The result shares no memory that will change.
func (e *Engine) Status() Status {
	r := e.roster
	s := Status{
		Standing: e.standing, Group: r.Group, Behind: r.Behind(), Eras: e.eras, Counters: e.counters, LastError: e.lastError,
		Peers: make([]PeerStatus, 0, len(r.Others)),
	}
	if r.Collected > 0 {
		s.Collected = r.Collected.UTC()
	}
	if have, need := r.Joined(); s.Standing == membership.Joining {
		s.Awaited = need - have
	} else if s.Standing.Counts() {
		s.Members++
	}
	for i := range r.Others {
		entry := &r.Others[i]
		if entry.Forgotten && !entry.Reachable {
			continue
		}
		peer := e.peerStatus(entry)
		if peer.Standing == membership.Member {
			s.Members++
		}
		s.Peers = append(s.Peers, peer)
	}
	for _, m := range e.mismatches {
		if len(m.Settings) > 0 {
			s.Mismatches = append(s.Mismatches, m.Mismatch)
		}
	}
	return s
}

func (e *Engine) peerStatus(entry *membership.Entry) PeerStatus {
	s := PeerStatus{
		Replica: entry.Replica, Node: entry.Node, Storage: entry.Storage, History: entry.History,
		Standing: e.roster.Standing(entry), Agreement: Unreachable, LastContact: entry.Seen.UTC(),
	}
	p := e.findPeer(entry.Replica)
	if p == nil || p.lastContact.IsZero() {
		return s
	}
	s.SkewSeconds, s.Eras, s.LastError, s.LastAligned = p.skew.Seconds(), p.eras, p.lastError, p.lastAligned.UTC()
	if p.heard != nil && p.heard.roster.Stale && !entry.Forgotten {
		s.Standing = membership.Stale
	}
	switch {
	case !p.reachable:
	case p.pull != nil && (p.pull.taken > 0 || p.pull.expected() > 0):
		s.Agreement, s.Taken = CatchingUp, p.pull.taken
		if expected := p.pull.expected(); expected > 0 {
			s.Expected = max(expected, s.Taken)
		}
	case p.aligned:
		s.Agreement = Aligned
	case p.unsettled():
		s.Agreement = Unsettled
	default:
		s.Agreement = Differs
	}
	return s
}
