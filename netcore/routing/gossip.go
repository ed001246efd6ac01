package routing

import (
	"slices"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// Gossip says how nodes learn of each other's addresses through this one.
type Gossip struct {
	Enabled bool
	// Multihop passes on hearsay, and not only what neighbours say of themselves.
	Multihop bool
	// Targets is the set of modes that are told.
	Targets wire.Mode
	// Locators returns this node's own addresses, and Discovered hears of
	// another's. Both run under the tables' lock.
	Locators   func() []string
	Discovered func(id hlc.ID, mode wire.Mode, locators []string)
}

func (g *Gossip) tells(f *face) bool { return g.Enabled && g.Targets&f.origin.Mode != 0 }

func (g *graph) discovered(id hlc.ID, mode wire.Mode, locators []string) {
	if gossip := &g.cfg.Gossip; gossip.Enabled && id != g.self.id && len(locators) > 0 && g.neighbours[id] == nil {
		gossip.Discovered(id, mode, locators)
	}
}

// locatorsFor returns the addresses of n that f may be told. One on loopback
// would lead a node on another host to dial itself.
func (g *graph) locatorsFor(f *face, n *node) []string {
	gossip, locators := &g.cfg.Gossip, n.locators
	switch {
	case !gossip.tells(f):
		return nil
	case n == g.self:
		locators = gossip.Locators()
	case !gossip.Multihop && g.neighbours[n.id] == nil:
		return nil
	}
	if slices.ContainsFunc(f.link.Links(), func(l transport.LinkInfo) bool { return isHostLocal(l.Remote) }) {
		return locators
	}
	return slices.DeleteFunc(slices.Clone(locators), isHostLocal)
}

func isHostLocal(locator string) bool {
	e, err := link.ParseEndpoint(locator)
	return err == nil && e.IsLocal()
}

// introduce greets f with the other neighbours. A peer adds its own entry, and
// keeps its gateways informed of its links, by which they share out its traffic.
func (g *graph) introduce(f *face) {
	n := g.node(f.origin.ID)
	n.mode, n.gateway = f.origin.Mode, f.role == gateway
	g.self.links[n.id] = 0
	g.tellGateways(n)
	g.neighbours[n.id] = f
	g.send(f, slices.DeleteFunc(g.all(), func(other *node) bool {
		// An older peer that is told of itself waits for itself to connect.
		return other == n && f.role != gateway || other == g.self && f.role == attachedPeer
	})...)
}

func (g *graph) forget(f *face) {
	delete(g.neighbours, f.origin.ID)
	delete(g.self.links, f.origin.ID)
	g.remove(g.byID[f.origin.ID])
	g.tellGateways()
}

func (g *graph) tellGateways(newcomers ...*node) {
	g.self.sequence++
	for _, f := range g.neighbours {
		if f.role == gateway {
			g.send(f, append(newcomers, g.self)...)
		}
	}
}

// overhear handles gossip that goes one hop: only a neighbour's new addresses
// are passed on.
func (g *graph) overhear(from *face, entries []entry) {
	for _, e := range entries {
		if e.ID != from.origin.ID {
			g.discovered(e.ID, e.Mode, e.Locators)
			continue
		}
		n := g.byID[e.ID]
		if n == nil || e.Locators == nil || slices.Equal(n.locators, e.Locators) {
			continue
		}
		n.sequence, n.locators = e.Sequence, e.Locators
		for _, f := range g.neighbours {
			if f != from {
				g.send(f, n)
			}
		}
	}
}
