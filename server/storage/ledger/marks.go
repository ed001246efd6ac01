package ledger

import (
	"sync/atomic"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/server/storage/merge"
)

// Snapshots share the ledger's index of wildcard events. Marks that it gains do
// them no harm, but without one that it has lost they would show deleted values.

// removals counts the starts and ends of the times in which the index may lack
// a mark that the store has. It is odd during one.
type removals struct{ atomic.Uint64 }

func (r *removals) begin() { r.Or(1) }
func (r *removals) end()   { r.Add(r.Load() & 1) }

// withMarks calls look with an index that has all of the snapshot's marks. Only
// its last call counts.
func (s *Snapshot) withMarks(look func(*merge.Wildcards)) error {
	if s.ownMarks == nil {
		look(&s.ledger.wildcards)
		if s.removals%2 == 0 && s.removals == s.ledger.removals.Load() {
			return nil
		}
		marks := new(merge.Wildcards)
		if err := loadMarks(s.View, marks); err != nil {
			return err
		}
		s.ownMarks = marks
	}
	look(s.ownMarks)
	return nil
}

func loadMarks(r backends.Reader, into *merge.Wildcards) error {
	for e, err := range r.Wildcards(backends.AllTime, backends.Heads) {
		if err != nil {
			return err
		}
		into.Add(merge.MarkOf(e))
	}
	return nil
}
