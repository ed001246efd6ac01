package membership

import (
	"cmp"
	"slices"

	"github.com/varve-io/varve/hlc"
)

// Standing is a replica's place in its group.
type Standing string

// The standings.
const (
	// Alone: it knows of no group, and counts in quorums until it meets one.
	Alone Standing = "alone"
	// Joining: it serves pulls, but does not count in quorums yet.
	Joining Standing = "joining"
	// Member: it counts in quorums.
	Member Standing = "member"
	// Replaced: it is gone, and a newer replica has taken its seat.
	Replaced Standing = "replaced"
	// Stale: see Roster.Stale. It never counts.
	Stale Standing = "stale"
	// Forgotten: an operator has struck it off.
	Forgotten Standing = "forgotten"
	// Zenohd: it takes no part in membership or quorums.
	Zenohd Standing = "zenohd"
)

// Counts reports whether a replica of this standing counts in quorums.
func (s Standing) Counts() bool { return s == Alone || s == Member }

// Standing returns the standing of Self or of one of Others.
func (r *Roster) Standing(e *Entry) Standing {
	switch {
	case e.Forgotten:
		return Forgotten
	case e.Zenohd:
		return Zenohd
	case e == &r.Self && r.Stale:
		return Stale
	case e == &r.Self && r.Doubtful():
		return Joining
	case e != &r.Self && r.replaced(e):
		return Replaced
	case r.Group.IsZero():
		return Alone
	case e.Group == r.Group:
		return Member
	}
	return Joining
}

func (e *Entry) succeeds(old *Entry) bool {
	return e.Node == old.Node && e.Storage == old.Storage && e.Born > old.Born
}

func (r *Roster) replaced(e *Entry) bool {
	return !e.Reachable && (r.Self.succeeds(e) || slices.ContainsFunc(r.Others, func(o Entry) bool { return o.succeeds(e) }))
}

// Pulled records that this replica holds all that another held at a time, and
// founds a group if neither knows of one.
func (r *Roster) Pulled(theirs *Roster, at, now hlc.Time) {
	e := r.Find(theirs.Self.Replica)
	if e == nil {
		return
	}
	r.changed = r.changed || e.Pulled == 0 // a newcomer waits to hear of it
	e.Pulled = max(e.Pulled, min(at, now))
	// If only one side has dropped tombstones, its horizon must be the group's.
	if r.Group.IsZero() && theirs.Group.IsZero() && theirs.Collected <= r.Collected {
		r.found(now)
	}
}

func (r *Roster) found(now hlc.Time) {
	r.Group = Group{Time: now, ID: r.Self.Replica}
	r.Self.Group, r.Self.Floor, r.cleared, r.changed = r.Group, 0, r.Collected, true
}

// sources counts some replicas, and those of them that Self has pulled from.
type sources struct{ all, pulled int }

func (s *sources) add(e *Entry) {
	if s.all++; e.Pulled != 0 {
		s.pulled++
	}
}

// census counts the other members, those of them that are not replaced, and the
// newcomers that have taken a member's seat.
func (r *Roster) census() (members int, present, heirs sources) {
	for i := range r.Others {
		switch e := &r.Others[i]; {
		case e.Forgotten || !e.Durable && !e.Reachable:
		case e.Group == r.Group:
			if members++; !r.replaced(e) {
				present.add(e)
			}
		case !r.replaced(e) && slices.ContainsFunc(r.Others, func(o Entry) bool { return o.Durable && o.Group == r.Group && e.succeeds(&o) }):
			heirs.add(e)
		}
	}
	return members, present, heirs
}

// Joined returns how many replicas this one has pulled from, and how many it
// must to become a member.
//
// A write acknowledged by a majority is on at least one of a majority, even if
// this replica lost its own copy. Half of a pair is enough, since both
// acknowledged. Replicas that are replaced cannot be waited for. If too few others
// are left, the write may survive only in what an heir has salvaged.
func (r *Roster) Joined() (have, need int) {
	members, present, heirs := r.census()
	if need = members/2 + 1; members == 2 {
		need = 1
	}
	if present.all >= need {
		return present.pulled, need
	}
	return present.pulled + heirs.pulled, present.all + heirs.all
}

// Behind reports whether a get is better answered by another replica: this one
// has yet to take a member's data, and a member has taken its own.
func (r *Roster) Behind() bool {
	if standing := r.Standing(&r.Self); standing != Joining {
		return standing == Stale
	}
	_, present, _ := r.census()
	return (present.pulled == 0 || r.Doubtful()) && slices.ContainsFunc(r.Others, func(e Entry) bool { return e.Delivered != 0 && r.Standing(&e) == Member })
}

// Promote makes this replica a member if it has pulled from enough others.
func (r *Roster) Promote() {
	if r.Standing(&r.Self) != Joining {
		return
	}
	// With no member left, there is nothing better than doubtful data.
	if _, present, _ := r.census(); present.all == 0 && r.Doubtful() {
		r.Reviewed(r.Collected)
	}
	if have, need := r.Joined(); have >= need && !r.Doubtful() {
		r.Self.Group, r.Self.Floor, r.cleared, r.changed = r.Group, 0, max(r.cleared, r.Collected), true
	}
}

// InStep returns the time before which this replica lacks none of another's
// history, as far as that is the group's: what a younger replica brings from
// before its birth is not.
func (r *Roster) InStep(replica hlc.ID) hlc.Time {
	switch e := r.Find(replica); {
	case e == nil:
	case e.Pulled != 0:
		return e.Pulled
	case e.Born > r.Self.Born && r.Standing(&r.Self) == Member:
		return e.Born
	}
	return r.Self.Pulled
}

// Bequest returns what an heir of this replica's data needs of the roster.
func (r *Roster) Bequest() *Roster {
	left := *r
	left.Others = nil
	inStep := r.least(hlc.MaxTime, func(e *Entry) hlc.Time {
		if e.Zenohd {
			return e.Seen
		}
		return cmp.Or(e.Pulled, hlc.MaxTime)
	})
	if inStep != hlc.MaxTime {
		left.Self.Pulled = inStep
	}
	return &left
}

// Delivered returns the time up to which every other varve replica that keeps
// history has pulled from this one.
func (r *Roster) Delivered() hlc.Time {
	delivered := hlc.MaxTime
	for i := range r.Others {
		if e := &r.Others[i]; e.History && r.awaited(e) {
			delivered = min(delivered, e.Delivered)
		}
	}
	return delivered
}
