package routing

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/wire"
)

// interest is a face's request for the declarations on a key expression.
type interest struct {
	face            *face
	id              uint32
	key             string // empty for everything
	options         wire.InterestOptions
	current, future bool

	// active is set once changes are being reported.
	active bool
	// summaries are the declarations that stand for all matches of an aggregate.
	summaries [kinds]export

	// An interest that went to gateways is answered when they have all answered.
	forwards []*forward
	awaited  int
	timer    *time.Timer
	found    map[string]struct{} // tokens that they named, for a current-only interest
	partial  bool                // one of them never answered
}

type interestSet map[*interest]struct{}

func (i *interest) wants(kind Kind) bool { return i.options&kind.option() != 0 }

func (i *interest) aggregates(kind Kind) bool {
	return i.options&wire.Aggregate != 0 && kind != Token && i.key != ""
}

// interest applies a neighbour's Interest.
func (r *Router) interest(f *face, m *wire.Interest) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := f.interests[m.ID]; old != nil {
		r.dropInterest(old)
	}
	if !m.Current && !m.Future || f.role == fellowRouter || f.role == gateway {
		return nil
	}
	i := &interest{face: f, id: m.ID, options: m.Options, current: m.Current, future: m.Future}
	if f.role != client {
		i.options &^= wire.Aggregate
	}
	usable := true
	if m.Options&wire.Restricted != 0 {
		i.key, usable = f.ownKey(m.Key)
	}
	if usable {
		if !i.mayCross(filter.Ingress, f) {
			r.counters.filtered.Add(1)
			i.options &^= wire.WantTokens
		}
		return r.addInterest(i)
	}
	if i.current {
		f.audience.finish(i)
	}
	return nil
}

func (r *Router) addInterest(i *interest) error {
	if err := r.charge(&i.face.budget, i.face.origin.ID, i.key); err != nil {
		return err
	}
	i.face.interests[i.id] = i
	if i.future {
		set := r.interestsOn(i.key)
		if set == nil {
			set = interestSet{}
			r.interests.Set(i.key, set)
		}
		set[i] = struct{}{}
	}
	r.askGateways(i)
	if i.awaited == 0 || !i.current {
		r.answer(i)
	}
	return nil
}

func (r *Router) dropInterest(i *interest) {
	delete(i.face.interests, i.id)
	i.face.budget -= cost(i.key)
	if i.future {
		set := r.interestsOn(i.key)
		if delete(set, i); len(set) == 0 && i.key != "" {
			r.interests.Delete(i.key)
		}
	}
	for kind, summary := range i.summaries {
		if summary.announced && !i.face.closed {
			i.face.audience.undeclare(Kind(kind), i.key, summary)
		}
	}
	r.recall(i)
}

// answer reports the present state, if that was asked for, and starts the
// reports of changes.
func (r *Router) answer(i *interest) {
	if i.active = true; len(i.face.rivals) > 0 {
		r.generations[Queryable].Add(1) // what it is told decides whom it asks
	}
	for _, s := range announceOrder {
		switch {
		case !i.wants(s.kind):
		case i.aggregates(s.kind) && i.current:
			r.summarize(i, s.kind, i)
		case i.current || s.kind == Token:
			for res := range r.matchingAt(s, i.key) {
				i.report(res)
			}
		}
	}
	for key := range i.found {
		if i.face.mayHear(Token, key, false) {
			i.face.audience.declare(Token, key, export{announced: true}, i)
		}
	}
	if i.current {
		i.face.audience.finish(i)
	}
	if !i.future {
		r.dropInterest(i)
	}
}

// report tells the asker of one resource that was there when it asked.
func (i *interest) report(res *resource) {
	f := i.face
	q, visible := merge(res, f)
	// A stock client counts on its gateway to list its own tokens too.
	visible = visible || !i.future && res.kind == Token && f.role == client &&
		slices.ContainsFunc(res.holders, func(h *holder) bool { return h.face == f })
	switch _, known := res.exports[f]; {
	case !visible || !f.mayHear(res.kind, res.key, i.future) || !known && f.hearsElsewhere(res):
	case !i.future && res.kind == Token:
		delete(i.found, res.key)
		f.audience.declare(Token, res.key, export{announced: true}, i)
	case i.current:
		f.audience.declare(res.kind, res.key, f.record(res, q, true), i)
	case !known:
		f.record(res, q, false)
	}
}

// summarize keeps one declaration, on the interest's own key, alive while
// anything matches it.
func (r *Router) summarize(i *interest, kind Kind, cause *interest) {
	old := i.summaries[kind]
	next := export{id: old.id}
	for res := range r.matching(kind, i.key) {
		if q, visible := merge(res, i.face); visible && i.face.mayHear(kind, res.key, true) {
			next.announced = true
			if next.complete = q.complete && keyexpr.Includes(res.key, i.key); next.complete || kind == Subscriber {
				break
			}
		}
	}
	switch {
	case next == old:
		return
	case next.announced:
		if next.id == 0 {
			next.id = i.face.nextID()
		}
		i.face.audience.declare(kind, i.key, next, cause)
	default:
		i.face.audience.undeclare(kind, i.key, old)
	}
	if i.future {
		i.summaries[kind] = next
	}
}

func (r *Router) interestsOn(key string) interestSet {
	if key == "" {
		return r.everywhere
	}
	set, _ := r.interests.Get(key)
	return set
}

// interestsIn yields the lasting interests that a declaration concerns.
func (r *Router) interestsIn(kind Kind, key string) iter.Seq[*interest] {
	return func(yield func(*interest) bool) {
		each := func(_ string, set interestSet) bool {
			for i := range set {
				if i.wants(kind) && !yield(i) {
					return false
				}
			}
			return true
		}
		if each("", r.everywhere) {
			r.interests.Intersecting(key, each)
		}
	}
}

// allInterests returns every lasting interest.
func (r *Router) allInterests() interestSet {
	all := maps.Clone(r.everywhere)
	for _, set := range r.interests.All() {
		maps.Copy(all, set)
	}
	return all
}

// refresh brings f up to date after a change in whom it reaches through us.
func (r *Router) refresh(f *face) {
	for res := range f.exports {
		r.export(f, res, false)
	}
	for _, s := range announceOrder {
		for _, i := range f.interests {
			if i.active && i.wants(s.kind) {
				for res := range r.matchingAt(s, i.key) {
					r.export(f, res, false)
				}
			}
		}
	}
}
