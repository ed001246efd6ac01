package routing

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/wire"
)

// Errors of local sessions.
var (
	ErrClosed       = errors.New("the session is closed")
	ErrNotConnected = errors.New("not connected to a router or peer")
)

// Local is a session inside this process.
type Local struct {
	face      *face
	lastQuery atomic.Uint32
}

// NewLocal attaches a session.
func (r *Router) NewLocal() *Local { return &Local{face: r.newLocalFace()} }

// NewLocalFor attaches a session that acts for someone who came by another
// protocol, under the access control and filters that a neighbour would be.
func (r *Router) NewLocalFor(who filter.Identity) *Local {
	f := r.newLocalFace()
	f.origin.User, f.origin.rights, f.origin.shaper = who.User, r.cfg.Filters.RightsOf(who), r.cfg.Filters.ShaperOf(who)
	return &Local{face: f}
}

// Origin is what the session's messages carry.
func (l *Local) Origin() *Origin { return l.face.origin }

// Close withdraws the session's entities and abandons its queries.
func (l *Local) Close() { l.face.router.closeFace(l.face, nil) }

// Entity is a subscriber, queryable or token of a local session. Its handler
// runs on the sender's goroutine, and borrows what it is given.
type Entity struct {
	Kind Kind
	Key  string
	// Locality says whose traffic it takes.
	Locality Locality
	// OnSample gets a subscriber's samples, with the whole key in Key.Suffix.
	OnSample func(m wire.Push, from *Origin)

	OnQuery  func(q *Query)
	Complete bool
	// Group, unless zero, makes a queryable one of several that can stand in
	// for each other.
	Group  uint64
	Traits Traits
}

// Declare enters e, which must not change afterwards, and returns the function
// that withdraws it.
func (l *Local) Declare(e *Entity) (undeclare func(), err error) {
	if err := keyexpr.Validate(e.Key); err != nil {
		return nil, err
	}
	f, r := l.face, l.face.router
	if err := f.check(e.Kind.message(), e.Key); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if f.closed {
		return nil, ErrClosed
	}
	var ids []entityID
	add := func(e *Entity) error {
		h := &holder{place: place{face: f}, quality: quality{complete: e.Complete}, entity: e}
		if err := r.addHolder(h, e.Kind, e.Key, false); err != nil {
			return err
		}
		id := entityID{e.Kind, f.nextID()}
		f.declared[id], ids = h, append([]entityID{id}, ids...)
		return nil
	}
	remove := func() {
		for _, id := range ids {
			r.undeclare(f, id)
		}
	}
	if e.Group != 0 {
		c := claim{kind: memberClaim, id: r.cfg.ID, group: e.Group, traits: e.Traits, key: e.Key}
		token := &Entity{Kind: Token, Key: c.token(), Locality: e.Locality}
		if err = keyexpr.Validate(token.Key); err == nil {
			err = add(token)
		}
	}
	if err == nil {
		err = add(e)
	}
	if err != nil {
		remove()
		return nil, err
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		remove()
	}, nil
}

// Push routes a sample whose whole key is in Key.Suffix, and may change m. It
// returns an error if a neighbour that should have it did not take it.
func (l *Local) Push(m *wire.Push, to Locality) error {
	r := l.face.router
	s := r.takeScratch()
	defer r.giveBack(s)
	return r.push(s, l.face, m, to, nil)
}

// Asker receives the answers to a local query. Its methods may be called from
// several goroutines at once.
type Asker interface {
	// Distinct says, before any reply, that only group members answer, and that
	// they share no key. Under Latest consolidation a member gives each key once.
	Distinct()
	// Respond borrows a reply, which came from a neighbour or, with a nil from,
	// from this node. Returning false abandons the query.
	Respond(m wire.Response, from *Origin) bool
	// Finish is called once. A reply that was on its way may follow it only if
	// the query was cut short.
	Finish()
}

// NextQuery returns an id for a Request.
func (l *Local) NextQuery() uint32 { return l.lastQuery.Add(1) }

// Reach narrows where a local query goes.
type Reach struct {
	Locality Locality
	// Via, unless zero, is the one face to ask, for its queryables outside groups.
	Via uint64
	// Trusts, unless nil, says which neighbours and sessions may hear it.
	Trusts func(*Origin) bool
}

// Ask routes a query whose whole key is in Key.Suffix. Local queryables run
// before it returns.
func (l *Local) Ask(m *wire.Request, to Reach, asker Asker) {
	r := l.face.router
	s := r.takeScratch()
	defer r.giveBack(s)
	r.request(s, l.face, m, asker, to, nil)
}

// CompleteFaces lists, nearest first, the faces that lead to a complete
// queryable outside any group whose expression includes key.
func (l *Local) CompleteFaces(key string) (faces []uint64) {
	r := l.face.router
	rt := route{routeID: routeID{from: l.face, message: filter.Query}}
	r.compute(&rt, key)
	slices.SortStableFunc(rt.candidates, func(a, b candidate) int { return cmp.Compare(a.distance, b.distance) })
	for i := range rt.candidates {
		if c := &rt.candidates[i]; c.complete && c.group == 0 && !slices.Contains(faces, c.end().origin.Face) {
			faces = append(faces, c.end().origin.Face)
		}
	}
	return faces
}

// Cancel abandons a query, if it is still open.
func (l *Local) Cancel(id uint32) { l.face.cancel(id) }
