package routing

import (
	"cmp"
	"slices"

	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/wire"
)

// routeID is all that a route depends on, besides its key and the tables.
type routeID struct {
	from     *face
	node     uint16
	message  filter.Message // Put, Delete or Query
	locality Locality
}

// table returns the kind of entity that the message is for.
func (id routeID) table() Kind {
	if id.message == filter.Query {
		return Queryable
	}
	return Subscriber
}

// route lists where a sample or query may go.
type route struct {
	routeID
	generation uint64
	key        []byte

	// err is set if the key is invalid or denied, or a client has no gateway.
	err error
	// ignored is set if another router carries the message, and chosen if even
	// so a BestMatching query has come to this one alone.
	ignored, chosen bool
	// source is our number for the router where the message entered.
	source uint16
	// candidates are sorted by face, with the local ones first. A sample's route
	// has one for each local subscriber and one for each neighbour.
	candidates []candidate
}

// candidate is a declaration, or the chance of one, that a message may go to.
type candidate struct {
	face  *face   // the next hop; nil if local
	local *holder // nil unless local
	scope uint16  // our alias for the key on that face

	// The rest describes queryables.
	includes bool // its expression includes the key
	complete bool // and it is declared complete
	unknown  bool // we have not been told what lies there
	distance float64
	member
}

func (c *candidate) order() uint64 {
	if c.face == nil {
		return 0
	}
	return c.face.origin.Face
}

// end returns the neighbour's face, or the local session's.
func (c *candidate) end() *face {
	if c.face == nil {
		return c.local.face
	}
	return c.face
}

// compute fills in rt. If the same route serves a whole zone of keys, it returns that.
func (r *Router) compute(rt *route, key string) (zone keyexpr.Zone, wide bool) {
	clear(rt.candidates)
	rt.candidates = rt.candidates[:0]
	if rt.err = keyexpr.Validate(key); rt.err != nil {
		return "", false
	}
	if rt.err = rt.from.check(rt.message, key); rt.err != nil {
		return "", false
	}
	r.mu.RLock()
	rt.generation = r.generations[rt.table()].Load()
	r.collect(rt, key)
	if r.routesByTableAlone(rt) {
		zone, wide = r.tables[rt.table()].ZoneOf(key)
	}
	r.mu.RUnlock()
	if r.cfg.Filters.Access != nil {
		rt.candidates = slices.DeleteFunc(rt.candidates, func(c candidate) bool { return !c.end().permits(filter.Egress, rt.message, key) })
	}
	if len(rt.candidates) < 2 {
		return zone, wide
	}
	slices.SortFunc(rt.candidates, func(a, b candidate) int { return cmp.Compare(a.order(), b.order()) })
	if rt.table() == Subscriber {
		rt.candidates = slices.CompactFunc(rt.candidates, func(a, b candidate) bool { return a.face != nil && a.face == b.face })
	}
	return zone, wide
}

// routesByTableAlone reports whether rt depends on its key only through the
// declarations that match it.
func (r *Router) routesByTableAlone(rt *route) bool {
	keyed := func(f *face) bool { return len(f.settled[rt.table()]) > 0 }
	return rt.err == nil && r.cfg.Filters.Access == nil && !r.sharesPeers && !slices.ContainsFunc(r.outward, keyed)
}

func (r *Router) collect(rt *route, key string) {
	var source *node
	if r.routers != nil {
		source = r.routers.source(rt.from, rt.node)
		rt.ignored = source == r.routers.self && rt.from.role == fellowRouter || !r.acceptsFrom(rt.from, key)
		rt.chosen = rt.ignored && rt.message == filter.Query && r.hasOfferedComplete(rt.from, key)
		if rt.ignored && !rt.chosen {
			return
		}
		if source != nil {
			rt.source = uint16(source.number)
		}
	}
	r.tables[rt.table()].Intersecting(key, func(_ string, res *resource) bool {
		for _, h := range res.holders {
			c, reachable := r.toward(h, rt, source, key)
			switch {
			case !reachable:
			case rt.table() == Subscriber || c.unknown:
				rt.candidates = append(rt.candidates, c)
			default:
				c.includes = keyexpr.Includes(res.key, key)
				c.complete = c.includes && h.complete
				rt.candidates = r.appendQueryables(rt.candidates, c, h)
			}
		}
		return true
	})
	if rt.locality == LocalOnly {
		return
	}
	for _, f := range r.outward {
		if relays(rt.from, f) && (f.role == gateway && f.settled[rt.table()][key] == 0 || f.role == fellowPeer && !f.greeted) {
			rt.candidates = append(rt.candidates, candidate{face: f, unknown: true})
		}
	}
	if r.cfg.Mode == wire.Client && len(r.outward) == 0 && len(rt.candidates) == 0 {
		rt.err = ErrNotConnected
	}
}

// toward returns the step that leads to h.
func (r *Router) toward(h *holder, rt *route, source *node, key string) (c candidate, reachable bool) {
	switch {
	case !rt.locality.admits(h.isLocal()):
		return c, false
	case h.entity != nil:
		return candidate{local: h}, h.entity.Locality.admits(rt.from.role == session)
	case h.node != nil:
		c = candidate{face: source.toward(h.node), distance: h.node.distance}
		return c, c.face != nil && c.face != rt.from
	}
	f := h.face
	// A gateway's declarations show only part of what lies behind it.
	c = candidate{face: f, distance: 1, unknown: f.role == gateway}
	if f.settled[rt.table()][key] > 0 {
		c.scope = f.scopes[key] // its answer proves that the alias has arrived
	}
	return c, relays(rt.from, f) && r.deliversTo(f, source, key)
}

// nodeID returns the node id of a message for f, which only routers read.
func (rt *route) nodeID(f *face) uint16 {
	if f.role == fellowRouter {
		return rt.source
	}
	return 0
}
