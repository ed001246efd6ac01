package routing

import (
	"iter"
	"sync/atomic"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/wire"
)

// Kind is a kind of declared entity.
type Kind uint8

// The kinds, in the order that the wire numbers them.
const (
	Subscriber Kind = iota
	Queryable
	Token

	kinds = 3
)

func (k Kind) declaration() wire.DeclareKind   { return wire.DeclareSubscriber + 2*wire.DeclareKind(k) }
func (k Kind) undeclaration() wire.DeclareKind { return k.declaration() + 1 }
func (k Kind) option() wire.InterestOptions    { return wire.WantSubscribers << k }

// resource is one key expression in one table, with all who have declared it.
type resource struct {
	stage
	key     string
	holders []*holder
	// exports is what each face has been told, and shared what the other
	// routers have.
	exports map[*face]export
	shared  export
	// vouch is our token that says that every holder here is in a group.
	vouch *holder
}

// quality describes a queryable. It is zero for the other kinds.
type quality struct {
	complete bool
	distance uint16
}

// place is where a declaration came from: a face, or a router of the graph.
type place struct {
	face *face
	node *node
}

func (p place) id() hlc.ID {
	if p.node != nil {
		return p.node.id
	}
	return p.face.origin.ID
}

func (p place) budget() *budget {
	if p.node != nil {
		return &p.node.budget
	}
	return &p.face.budget
}

// holder is one declaration.
type holder struct {
	place
	quality
	resource   *resource
	index      int     // in resource.holders
	declaredAs uint32  // its id on its face
	entity     *Entity // nil unless it is local
	claim      *claim  // what one of routing's own tokens says
	// removed stops calls to an entity that cached routes still list.
	removed atomic.Bool
}

func (h *holder) isLocal() bool { return h.face != nil && h.face.role == session }

// addHolder enters h in the tables and tells whoever should know. If it is
// history, only those who ask for the present state hear of it.
func (r *Router) addHolder(h *holder, kind Kind, key string, history bool) error {
	if err := r.charge(h.budget(), h.id(), key); err != nil {
		return err
	}
	res, known := r.tables[kind].Get(key)
	if !known {
		res = &resource{stage: stageOf(kind, key), key: key}
		r.tables[kind].Set(key, res)
	}
	h.resource, h.index = res, len(res.holders)
	res.holders = append(res.holders, h)
	r.addClaim(h)
	r.vouchFor(res)
	r.propagate(res, history)
	return nil
}

func (r *Router) removeHolder(h *holder) {
	res := h.resource
	h.removed.Store(true)
	*h.budget() -= cost(res.key)
	last := len(res.holders) - 1
	res.holders[h.index] = res.holders[last]
	res.holders[h.index].index = h.index
	res.holders[last] = nil
	res.holders = res.holders[:last]
	if last == 0 {
		r.tables[res.kind].Delete(res.key)
	}
	r.propagate(res, false)
	r.vouchFor(res)
	r.removeClaim(h)
}

// matching yields the resources that intersect key, or all if key is empty.
func (r *Router) matching(kind Kind, key string) iter.Seq[*resource] {
	return func(yield func(*resource) bool) {
		each := func(_ string, res *resource) bool { return yield(res) }
		if key == "" {
			r.tables[kind].All()(each)
		} else {
			r.tables[kind].Intersecting(key, each)
		}
	}
}
