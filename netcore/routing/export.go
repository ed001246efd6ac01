package routing

import (
	"math"

	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/wire"
)

// export is one declaration of ours, which stands for all the holders of a
// resource that its receiver can reach through us.
type export struct {
	id uint32
	quality
	// announced is false for a token that was alive before its receiver began
	// to listen. Only its end is reported.
	announced bool
}

// audience is whoever hears a face's exports. Its methods run under Router.mu.
type audience interface {
	// declare announces e, as an answer if cause is not nil.
	declare(kind Kind, key string, e export, cause *interest)
	undeclare(kind Kind, key string, e export)
	// finish ends the answer to an interest.
	finish(cause *interest)
}

type neighbourAudience struct{ *face }

func (a neighbourAudience) declare(kind Kind, key string, e export, cause *interest) {
	m := declaration(kind, e.id, key, e.quality)
	if cause != nil {
		m.HasInterest, m.InterestID = true, cause.id
	}
	a.control(&m)
}

func (a neighbourAudience) undeclare(kind Kind, key string, e export) {
	m := wire.Declare{QoS: wire.ControlQoS, Kind: kind.undeclaration(), ID: e.id}
	if !e.announced {
		m.Key.Suffix = key
	}
	a.control(&m)
}

func (a neighbourAudience) finish(cause *interest) {
	a.control(&wire.Declare{QoS: wire.ControlQoS, Kind: wire.DeclareFinal, HasInterest: true, InterestID: cause.id})
}

// propagate brings everyone up to date after a change to res. Its cost depends
// on who is interested, and not on the size of the tables.
func (r *Router) propagate(res *resource, history bool) {
	r.generations[res.kind].Add(1)
	r.shareWithRouters(res)
	for _, f := range r.outward {
		r.export(f, res, false)
	}
	for f := range res.exports {
		r.export(f, res, false)
	}
	for i := range r.interestsIn(res.kind, res.key) {
		switch {
		case !i.active:
		case i.aggregates(res.kind):
			r.summarize(i, res.kind, nil)
		default:
			r.export(i.face, res, history && res.kind == Token)
		}
	}
}

// export tells f whatever has changed about res.
func (r *Router) export(f *face, res *resource, silently bool) {
	q, visible := merge(res, f)
	visible = visible && f.mayHear(res.kind, res.key, true)
	e, known := res.exports[f]
	switch {
	case !visible && known:
		delete(res.exports, f)
		delete(f.exports, res)
		f.audience.undeclare(res.kind, res.key, e)
	case visible && (known && e.quality != q || !known && !f.hearsElsewhere(res)):
		if e = f.record(res, q, !silently); e.announced {
			f.audience.declare(res.kind, res.key, e, nil)
		}
	}
}

// record notes what f now knows of res.
func (f *face) record(res *resource, q quality, announced bool) export {
	e, known := res.exports[f]
	if !known {
		if res.exports == nil {
			res.exports = map[*face]export{}
		}
		e.id = f.nextID()
		f.exports[res] = struct{}{}
	}
	e.quality, e.announced = q, announced
	res.exports[f] = e
	return e
}

// shareWithRouters declares, once, all of res that is attached to this router.
func (r *Router) shareWithRouters(res *resource) {
	if r.routers == nil {
		return
	}
	q, visible := merge(res, nil)
	next := export{quality: q, announced: visible}
	if next == res.shared {
		return
	}
	res.shared = next
	r.routers.self.tellChildren(nil, res, q, visible)
}

// merge sums up the holders of res that f, or with a nil f the other routers,
// can reach through this node.
func merge(res *resource, f *face) (best quality, visible bool) {
	for _, h := range res.holders {
		if !h.visibleTo(f) {
			continue
		}
		if res.kind != Queryable {
			return quality{}, true
		}
		q := h.quality
		if !h.isLocal() && q.distance < math.MaxUint16 {
			q.distance++
		}
		if !visible || q.complete && !best.complete || q.complete == best.complete && q.distance < best.distance {
			best, visible = q, true
		}
	}
	return best, visible
}

// greet sends a new gateway or fellow peer all that it hears unasked.
func (r *Router) greet(f *face) {
	f.forwarding = newForwarding()
	for _, s := range announceOrder {
		for res := range r.matchingAt(s, "") {
			r.export(f, res, false)
		}
	}
	if f.role == fellowPeer {
		f.audience.finish(&interest{id: greetingID})
		return
	}
	for i := range r.allInterests() {
		if i.future && i.goesUp() && i.mayCross(filter.Egress, f) {
			r.forward(i, f)
		}
	}
}
