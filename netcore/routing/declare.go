package routing

import (
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/wire"
)

// declare applies a neighbour's declaration.
func (r *Router) declare(f *face, m *wire.Declare) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch m.Kind {
	case wire.DeclareKeyExpr:
		return r.bindAlias(f, uint16(m.ID), m.Key)
	case wire.UndeclareKeyExpr:
		if a := f.aliases.get(uint16(m.ID)); a != nil {
			a.withdrawn = true
		}
		return nil
	case wire.DeclareFinal:
		if m.HasInterest {
			r.answered(f, m.InterestID)
		}
		return nil
	}
	kind := Kind(m.Kind-wire.DeclareSubscriber) / 2
	switch {
	case f.role == fellowRouter:
		return r.declareForRouter(f, kind, m)
	case m.Kind == kind.declaration():
		return r.declareForFace(f, kind, m)
	}
	r.undeclare(f, entityID{kind, m.ID})
	return nil
}

// declaredKey returns the key of a declaration that is to be heeded.
func (f *face) declaredKey(kind Kind, m *wire.Declare) (key string, ok bool) {
	if key, ok = f.ownKey(m.Key); ok && !f.permits(filter.Ingress, kind.message(), key) {
		f.router.counters.filtered.Add(1)
		return "", false
	}
	return key, ok
}

func (r *Router) declareForFace(f *face, kind Kind, m *wire.Declare) error {
	key, ok := f.declaredKey(kind, m)
	if !ok {
		return nil
	}
	keep, history := r.noteAnswer(f, kind, key, m)
	if !keep {
		return nil
	}
	id, q := entityID{kind, m.ID}, quality{m.Complete, m.Distance}
	if h := f.declared[id]; h != nil && h.resource.key == key {
		r.requalify(h, q)
		return nil
	}
	r.undeclare(f, id)
	h := &holder{place: place{face: f}, quality: q, declaredAs: m.ID}
	if err := r.addHolder(h, kind, key, history); err != nil {
		return err
	}
	f.declared[id] = h
	return nil
}

func (r *Router) undeclare(f *face, id entityID) {
	if h := f.declared[id]; h != nil {
		delete(f.declared, id)
		r.removeHolder(h)
	}
}

func (r *Router) requalify(h *holder, q quality) (changed bool) {
	if changed = h.quality != q; changed {
		h.quality = q
		r.propagate(h.resource, false)
	}
	return changed
}

// declareForRouter applies what the router named in m has declared or
// withdrawn, and passes any change down that router's tree.
func (r *Router) declareForRouter(f *face, kind Kind, m *wire.Declare) error {
	source := r.routers.source(f, m.NodeID)
	if source == nil || source == r.routers.self {
		return nil
	}
	key, ok := f.declaredKey(kind, m)
	if !ok {
		return nil
	}
	res, _ := r.tables[kind].Get(key)
	h, q := source.declared[res], quality{m.Complete, m.Distance}
	alive := m.Kind == kind.declaration()
	switch {
	case alive && h == nil:
		h = &holder{place: place{node: source}, quality: q}
		if err := r.addHolder(h, kind, key, false); err != nil {
			return err
		}
		res = h.resource
		source.declared[res] = h
	case h == nil, alive && !r.requalify(h, q):
		return nil
	case !alive:
		delete(source.declared, res)
		r.removeHolder(h)
	}
	source.tellChildren(f, res, q, alive)
	return nil
}

// tellChildren passes a change down n's tree, but not back to where it came from.
func (n *node) tellChildren(from *face, res *resource, q quality, alive bool) {
	for _, child := range n.children {
		if child != from {
			child.tellRouter(n, res, q, alive)
		}
	}
}

// tellRouter sends a declaration in the form that routers use among themselves.
func (f *face) tellRouter(source *node, res *resource, q quality, alive bool) {
	if !f.mayHear(res.kind, res.key, true) {
		return
	}
	m := declaration(res.kind, 0, res.key, q)
	if m.NodeID = uint16(source.number); !alive {
		m.Kind = res.kind.undeclaration()
	}
	f.control(&m)
}

func declaration(kind Kind, id uint32, key string, q quality) wire.Declare {
	return wire.Declare{
		QoS: wire.ControlQoS, Kind: kind.declaration(), ID: id, Key: wire.Key{Suffix: key},
		Complete: q.complete, Distance: q.distance,
	}
}
