// Package membership decides which replicas form a group, which of them count
// in quorums, and which tombstones all of them have.
//
// Each replica keeps a Roster and shows it to the others. Rosters merge in any
// order to the same result, so there is no election and nobody waits for one:
//
//   - A replica that knows of no group founds one once it holds all that some
//     other replica without a group holds.
//   - Of two groups, the one founded first absorbs the other.
//   - A replica becomes a member of its group by pulling from a majority of it.
//   - A replica is forgotten for good, and only by an operator.
package membership

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varve-io/varve/hlc"
)

const (
	// MaxEntries bounds a roster.
	MaxEntries = 1024
	// volatileMemory is how long a silent replica is remembered if it may have
	// vanished with its process, as one in memory or a zenohd does.
	volatileMemory = 30 * 24 * time.Hour
)

// Group names a group by when and by whom it was founded. Zero means none.
type Group = hlc.Timestamp

// Older returns whichever of two groups absorbs the other.
func Older(a, b Group) Group {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Entry is what is remembered of one replica.
type Entry struct {
	// Replica is the id stored with the data; a zenohd has its zid here.
	Replica hlc.ID
	// Node and Storage are the replica's seat. Of two replicas in one seat, the
	// one Born later has replaced the other.
	Node    hlc.ID
	Storage string
	Born    hlc.Time

	Durable, History, Zenohd, Forgotten bool

	// Group is the group that the replica has finished joining.
	Group Group
	// Floor is the replica's claim to hold all that any other of Group held at
	// that time.
	Floor hlc.Time

	// The remaining fields are the view of the roster's owner, and never merge.

	// Seen is when the owner last heard from the replica.
	Seen hlc.Time
	// Pulled: the owner holds all that the replica held at that time. In Self it
	// is what the data was inherited with, for any replica.
	Pulled hlc.Time
	// Delivered: the replica holds all that the owner held at that time.
	Delivered hlc.Time
	// Reachable and report are not stored.
	Reachable bool
	report    report
}

// Roster is one replica's memory of its group.
type Roster struct {
	Self   Entry
	Others []Entry
	// Group is the oldest group heard of.
	Group Group
	// Collected is the time below which the group takes no write, and drops its
	// tombstones.
	Collected hlc.Time
	// Stale is set for good once this replica may hold values whose tombstones
	// the group has dropped, or may refuse values that the group still has.
	Stale bool

	// informed is the time up to which Self, or the replica whose data it has
	// inherited, had pulled from its whole group.
	informed hlc.Time
	// cleared is a horizon that is known to hide no tombstone from Self.
	cleared hlc.Time
	// heritage is the group from which all data came that is older than Self.
	heritage Group
	// blank says that it had none when it met that group.
	blank bool
	// settled is the horizon below which tombstones may go.
	settled  hlc.Time
	settling settling
	// changed notes a change that must be stored before it is acted on.
	changed bool
}

// Open returns the roster of self, given what Append stored last (if anything)
// and the data's tombstone horizon. Bytes stored by a replica with another id
// came with its data, from a backup or a volume, and make self a newcomer.
func Open(self Entry, stored []byte, collected hlc.Time) (*Roster, error) {
	r := &Roster{Self: self, Collected: collected, changed: true}
	if len(stored) == 0 {
		return r, nil
	}
	old, err := Decode(stored)
	if err != nil {
		return nil, err
	}
	if old.Self.Replica != self.Replica {
		r.Self.Pulled = old.Bequest().Self.Pulled
		switch {
		case old.Stale:
		case old.Group.IsZero() || old.Group == old.heritage:
			r.heritage, r.informed = old.heritage, old.informed
		case old.Self.Group == old.Group:
			r.heritage, r.informed = old.Group, old.informed
		}
		return r, nil
	}
	self.Born, self.Group, self.Floor, self.Forgotten = old.Self.Born, old.Self.Group, old.Self.Floor, old.Self.Forgotten
	self.Pulled = old.Self.Pulled
	old.Self = self
	return old, nil
}

// Find returns the entry of another replica, or nil. It is valid until the
// next call that adds or removes entries.
func (r *Roster) Find(replica hlc.ID) *Entry {
	for i := range r.Others {
		if r.Others[i].Replica == replica {
			return &r.Others[i]
		}
	}
	return nil
}

// Meet records that a replica was heard just now, and returns its entry, or
// nil if the roster is full.
func (r *Roster) Meet(e Entry, now hlc.Time) *Entry {
	if len(r.Others) == MaxEntries && r.Find(e.Replica) == nil {
		r.makeRoom()
	}
	known := r.merge(e, now)
	if known != nil {
		r.changed = r.changed || known.Node != e.Node
		known.Node, known.Storage, known.Durable, known.History = e.Node, e.Storage, e.Durable, e.History
		known.Seen, known.Reachable = now, true
	}
	return known
}

// makeRoom drops the first replica whose data is gone. A node that restarts with
// a new id, as zenohd does, leaves one behind each time.
func (r *Roster) makeRoom() {
	for i := range r.Others {
		if e := &r.Others[i]; !e.Reachable && !e.Forgotten && (!e.Durable || r.replaced(e)) {
			r.Others = slices.Delete(r.Others, i, i+1)
			return
		}
	}
}

func (r *Roster) merge(e Entry, now hlc.Time) *Entry {
	known := r.Find(e.Replica)
	if known == nil {
		if len(r.Others) == MaxEntries {
			return nil
		}
		e.Seen, e.Pulled, e.Delivered, e.Reachable, e.report = now, 0, 0, false, report{}
		r.Others, r.changed = append(r.Others, e), true
		return &r.Others[len(r.Others)-1]
	}
	r.update(known, e)
	return known
}

func (r *Roster) update(known *Entry, e Entry) {
	group, forgotten := Older(known.Group, e.Group), known.Forgotten || e.Forgotten
	r.changed = r.changed || group != known.Group || forgotten != known.Forgotten
	if group != known.Group {
		known.Floor = 0
	}
	if known.Group, known.Forgotten = group, forgotten; group == e.Group {
		known.Floor = max(known.Floor, e.Floor)
	}
}

// Hear merges the roster that another replica showed when its clock said sent.
//
// Nothing is taken from a forgotten replica, not even its word that this one
// was forgotten: two halves of a group that forgot each other keep their data.
func (r *Roster) Hear(theirs *Roster, sent, now hlc.Time, data Holdings) {
	sender := r.Meet(theirs.Self, now)
	if sender == nil || sender.Forgotten || theirs.Stale {
		return
	}
	if me := theirs.Find(r.Self.Replica); me != nil {
		sender.Delivered = max(sender.Delivered, me.Pulled)
		if me.Forgotten && !r.Self.Forgotten {
			r.Self.Forgotten, r.changed = true, true
		}
	}
	if r.Self.Forgotten {
		return
	}
	if sent >= sender.report.sent && theirs.Find(r.Self.Replica) != nil {
		sender.report = report{theirs.Collected, sent, theirs.pulledAll(sent)}
	}
	for _, e := range theirs.Others {
		// Volatile replicas speak for themselves, or they would never fade.
		if e.Replica != r.Self.Replica && (e.Durable || e.Forgotten) {
			r.merge(e, now)
		}
	}
	if Older(r.Group, theirs.Group) != r.Group {
		r.adopt(theirs, data)
	}
	if theirs.Group == r.Group && !r.Group.IsZero() {
		r.follow(theirs, data)
		r.settle(now)
	}
}

// fade drops the volatile replicas that are gone.
func (r *Roster) fade(now hlc.Time) {
	for i := len(r.Others) - 1; i >= 0; i-- {
		e := &r.Others[i]
		if !e.Durable && !e.Reachable && (r.replaced(e) || now.Sub(e.Seen) > volatileMemory) {
			r.Others = slices.Delete(r.Others, i, i+1)
		}
	}
}

// Forget strikes off the replica with this id, or all on the node with this
// id, and returns how many that were not forgotten before. It refuses replicas
// that are running, unless stale says that they are useless.
func (r *Roster) Forget(id hlc.ID, stale func(replica hlc.ID) bool) (int, error) {
	if id == r.Self.Replica {
		return 0, errors.New("a replica cannot forget itself: ask another node")
	}
	var struck []*Entry
	for i := range r.Others {
		e := &r.Others[i]
		running := e.Reachable && !stale(e.Replica)
		switch {
		case e.Forgotten, e.Replica != id && e.Node != id:
		case running && e.Replica == id:
			return 0, fmt.Errorf("replica %v is running on node %v: stop it first", id, e.Node)
		case running:
			if !slices.ContainsFunc(r.Others, func(o Entry) bool { return o.Node == id && !o.Reachable && !o.Forgotten }) {
				return 0, fmt.Errorf("node %v is running: stop it first", id)
			}
		default:
			struck = append(struck, e)
		}
	}
	for _, e := range struck {
		e.Forgotten, r.changed = true, true
	}
	// A zenohd cannot be told, and is welcome again if it returns.
	r.Others = slices.DeleteFunc(r.Others, func(e Entry) bool { return e.Zenohd && e.Forgotten })
	return len(struck), nil
}

// Changed reports whether the roster must be stored, and resets that note.
func (r *Roster) Changed() bool {
	changed := r.changed
	r.changed = false
	return changed
}
