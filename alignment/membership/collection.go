package membership

import (
	"time"

	"github.com/varve-io/varve/hlc"
)

// Tombstones go in two steps. First the group's horizon, Collected, rises, and
// each replica refuses writes from before it. Once all have done so, and have
// then pulled from each other, no older event is on its way: the horizon is
// settled, and the tombstones below it are dropped.

// settling is a horizon on its way to being settled.
type settling struct {
	horizon hlc.Time
	// since is the latest clock at which a replica may have taken an older write.
	// It is zero until all are known to refuse those.
	since hlc.Time
}

// report is what a replica has shown of its part in collection.
type report struct{ horizon, sent, pulledAll hlc.Time }

// awaited reports whether collection waits for e.
func (r *Roster) awaited(e *Entry) bool { return !e.Forgotten && !r.replaced(e) }

// least returns the least of a time over the awaited replicas, and now.
func (r *Roster) least(now hlc.Time, of func(*Entry) hlc.Time) hlc.Time {
	for i := range r.Others {
		if e := &r.Others[i]; r.awaited(e) {
			now = min(now, of(e))
		}
	}
	return now
}

func (r *Roster) pulledAll(now hlc.Time) hlc.Time {
	return r.least(now, func(e *Entry) hlc.Time { return e.Pulled })
}

// Advance drops the volatile replicas that are gone, raises Self.Floor, and,
// if maxAge is not zero, raises Collected to that long before the last moment
// at which every replica had all tombstones. This replica holds the group back
// to limit, beyond which it cannot collect. Store the roster afterwards.
func (r *Roster) Advance(now hlc.Time, maxAge time.Duration, limit hlc.Time) {
	r.fade(now)
	standing := r.Standing(&r.Self)
	if !standing.Counts() {
		return
	}
	mine, common := r.pulledAll(now), r.least(now, func(e *Entry) hlc.Time {
		if e.Group != r.Group {
			return 0
		}
		return e.Floor
	})
	r.Self.Floor = max(r.Self.Floor, min(mine, limit))
	if standing == Member {
		r.informed = max(r.informed, mine)
	}
	// A young replica or group may have yet to meet an older one, whose values it
	// would refuse once it has a horizon.
	if upTo := min(mine, common, limit).Add(-maxAge); maxAge != 0 && upTo > max(r.Collected, r.Self.Born, r.Group.Time) {
		if r.raise(upTo); standing == Alone {
			r.found(now)
		}
	}
	r.settle(now)
}

// raise moves the horizon. One that does so apart from the group that its data
// came from is a stranger to that from then on.
func (r *Roster) raise(horizon hlc.Time) {
	if r.Collected, r.changed = horizon, true; r.heritage != r.Group {
		r.heritage = Group{}
	}
}

func (r *Roster) settle(now hlc.Time) {
	s := &r.settling
	if s.horizon <= r.settled {
		*s = settling{horizon: r.Collected &^ (hlc.Second - 1)}
	}
	if s.horizon <= r.settled || r.Standing(&r.Self) != Member {
		return
	}
	if s.since == 0 {
		if r.least(s.horizon, func(e *Entry) hlc.Time { return e.report.horizon }) < s.horizon {
			return
		}
		s.since = now
		for i := range r.Others {
			s.since = max(s.since, r.Others[i].report.sent)
		}
	}
	if r.least(r.pulledAll(now), func(e *Entry) hlc.Time { return e.report.pulledAll }) >= s.since {
		r.settled = s.horizon
	}
}

// Collectable returns the time below which this replica may drop tombstones.
// It follows the group only once it has all the values from before that time,
// since it takes none back afterwards.
func (r *Roster) Collectable() hlc.Time {
	if r.Standing(&r.Self) != Member || r.Self.Floor < r.settled {
		return 0
	}
	return r.settled
}

// Holdings answers questions about the data of a roster's owner.
type Holdings interface {
	// Holds reports whether a key's newest event lies from one time to before another.
	Holds(from, before hlc.Time) bool
	// Archives reports whether history from before a time is meant to be kept.
	Archives(before hlc.Time) bool
}

// sure returns the time below which no dropped tombstone can concern Self.
func (r *Roster) sure() hlc.Time { return max(r.informed, r.cleared) }

// Doubtful reports that this replica has old data of its own group, some of
// which the group may since have deleted and forgotten. It must compare all of
// it with a member's before it pulls or counts, and then call Reviewed.
func (r *Roster) Doubtful() bool { return !r.Stale && !r.Group.IsZero() && r.Collected > r.sure() }

// Reviewed records that the data below horizon is now the same as a member's.
func (r *Roster) Reviewed(horizon hlc.Time) { r.cleared, r.changed = max(r.cleared, horizon), true }

// Trusts reports whether another replica's events from before Collected are
// known not to have been deleted.
func (r *Roster) Trusts(theirs *Roster) bool {
	return !theirs.Stale && theirs.Group == r.Group && (theirs.Standing(&theirs.Self) == Member || theirs.sure() >= r.Collected)
}

// adopt leaves this replica's group, if it has one, for an older one.
func (r *Roster) adopt(theirs *Roster, data Holdings) {
	if r.cleared = 0; !r.Group.IsZero() {
		r.informed = 0 // which told of that group
	}
	if r.heritage != theirs.Group {
		r.informed = 0
		switch {
		case r.Collected > theirs.Collected:
			r.Stale = true
		case r.Collected == theirs.Collected && r.Group.IsZero():
			r.cleared = r.Collected
		}
		// All that it will hold from before its birth is then the group's.
		if r.blank = r.Collected == 0 && !data.Holds(0, r.Self.Born); r.blank {
			r.heritage = theirs.Group
		}
	}
	r.Group, r.changed = theirs.Group, true
	r.judge(0, data)
}

// follow takes up the horizons of a replica of the same group.
func (r *Roster) follow(theirs *Roster, data Holdings) {
	if was := r.Collected; theirs.Collected > was {
		r.raise(theirs.Collected)
		r.judge(was, data)
	}
	r.settled = max(r.settled, theirs.settled)
	// A member that knows of a newcomer holds every later horizon up for it.
	if r.Standing(&r.Self) == Joining && !r.Doubtful() && theirs.Standing(&theirs.Self) == Member && theirs.Find(r.Self.Replica) != nil {
		r.changed = r.changed || r.cleared <= r.Collected && r.cleared < theirs.Self.Floor
		r.cleared = max(r.cleared, theirs.Self.Floor)
	}
}

// judge follows a rise of Collected that may not have waited for this replica.
// A review drops what the group lacks, so it is only for data that the group
// once had: not for a stranger's, this replica's own writes, or an archive.
func (r *Roster) judge(was hlc.Time, data Holdings) {
	switch {
	case !r.Doubtful():
	case r.archives(data):
		r.Stale = true
	case !data.Holds(0, r.Collected):
		r.cleared = r.Collected
	case r.heritage != r.Group || data.Holds(max(was, r.Self.Born), r.Collected):
		r.Stale = true
	}
}

// archives reports whether this replica has history from before Collected that
// it did not get as a newcomer, from replicas that keep none from then.
func (r *Roster) archives(data Holdings) bool {
	return (!r.blank || r.informed != 0) && data.Archives(r.Collected)
}

// Untold returns the time before which this replica's history cannot be whole,
// since collected keys left no trace, and may go.
func (r *Roster) Untold(data Holdings) hlc.Time {
	if r.Stale || r.archives(data) {
		return 0
	}
	return r.Collected
}
