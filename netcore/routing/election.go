package routing

import (
	"slices"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
)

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
	return linked && f.gateways[id] && !f.left[id]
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
		if n := r.routers.byID[id]; n != nil && n != r.routers.self && !peer.left[id] {
			peer.rivals, r.sharesPeers = append(peer.rivals, id), true
		}
	}
	if len(peer.rivals) > 0 && peer.shared == nil {
		peer.shared = r.holdToken((&claim{kind: peerClaim, id: r.cfg.ID, key: peer.origin.ID.String()}).token())
	}
}

// rivalChanged follows another router's word on whether it has one of our peers.
// A stock peer does not report a lost link, and without this would be cut off
// from both routers when it lost the elected one.
func (r *Router) rivalChanged(c *claim, attached bool) {
	if c.node == nil || c.node.id != c.id {
		return
	}
	for f := range r.faces {
		if f.role != attachedPeer || f.origin.ID.String() != c.key {
			continue
		}
		if f.left == nil {
			f.left = map[hlc.ID]bool{}
		}
		f.left[c.id] = !attached
		r.findRivals(f)
		r.refresh(f)
		r.invalidateRoutes()
	}
}

// hasOfferedComplete reports whether a stock peer knows of a complete queryable
// for key behind this router. It then asks just one router, of its own choice.
func (r *Router) hasOfferedComplete(peer *face, key string) bool {
	if peer.role != attachedPeer || peer.origin.Varve {
		return false
	}
	for res := range r.matching(Queryable, key) {
		if res.exports[peer].complete && keyexpr.Includes(res.key, key) {
			return true
		}
	}
	return false
}

// hearsElsewhere reports whether a token is one that the peer's other routers
// tell it of. It may be the peer's own, whose echo would later end as a delete.
func (f *face) hearsElsewhere(res *resource) bool {
	return res.kind == Token && len(f.rivals) > 0 && !slices.ContainsFunc(res.holders, func(h *holder) bool {
		return h.visibleTo(f) && (h.node == nil || !slices.Contains(f.rivals, h.node.id))
	})
}
