package netcore

import (
	"strconv"

	"github.com/varve-io/varve/netcore/routing"
	"github.com/varve-io/varve/netcore/transport"
)

// Neighbour is a node that this one has a transport to.
type Neighbour = routing.Neighbour

// Link describes one link to a neighbour.
type Link = transport.LinkInfo

// Neighbours lists the node's neighbours, in order of id.
func (n *Node) Neighbours() []Neighbour { return n.Routing().Neighbours() }

// Connectivity says that a neighbour has come or gone.
type Connectivity struct {
	Neighbour *Origin
	Connected bool
}

type observer struct {
	mailbox
	handler func(Connectivity)
}

// OnConnectivity calls handler, in order and on a goroutine of its own, each
// time that a neighbour comes or goes.
func (s *Session) OnConnectivity(handler func(Connectivity)) (*Listener, error) {
	n, o := s.node, &observer{handler: handler}
	n.mu.Lock()
	n.observers[o] = struct{}{}
	n.mu.Unlock()
	h, err := s.own(func() {
		o.close()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.observers, o)
	})
	if err != nil {
		return nil, err
	}
	return &Listener{h}, nil
}

// neighbourChanged runs under the router's lock.
func (n *Node) neighbourChanged(neighbour *Origin, state routing.NeighbourState) {
	n.discovery.nudge()
	if state == routing.Ready {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for o := range n.observers {
		change := Connectivity{neighbour, state == routing.Connected}
		o.post(strconv.FormatUint(neighbour.Face, 10), change.Connected, func() { o.handler(change) })
	}
}
