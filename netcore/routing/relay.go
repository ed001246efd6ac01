package routing

import "github.com/varve-io/varve/hlc"

// relays reports whether this node carries traffic from one face to another.
// Nothing returns to the neighbour it came from, and peers, which form a full
// mesh, never relay for each other.
func relays(from, to *face) bool {
	switch {
	case from.role == session || to.role == session:
		return true
	case from == to:
		return false
	case from.role == client || to.role == client:
		return true
	case from.role == attachedPeer && to.role == attachedPeer:
		_, linked := from.links[to.origin.ID]
		return from.router.cfg.BrokerPeers && len(from.links) > 0 && !linked
	}
	return from.role == fellowRouter || to.role == fellowRouter
}

// visibleTo reports whether f, or with a nil f the other routers, can reach h
// through this node.
func (h *holder) visibleTo(f *face) bool {
	if h.entity != nil && !h.entity.Locality.admits(f != nil && f.role == session) {
		return false
	}
	if f == nil {
		return h.face != nil
	}
	return f.locality.admits(h.isLocal()) && (h.node != nil || relays(f, h.face))
}

// A peer sends to every router that it is attached to, and exactly one of them
// must carry each message. Zenoh changed the rule in 1.9, when peers began to
// flag their gateways, so the peer's own gossip says which rule applies.

// acceptsFrom reports whether this node takes a message on key from f.
func (r *Router) acceptsFrom(f *face, key string) bool {
	return f.role != attachedPeer || r.isElected(f, key)
}

// deliversTo reports whether this node hands f a message on key that entered
// the network of routers at source.
func (r *Router) deliversTo(f *face, source *node, key string) bool {
	if f.role != attachedPeer {
		return true
	}
	if source != nil && f.usesGateway(source.id) {
		return source == r.routers.self
	}
	return r.isElected(f, key)
}

func (f *face) usesGateway(id hlc.ID) bool {
	_, linked := f.links[id]
	return linked && f.gateways[id]
}

func (r *Router) isElected(peer *face, key string) bool {
	for _, rival := range peer.rivals {
		if len(peer.gateways) > 0 {
			if rival.Compare(r.cfg.ID) > 0 {
				return false
			}
		} else if ballot(key, rival) > ballot(key, r.cfg.ID) {
			return false
		}
	}
	return true
}

func ballot(key string, router hlc.ID) uint64 {
	var inline [128]byte
	return sipHash13(append(append(inline[:0], key...), router[:router.Len()]...))
}

// findRivals lists the other routers that a peer is attached to. One that we
// cannot reach carries nothing for us, and does not count.
func (r *Router) findRivals(peer *face) {
	peer.rivals = nil
	for id := range peer.links {
		if n := r.routers.byID[id]; n != nil && n != r.routers.self {
			peer.rivals, r.sharesPeers = append(peer.rivals, id), true
		}
	}
}
