package routing

import (
	"maps"
	"slices"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/wire"
)

// gossips reports whether f is one of the faces that exchange gossip.
func (r *Router) gossips(f *face) bool {
	return r.cfg.Mode != wire.Client && (f.role == attachedPeer || f.role == fellowPeer || f.role == gateway)
}

func (r *Router) joinTopology(f *face) {
	f.numbers = map[uint64]hlc.ID{}
	switch {
	case f.role == fellowRouter:
		r.routers.addLink(f, r.cfg.LinkWeights[f.origin.ID])
		r.reroute(nil)
	case !r.gossips(f):
	case !r.cfg.Gossip.tells(f):
		if f.role == attachedPeer {
			r.peers.send(f) // a starting peer waits for some link state, even an empty one
		}
	case r.peers.floods:
		r.peers.addLink(f, 0)
	default:
		r.peers.introduce(f)
	}
}

func (r *Router) leaveTopology(f *face) {
	if f.shared != nil {
		r.removeHolder(f.shared)
	}
	switch {
	case f.role == fellowRouter:
		r.reroute(r.routers.removeLink(f))
	case r.peers.neighbours[f.origin.ID] != f:
	case r.peers.floods:
		r.peers.removeLink(f)
	default:
		r.peers.forget(f)
	}
}

// linkStates applies a neighbour's link states or gossip.
func (r *Router) linkStates(f *face, body []byte) error {
	if f.role != fellowRouter && !r.gossips(f) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	entries, err := f.read(body)
	if err != nil {
		return err
	}
	switch {
	case f.role == fellowRouter:
		r.invalidateRoutes() // its numbers may have changed
		removed, changed, err := r.routers.absorb(f, entries)
		if err == nil && changed {
			r.reroute(removed)
		} else {
			r.dropRouters(removed)
		}
		return err
	case r.peers.floods:
		_, _, err = r.peers.absorb(f, entries)
	default:
		r.peers.overhear(f, entries)
	}
	if f.role == attachedPeer {
		r.notePeerLinks(f, entries)
	}
	if f.role == gateway {
		r.markGreeted(f)
	}
	return err
}

// notePeerLinks follows whom an attached peer reaches without us.
func (r *Router) notePeerLinks(f *face, entries []entry) {
	for _, e := range entries {
		if e.Gateway {
			if f.gateways == nil {
				f.gateways = map[hlc.ID]bool{}
			}
			f.gateways[e.ID] = true
		}
	}
	for _, e := range entries {
		if e.ID == f.origin.ID && len(e.links) > 0 && !maps.Equal(e.links, f.links) {
			f.links = e.links
			r.findRivals(f)
			r.refresh(f)
			r.invalidateRoutes()
		}
	}
	maps.DeleteFunc(f.gateways, func(id hlc.ID, _ bool) bool { _, linked := f.links[id]; return !linked })
}

// dropRouters withdraws all that routers out of reach had declared.
func (r *Router) dropRouters(removed []*node) {
	for _, n := range removed {
		for _, s := range slices.Backward(announceOrder) {
			for res, h := range n.declared {
				if res.stage == s {
					r.removeHolder(h)
				}
			}
		}
	}
}

// reroute follows a change in the graph of routers. It runs at once, so no
// message meets a tree that is known to be stale.
func (r *Router) reroute(removed []*node) {
	r.dropRouters(removed)
	paths := newPathFinder(r.routers)
	for _, source := range r.routers.all() {
		old := source.children
		source.tree = paths.treeOf(source)
		for _, child := range source.children {
			if !slices.Contains(old, child) {
				r.catchUp(child, source)
			}
		}
	}
	for f := range r.faces {
		if f.role == attachedPeer {
			r.findRivals(f)
		}
	}
	r.invalidateRoutes()
}
