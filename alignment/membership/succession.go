package membership

import "github.com/varve-io/varve/hlc"

// Succeed makes r the roster of a replica that takes its owner's seat with only
// a part of its data. That knows its group from the start, and so counts in no
// quorum before it has pulled from a majority.
func (r *Roster) Succeed(replica hlc.ID, now hlc.Time) {
	r.Self.Pulled = r.Bequest().Self.Pulled
	if len(r.Others) < MaxEntries {
		r.Others = append(r.Others, r.Self)
	}
	for i := range r.Others {
		r.Others[i].Pulled = 0
	}
	r.Self.Replica, r.Self.Born, r.Self.Group, r.Self.Floor = replica, max(now, r.Self.Born+1), Group{}, 0
	// A value may have come to light whose tombstone was collected.
	r.heritage, r.blank, r.informed, r.cleared = r.Group, false, 0, 0
}
