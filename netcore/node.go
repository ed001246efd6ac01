package netcore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/routing"
	"github.com/varve-io/varve/netcore/transport"
)

// Node is one Zenoh node: its links, its routing, and its local sessions.
type Node struct {
	cfg       Config
	router    *routing.Router
	manager   *transport.Manager
	discovery *discovery
	closeOnce func() error
	entities  atomic.Uint32

	mu        sync.Mutex // never held while calling the router
	sessions  map[*Session]struct{}
	observers map[*observer]struct{}
	closed    bool
}

// NewNode binds the node's listeners, but takes no traffic until Start. What
// its sessions declare before then misses nothing.
func NewNode(cfg Config) (*Node, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, sessions: map[*Session]struct{}{}, observers: map[*observer]struct{}{}}
	n.discovery, n.closeOnce = newDiscovery(n), sync.OnceValue(n.close)
	n.router = routing.New(routing.Config{Settings: cfg.Settings, Gossip: n.discovery.gossip(), Changed: n.neighbourChanged})
	var err error
	if n.manager, err = transport.NewManager(transport.Identity{ID: cfg.ID, Mode: cfg.Mode}, cfg.Transport, n.router, cfg.Logger); err != nil {
		return nil, err
	}
	for _, endpoint := range cfg.Connect {
		if err := cfg.Transport.CheckEndpoint(endpoint); err != nil {
			return nil, errors.Join(err, n.Close())
		}
	}
	if err := n.manager.Listen(context.Background(), cfg.Listen, cfg.ListenRetry.policy()); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Start accepts and dials. A client returns once it is connected, a peer once
// it has met its neighbours or Scouting.Delay is over, and a router at once.
// The context bounds only that wait.
func (n *Node) Start(ctx context.Context) error {
	n.manager.Start()
	if err := n.manager.Connect(ctx, n.cfg.Connect, n.cfg.ConnectRetry.policy()); err != nil {
		return err
	}
	return n.discovery.start(ctx)
}

// Close closes the node's sessions, sends what is still queued, and closes its
// links. A handler must not call it.
func (n *Node) Close() error { return n.closeOnce() }

func (n *Node) close() error {
	n.mu.Lock()
	n.closed = true
	sessions := slices.Collect(maps.Keys(n.sessions))
	n.mu.Unlock()
	n.discovery.stop()
	// Links go first. If the declarations went first, their withdrawal could
	// overtake the samples and replies that are still queued.
	err := n.manager.Close()
	for _, s := range sessions {
		s.detach()
	}
	return err
}

// ID returns the node's Zenoh id.
func (n *Node) ID() hlc.ID { return n.cfg.ID }

// Mode returns the node's role.
func (n *Node) Mode() Mode { return n.cfg.Mode }

// Clock returns the clock that stamps the node's samples.
func (n *Node) Clock() *hlc.Clock { return n.cfg.Clock }

// Locators says where other nodes can reach this one.
func (n *Node) Locators() []string { return n.manager.Locators() }

// Stats counts what a node has routed.
type Stats = routing.Stats

// Stats returns the routing counters.
func (n *Node) Stats() Stats { return n.router.Stats() }

// TransportStats returns the counters of the links.
func (n *Node) TransportStats() transport.Stats { return n.manager.Stats() }

// Routing gives the routing tables and graphs, for inspection.
func (n *Node) Routing() routing.Inspector { return n.router.Inspector() }

// Intercept shows take every query that enters this node, from a neighbour or
// a session, before it is routed. If take returns true the query is its own to
// answer, as a queryable's would be.
func (n *Node) Intercept(take func(*Query) bool) {
	space := newNamespace(n.cfg.Namespace)
	n.router.Intercept(func(routed *routing.Query) (taken bool) {
		if q := borrowQuery(routed, space, n.cfg.ID); q != nil {
			taken = take(q)
			q.giveBack()
		}
		return taken
	})
}

// Traits is a set of abilities of a group's member. The meaning of each bit is
// the application's.
type Traits = routing.Traits

// DirectoryPrefix starts the tokens that describe a server's queryables. On a
// new link they arrive before the queryables, and all other tokens after them.
const DirectoryPrefix = routing.DirectoryPrefix

// Prefer sets the function that says which traits a query calls for. A member
// that has them beats a nearer one, and if it covers the whole key, groups
// without them do not answer. The node where a query enters decides, so every
// node should have the same function.
func (n *Node) Prefer(wanted func(parameters string) Traits) { n.router.Prefer(wanted) }

// MarkGroupMember says that the queryable on keyExpr of a stock node, which
// cannot say so itself, belongs to a group.
func (n *Node) MarkGroupMember(id hlc.ID, keyExpr string, group uint64) {
	n.router.MarkStockMember(id, newNamespace(n.cfg.Namespace).wrap(keyExpr), group, true)
}

// MarkBehind says whether this node's queryable on keyExpr is to answer for its
// group only if no other member can be reached.
func (n *Node) MarkBehind(keyExpr string, group uint64, behind bool) {
	n.router.MarkBehind(newNamespace(n.cfg.Namespace).wrap(keyExpr), group, behind)
}

// UnmarkGroupMember undoes MarkGroupMember.
func (n *Node) UnmarkGroupMember(id hlc.ID, keyExpr string, group uint64) {
	n.router.MarkStockMember(id, newNamespace(n.cfg.Namespace).wrap(keyExpr), group, false)
}
