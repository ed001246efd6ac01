package routing

import (
	"hash/maphash"
	"strings"

	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/wire"
)

// How many routes each scratch keeps, for single keys and for zones of keys.
const (
	cachedRoutes = 256
	cachedZones  = 64
)

var routeSeed = maphash.MakeSeed()

// scratch is the working memory for routing one message, with a route cache
// that needs no lock. Scratches are pooled, so their number follows the
// processors and not the faces. A miss overwrites a slot in place, so a stream
// of keys that never repeat allocates nothing either.
type scratch struct {
	burst
	latest     *route // of the message before, if it was for one key
	routes     [cachedRoutes]route
	zones      [cachedZones]route
	key        []byte
	extensions wire.Extensions
	choices    []choice
	encoded    []byte
}

// route returns the route for key, which is valid until s is next used.
func (r *Router) route(s *scratch, id routeID, key string) *route {
	generation := r.generations[id.table()].Load()
	if rt := s.latest; rt != nil && rt.routeID == id && rt.generation == generation && string(rt.key) == key {
		return rt
	}
	salt := id.from.origin.Face*61 + uint64(id.node)*7 + uint64(id.message)
	exact := &s.routes[(maphash.String(routeSeed, key)+salt)%cachedRoutes]
	if exact.routeID == id && exact.generation == generation && string(exact.key) == key {
		s.latest = exact
		return exact
	}
	top, _, _ := strings.Cut(key, "/")
	wide := &s.zones[(maphash.String(routeSeed, top)+salt)%cachedZones]
	if wide.routeID == id && wide.generation == generation && keyexpr.Zone(borrow(wide.key)).Contains(key) {
		return wide
	}
	exact.routeID, exact.key = id, append(exact.key[:0], key...)
	if zone, found := r.compute(exact, key); found {
		text, candidates := append(wide.key[:0], zone...), append(wide.candidates[:0], exact.candidates...)
		*wide = *exact
		wide.key, wide.candidates = text, candidates
	}
	return exact
}
