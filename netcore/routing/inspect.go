package routing

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// Inspector reads a Router's tables and graphs.
type Inspector struct{ router *Router }

// Inspector returns a view that can change nothing.
func (r *Router) Inspector() Inspector { return Inspector{r} }

// Neighbour is a node that this one has a transport to.
type Neighbour struct {
	ID    hlc.ID
	Mode  wire.Mode
	QoS   bool
	Links []transport.LinkInfo
	// Weight is nil unless both are routers.
	Weight *Weight
}

// Weight describes a link between routers. Own and Theirs are zero if unset.
type Weight struct {
	Own, Theirs uint16
	Actual      float64
}

// Neighbours lists the neighbours in order of id.
func (in Inspector) Neighbours() []Neighbour {
	r := in.router
	r.mu.RLock()
	defer r.mu.RUnlock()
	list := make([]Neighbour, 0, len(r.faces))
	for f := range r.faces {
		list = append(list, r.describe(f))
	}
	slices.SortFunc(list, func(a, b Neighbour) int { return a.ID.Compare(b.ID) })
	return list
}

// Neighbour describes one neighbour, if it is still there.
func (in Inspector) Neighbour(id hlc.ID) (n Neighbour, found bool) {
	r := in.router
	r.mu.RLock()
	defer r.mu.RUnlock()
	for f := range r.faces {
		if f.origin.ID == id {
			return r.describe(f), true
		}
	}
	return n, false
}

func (r *Router) describe(f *face) Neighbour {
	n := Neighbour{ID: f.origin.ID, Mode: f.origin.Mode, QoS: f.link.Peer().QoS, Links: f.link.Links()}
	if f.role == fellowRouter {
		self, other := r.routers.self, r.routers.byID[n.ID]
		if actual, linked := edgeWeight(self, other); linked {
			n.Weight = &Weight{Own: self.links[n.ID], Theirs: other.links[self.id], Actual: actual}
		}
	}
	return n
}

// Greeted reports whether every gateway and fellow peer has sent what a
// starting peer waits for.
func (in Inspector) Greeted() bool {
	r := in.router
	r.mu.RLock()
	defer r.mu.RUnlock()
	return !slices.ContainsFunc(r.outward, func(f *face) bool { return !f.greeted && (f.role == fellowPeer || r.cfg.Gossip.Enabled) })
}

// Sources lists who has declared one key expression. This node counts as a client.
type Sources struct {
	Routers []hlc.ID `json:"routers"`
	Peers   []hlc.ID `json:"peers"`
	Clients []hlc.ID `json:"clients"`
}

type sourceMap map[string]Sources

func (m sourceMap) add(key string, p place) {
	s, known := m[key]
	if !known {
		s = Sources{[]hlc.ID{}, []hlc.ID{}, []hlc.ID{}}
	}
	list := &s.Clients
	switch {
	case p.node != nil, p.face.role != session && p.face.origin.Mode == wire.Router:
		list = &s.Routers
	case p.face.role != session && p.face.origin.Mode == wire.Peer:
		list = &s.Peers
	}
	if at, listed := slices.BinarySearchFunc(*list, p.id(), hlc.ID.Compare); !listed {
		*list = slices.Insert(*list, at, p.id())
	}
	m[key] = s
}

// Declared returns the key expressions of one kind that this node knows of.
func (in Inspector) Declared(kind Kind) map[string]Sources {
	r := in.router
	r.mu.RLock()
	defer r.mu.RUnlock()
	found := sourceMap{}
	for res := range r.matching(kind, "") {
		for _, h := range res.holders {
			found.add(res.key, h.place)
		}
	}
	return found
}

// Interested returns the key expressions with a lasting interest in one kind:
// those of publishers for Subscriber, and of queriers for Queryable.
func (in Inspector) Interested(kind Kind) map[string]Sources {
	r := in.router
	r.mu.RLock()
	defer r.mu.RUnlock()
	found := sourceMap{}
	for i := range r.allInterests() {
		if i.wants(kind) && i.key != "" {
			found.add(i.key, place{face: i.face})
		}
	}
	return found
}

// Graphviz draws the graph of routers, or the gossiped one of peers.
func (in Inspector) Graphviz(of wire.Mode) string {
	r := in.router
	r.mu.RLock()
	defer r.mu.RUnlock()
	g := r.peers
	if of == wire.Router {
		g = r.routers
	}
	var nodes, edges strings.Builder
	if g != nil {
		for _, n := range g.all() {
			fmt.Fprintf(&nodes, "    %d [ label = \"%v\" ]\n", n.number, n.id)
			for _, id := range slices.SortedFunc(maps.Keys(n.links), hlc.ID.Compare) {
				if other := g.byID[id]; other != nil && other.number < n.number {
					if weight, linked := edgeWeight(n, other); linked {
						fmt.Fprintf(&edges, "    %d -- %d [ label = \"%v\" ]\n", n.number, other.number, weight)
					}
				}
			}
		}
	}
	return "graph {\n" + nodes.String() + edges.String() + "}\n"
}

// Successor is the neighbour that this router hands traffic to on its way from
// one router to another.
type Successor struct{ Source, Destination, Next hlc.ID }

// Successors lists the ways that lead through this router.
func (in Inspector) Successors() (list []Successor) {
	r := in.router
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.routers == nil {
		return nil
	}
	routers := r.routers.all()
	for _, source := range routers {
		for _, destination := range routers {
			if next := source.toward(destination); next != nil {
				list = append(list, Successor{source.id, destination.id, next.origin.ID})
			}
		}
	}
	return list
}
