package routing

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/wire"
)

// maxNodes bounds one graph, and the numbers that a neighbour may bind.
const maxNodes = 4096

var errTooManyNodes = errors.New("link state names more than 4096 nodes")

// graph is what link states say about a set of nodes. A router keeps one of the
// routers, which it routes by, apart from the one that gossip builds.
type graph struct {
	cfg *Config
	// floods says that entries are passed on beyond their node's neighbours.
	floods     bool
	self       *node
	nodes      []*node // by our number for each; nil where a number is free
	byID       map[hlc.ID]*node
	neighbours map[hlc.ID]*face
}

type node struct {
	id       hlc.ID
	mode     wire.Mode
	number   int
	sequence uint64 // zero until the node's own entry has come
	locators []string
	links    map[hlc.ID]uint16 // to the weight that this end sets, or zero
	gateway  bool

	// The rest is for routers.
	declared map[*resource]*holder
	budget   budget
	distance float64 // from this node
	tree
}

// topology is what a neighbour's link states have said.
type topology struct {
	numbers map[uint64]hlc.ID
	// links, gateways and rivals describe an attached peer: whom it is linked to,
	// which of them it calls gateways, and which are other routers of ours.
	links    map[hlc.ID]uint16
	gateways map[hlc.ID]bool
	rivals   []hlc.ID
	left     map[hlc.ID]bool // routers among its links that say they have lost it
	shared   *holder         // our token that says we have it too
}

func newGraph(cfg *Config, floods bool) *graph {
	g := &graph{cfg: cfg, floods: floods, byID: map[hlc.ID]*node{}, neighbours: map[hlc.ID]*face{}}
	g.self = g.node(cfg.ID)
	g.self.mode, g.self.links = cfg.Mode, map[hlc.ID]uint16{}
	// Starting from the time puts a restarted node ahead of its earlier entries.
	g.self.sequence = uint64(time.Now().UnixMicro())
	return g
}

// node returns the node with this id, which it adds if need be.
func (g *graph) node(id hlc.ID) *node {
	if n := g.byID[id]; n != nil {
		return n
	}
	n := &node{id: id, number: slices.Index(g.nodes, nil), declared: map[*resource]*holder{}}
	if n.number < 0 {
		n.number, g.nodes = len(g.nodes), append(g.nodes, nil)
	}
	g.nodes[n.number], g.byID[id] = n, n
	return n
}

func (g *graph) remove(n *node) {
	g.nodes[n.number] = nil
	delete(g.byID, n.id)
}

func (g *graph) all() []*node {
	return slices.DeleteFunc(slices.Clone(g.nodes), func(n *node) bool { return n == nil })
}

// source returns the router where a message from f entered, or nil if unknown.
func (g *graph) source(f *face, number uint16) *node {
	switch {
	case f.role != fellowRouter:
		return g.self
	case number == 0:
		return g.byID[f.origin.ID]
	}
	return g.byID[f.numbers[uint64(number)]]
}

// prune removes and returns the nodes that no chain of advertised links reaches.
func (g *graph) prune() (removed []*node) {
	reached := map[*node]bool{g.self: true}
	for queue := []*node{g.self}; len(queue) > 0; queue = queue[1:] {
		for id := range queue[0].links {
			if n := g.byID[id]; n != nil && !reached[n] {
				reached[n], queue = true, append(queue, n)
			}
		}
	}
	for _, n := range g.all() {
		if !reached[n] {
			g.remove(n)
			removed = append(removed, n)
		}
	}
	return removed
}

// entry is a link state with ids in place of its sender's numbers.
type entry struct {
	wire.LinkState
	links map[hlc.ID]uint16
}

// read decodes a message from f. It binds all numbers first, since a link may
// name a node whose entry comes later.
func (f *face) read(body []byte) ([]entry, error) {
	states, err := wire.DecodeLinkStates(body)
	if err != nil {
		return nil, err
	}
	for _, s := range states {
		if !s.ID.IsZero() {
			f.numbers[s.Node] = s.ID
		}
	}
	if len(f.numbers) > maxNodes {
		return nil, errTooManyNodes
	}
	var entries []entry
	for _, s := range states {
		e := entry{s, map[hlc.ID]uint16{}}
		if e.ID = f.numbers[s.Node]; e.ID.IsZero() {
			continue
		}
		if e.Mode == 0 {
			e.Mode = wire.Router
		}
		for i, number := range s.Links {
			if id, bound := f.numbers[number]; bound && s.Weights != nil {
				e.links[id] = s.Weights[i]
			} else if bound {
				e.links[id] = 0
			}
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// send describes nodes to f in one message. Sent apart, a node could be pruned
// on arrival before the link that reaches it.
func (g *graph) send(f *face, nodes ...*node) {
	states := make([]wire.LinkState, len(nodes))
	for i, n := range nodes {
		s := &states[i]
		*s = wire.LinkState{Node: uint64(n.number), Sequence: n.sequence, ID: n.id, Mode: n.mode, Gateway: n.gateway}
		s.Locators = g.locatorsFor(f, n)
		if !g.floods && (n != g.self || f.role != gateway) {
			continue
		}
		weighted := false
		for _, id := range slices.SortedFunc(maps.Keys(n.links), hlc.ID.Compare) {
			if other := g.byID[id]; other != nil {
				s.Links, s.Weights = append(s.Links, uint64(other.number)), append(s.Weights, n.links[id])
				weighted = weighted || n.links[id] != 0
			}
		}
		if !weighted {
			s.Weights = nil // nodes before Zenoh 1.4 cannot read them
		}
	}
	f.control(&wire.OAM{ID: wire.OAMLinkState, QoS: wire.ControlQoS, Body: wire.AppendLinkStates(nil, states)})
}
