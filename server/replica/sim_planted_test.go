package replica

import (
	"iter"
	"slices"
	"testing"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// Each of these stores has one bug, of a kind that replicas are prone to.

// dropsLoneTombstones ignores a delete of a key that it does not hold.
type dropsLoneTombstones struct {
	alignment.Store
	n *node
}

func (s dropsLoneTombstones) MergeRecords(records []alignment.Record, terms alignment.Terms) (int, error) {
	return s.Store.MergeRecords(slices.DeleteFunc(records, func(r alignment.Record) bool {
		var e backends.Event
		must.Do(decodeRecord(&e, &r))
		return e.Kind != backends.Put && !e.IsWildcard() && must.Get(s.n.ledger.Get(e.Key, backends.Heads, new(backends.Scratch))) == nil
	}), terms)
}

// collectsEarly drops tombstones by age alone.
type collectsEarly struct {
	alignment.Store
	n *node
}

func (s collectsEarly) SaveRoster(roster []byte) error {
	if age := s.n.config.TombstoneAge; age > 0 {
		must.Do(s.Collect(hlc.FromTime(s.n.clock().Add(-age))))
	}
	return s.Store.SaveRoster(roster)
}

// skipsOnResume loses the first event of a page that resumes inside a range.
type (
	skipsOnResume    struct{ alignment.Store }
	skippingSnapshot struct{ alignment.Snapshot }
)

func (s skipsOnResume) Snapshot() (alignment.Snapshot, error) {
	data, err := s.Store.Snapshot()
	return skippingSnapshot{data}, err
}

func (s skippingSnapshot) Records(r alignment.Range, skip []uint64, inline int) iter.Seq2[*alignment.Record, error] {
	if r.From.Hash != 0 && r.From.Time < r.To.Time {
		r.From = alignment.Position{Time: r.From.Time + 1}
	}
	return s.Snapshot.Records(r, skip, inline)
}

// hasNoFence takes writes from before the group's horizon until it has collected.
type hasNoFence struct{ alignment.Store }

func (hasNoFence) Fence(hlc.Time) error { return nil }

// skipsReview keeps all that it was rebuilt with.
type skipsReview struct{ alignment.Store }

func (skipsReview) Review(alignment.ReviewPage, hlc.Time, alignment.Spans) (int, error) {
	return 0, nil
}

// notesNoGaps takes whatever history it gets for whole.
type notesNoGaps struct{ alignment.Store }

func (s notesNoGaps) MergeRecords(records []alignment.Record, terms alignment.Terms) (int, error) {
	return s.Store.MergeRecords(records, alignment.Terms{From: terms.From})
}

// refusesSilently drops the values that are too large for it without a trace.
type refusesSilently struct {
	alignment.Store
	n *node
}

func (s refusesSilently) MergeRecords(records []alignment.Record, terms alignment.Terms) (int, error) {
	return s.Store.MergeRecords(slices.DeleteFunc(records, func(r alignment.Record) bool { return s.n.limit > 0 && len(r.Body) > s.n.limit }), terms)
}

// omitsWildcards sends no wildcard event among the baselines.
type (
	omitsWildcards   struct{ alignment.Store }
	omittingSnapshot struct{ alignment.Snapshot }
)

func (s omitsWildcards) Snapshot() (alignment.Snapshot, error) {
	data, err := s.Store.Snapshot()
	return omittingSnapshot{data}, err
}

func (s omittingSnapshot) Baselines(at hlc.Time, after string) iter.Seq2[*alignment.Record, error] {
	return func(yield func(*alignment.Record, error) bool) {
		for r, err := range s.Snapshot.Baselines(at, after) {
			if !keyexpr.IsWild(r.Key) && !yield(r, err) {
				return
			}
		}
	}
}

func TestSimulationCatchesPlantedBugs(t *testing.T) {
	type store = alignment.Store
	var (
		always   = func(*trial) bool { return true }
		collects = func(r *trial) bool { return r.collects }
		limited  = func(r *trial) bool { return r.limited }
		retains  = func(r *trial) bool { return r.timely && !r.collects && r.nodes[0].config.MaxAge > 0 }
		sweeps   = func(r *trial) bool {
			r.sweeping = true
			return retains(r)
		}
	)
	for name, bug := range map[string]struct {
		// shows spares the runs in which the bug cannot.
		shows  func(*trial) bool
		tamper func(*node, store) store
	}{
		"lone tombstones are dropped":    {always, func(n *node, s store) store { return dropsLoneTombstones{s, n} }},
		"tombstones are collected early": {collects, func(n *node, s store) store { return collectsEarly{s, n} }},
		"a resumed page skips an event":  {always, func(_ *node, s store) store { return skipsOnResume{s} }},
		"old writes are not fenced off":  {collects, func(_ *node, s store) store { return hasNoFence{s} }},
		"a rebuilt node is not reviewed": {collects, func(_ *node, s store) store { return skipsReview{s} }},
		"gaps in history go unnoted":     {retains, func(_ *node, s store) store { return notesNoGaps{s} }},
		"large values vanish silently":   {limited, func(n *node, s store) store { return refusesSilently{s, n} }},
		"baselines lack wildcards":       {sweeps, func(_ *node, s store) store { return omitsWildcards{s} }},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(5000) {
				w := newWorld(seed)
				w.tamper = bug.tamper
				if r := newTrial(w); !bug.shows(r) {
					continue
				} else if err := r.simulate(); err != nil {
					t.Logf("seed %d: %.120v", seed, err)
					return
				}
			}
			t.Fatal("no seed found it")
		})
	}
}
