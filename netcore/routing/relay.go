package routing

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
