package routing

import (
	"maps"
	"slices"
)

// addLink enters a neighbour in a flooding graph.
func (g *graph) addLink(f *face, weight uint16) {
	id := f.origin.ID
	news := []*node{g.self}
	if g.byID[id] == nil {
		n := g.node(id)
		n.mode, n.gateway = f.origin.Mode, f.role == gateway
		news = []*node{n, g.self}
	}
	g.self.links[id] = weight
	g.self.sequence++
	g.broadcast(news...)
	g.neighbours[id] = f
	g.send(f, g.all()...)
}

// removeLink returns the nodes that could be reached only through f.
func (g *graph) removeLink(f *face) (removed []*node) {
	delete(g.neighbours, f.origin.ID)
	delete(g.self.links, f.origin.ID)
	g.self.sequence++
	removed = g.prune()
	g.broadcast(g.self)
	return removed
}

func (g *graph) broadcast(nodes ...*node) {
	for _, f := range g.neighbours {
		g.send(f, nodes...)
	}
}

// absorb applies the entries that are news, and passes them on.
func (g *graph) absorb(from *face, entries []entry) (removed []*node, changed bool, err error) {
	// Fresh nodes go back to the sender too, which needs our numbers for them.
	fresh, updated := map[*node]bool{}, map[*node]bool{}
	for _, e := range entries {
		n := g.byID[e.ID]
		switch {
		case n == g.self:
			if e.Sequence > n.sequence { // from an earlier run, with the clock since set back
				n.sequence, fresh[n] = e.Sequence+1, true
			}
			continue
		case n != nil && e.Sequence <= n.sequence:
			continue
		case n == nil || n.sequence == 0:
			n = g.node(e.ID)
			fresh[n] = true
		default:
			updated[n] = true
		}
		changed = changed || !maps.Equal(n.links, e.links)
		n.sequence, n.mode, n.links, n.gateway = e.Sequence, e.Mode, e.links, e.Gateway
		if e.Locators != nil {
			n.locators = e.Locators
		}
		g.discovered(n.id, n.mode, n.locators) // before pruning: older peers gossip no links
		for id := range e.links {
			if g.byID[id] == nil {
				fresh[g.node(id)] = true
			}
		}
	}
	removed = g.prune()
	if len(g.byID) > maxNodes {
		return removed, changed, errTooManyNodes
	}
	news := slices.DeleteFunc(g.all(), func(n *node) bool { return !fresh[n] && !updated[n] })
	for id, f := range g.neighbours {
		share := slices.DeleteFunc(slices.Clone(news), func(n *node) bool { return !fresh[n] && (f == from || n.id == id) })
		if len(share) > 0 {
			g.send(f, share...)
		}
	}
	return removed, changed || len(removed) > 0, nil
}
