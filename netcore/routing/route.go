package routing

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/wire"
)

// cachedRoutes is how many routes each scratch keeps.
const cachedRoutes = 256

var routeSeed = maphash.MakeSeed()

// scratch is the working memory for routing one message, with a route cache
// that needs no lock. Scratches are pooled, so their number follows the
// processors and not the faces. A miss overwrites a slot in place, so a stream
// of keys that never repeat allocates nothing either.
type scratch struct {
	routes     [cachedRoutes]route
	key        []byte
	extensions wire.Extensions
	choices    []choice
	encoded    []byte
}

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
	// ignored is set if another router carries the message.
	ignored bool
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

// route returns the route for key, which is valid until s is next used.
func (r *Router) route(s *scratch, id routeID, key string) *route {
	hash := maphash.String(routeSeed, key) + id.from.origin.Face*61 + uint64(id.node)*7 + uint64(id.message)
	rt := &s.routes[hash%cachedRoutes]
	if rt.routeID != id || rt.generation != r.generations[id.table()].Load() || string(rt.key) != key {
		rt.routeID, rt.key = id, append(rt.key[:0], key...)
		r.compute(rt, key)
	}
	return rt
}

func (r *Router) compute(rt *route, key string) {
	clear(rt.candidates)
	rt.candidates = rt.candidates[:0]
	if rt.err = keyexpr.Validate(key); rt.err != nil {
		return
	}
	if rt.err = rt.from.check(rt.message, key); rt.err != nil {
		return
	}
	r.mu.RLock()
	rt.generation = r.generations[rt.table()].Load()
	r.collect(rt, key)
	r.mu.RUnlock()
	if r.cfg.Filters.Access != nil {
		rt.candidates = slices.DeleteFunc(rt.candidates, func(c candidate) bool { return !c.end().permits(filter.Egress, rt.message, key) })
	}
	if len(rt.candidates) < 2 {
		return
	}
	slices.SortFunc(rt.candidates, func(a, b candidate) int { return cmp.Compare(a.order(), b.order()) })
	if rt.table() == Subscriber {
		rt.candidates = slices.CompactFunc(rt.candidates, func(a, b candidate) bool { return a.face != nil && a.face == b.face })
	}
}

func (r *Router) collect(rt *route, key string) {
	var source *node
	if r.routers != nil {
		source = r.routers.source(rt.from, rt.node)
		rt.ignored = source == r.routers.self && rt.from.role == fellowRouter || !r.acceptsFrom(rt.from, key)
		if rt.ignored {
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
