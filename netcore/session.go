package netcore

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/routing"
	"github.com/varve-io/varve/netcore/transport"
)

// Errors to test for with errors.Is.
var (
	// ErrClosed reports the use of a closed session, publisher or querier.
	ErrClosed = routing.ErrClosed
	// ErrNotConnected reports a client that is between two connections.
	ErrNotConnected = routing.ErrNotConnected
	// ErrTimeout reports a query that ran out of time, here or on its way.
	ErrTimeout = routing.ErrTimeout
	// ErrDropped reports a message that a stalled link did not take.
	ErrDropped = transport.ErrDropped
	// ErrDenied reports what access control does not allow.
	ErrDenied = filter.ErrDenied
	// ErrAskerGone reports a reply that nobody is waiting for any more.
	ErrAskerGone = routing.ErrAskerGone
)

// Session publishes, subscribes, asks and answers through a node. It is safe
// for concurrent use.
type Session struct {
	node      *Node
	local     *routing.Local
	namespace namespace
	ownsNode  bool
	closed    atomic.Bool

	mu      sync.Mutex
	handles map[*handle]struct{}
}

// Open starts a node and returns a session on it. Closing the session closes
// the node.
func Open(ctx context.Context, cfg Config) (*Session, error) {
	n, err := NewNode(cfg)
	if err != nil {
		return nil, err
	}
	if err := n.Start(ctx); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	s := n.Session()
	s.ownsNode = true
	return s, nil
}

// Session returns a new session on the node.
func (n *Node) Session() *Session { return n.attach(n.router.NewLocal(), n.cfg.Namespace) }

// SessionFor returns a new session that acts for someone who came by another
// protocol, such as HTTP. Config.Filters applies to it as to a neighbour.
func (n *Node) SessionFor(who filter.Identity) *Session {
	return n.attach(n.router.NewLocalFor(who), n.cfg.Namespace)
}

// RootSession returns a new session that stands outside Config.Namespace.
func (n *Node) RootSession() *Session { return n.attach(n.router.NewLocal(), "") }

func (n *Node) attach(local *routing.Local, prefix string) *Session {
	s := &Session{node: n, local: local, namespace: newNamespace(prefix), handles: map[*handle]struct{}{}}
	n.mu.Lock()
	closed := n.closed
	n.sessions[s] = struct{}{}
	n.mu.Unlock()
	if closed {
		s.detach()
	}
	return s
}

// Node returns the node that the session is on.
func (s *Session) Node() *Node { return s.node }

// ID returns the node's Zenoh id.
func (s *Session) ID() hlc.ID { return s.node.ID() }

// Face returns the number that the session's messages carry as Origin.Face.
func (s *Session) Face() uint64 { return s.local.Origin().Face }

// NewSource returns a name that no other publisher of this node has.
func (s *Session) NewSource() Source { return Source{ID: s.ID(), Entity: s.node.entities.Add(1)} }

// Close withdraws all that the session declared, and ends its queries with
// ErrClosed. A session from Open also closes its node, once what it has sent
// is on the wire; a handler must not close that kind.
func (s *Session) Close() error {
	if s.ownsNode {
		return s.node.Close()
	}
	s.detach()
	return nil
}

func (s *Session) detach() {
	s.mu.Lock()
	s.closed.Store(true)
	handles := s.handles
	s.handles = nil
	s.mu.Unlock()
	for h := range handles {
		h.stop()
	}
	s.local.Close()
	s.node.mu.Lock()
	defer s.node.mu.Unlock()
	delete(s.node.sessions, s)
}

// handle is something that lasts until it or its session is closed.
type handle struct {
	session *Session
	done    chan struct{}
	stop    func() // runs once
}

// own ties a clean-up to the session. On a closed session it runs it at once.
func (s *Session) own(cleanUp func()) (*handle, error) {
	h := &handle{session: s, done: make(chan struct{})}
	h.stop = sync.OnceFunc(func() {
		close(h.done)
		cleanUp()
	})
	s.mu.Lock()
	open := s.handles != nil
	if open {
		s.handles[h] = struct{}{}
	}
	s.mu.Unlock()
	if !open {
		h.stop()
		return nil, ErrClosed
	}
	return h, nil
}

func (s *Session) declare(e *routing.Entity) (*handle, error) {
	e.Key = s.namespace.wrap(strings.Clone(e.Key))
	undeclare, err := s.local.Declare(e)
	if err != nil {
		return nil, err
	}
	return s.own(undeclare)
}

// watch starts w. Closing its handle also closes box, unless that is nil.
func (s *Session) watch(w routing.Watch, box *mailbox) (*handle, error) {
	w.Key = s.namespace.wrap(strings.Clone(w.Key))
	stop, err := s.local.Watch(w)
	if err != nil {
		return nil, err
	}
	return s.own(func() {
		if box != nil {
			box.close()
		}
		stop()
	})
}

// Close withdraws it. No call of its handler starts afterwards, but Close does
// not wait for one that is running, so a handler may call it.
func (h *handle) Close() error {
	h.session.mu.Lock()
	delete(h.session.handles, h)
	h.session.mu.Unlock()
	h.stop()
	return nil
}

// Done is closed once it, or its session, is closed.
func (h *handle) Done() <-chan struct{} { return h.done }

func (h *handle) isClosed() bool {
	select {
	case <-h.done:
		return true
	default:
		return false
	}
}

// Listener is a registered handler of events.
type Listener struct{ *handle }

// Origin returns what handlers see as the sender of this session's messages.
func (s *Session) Origin() *Origin { return s.local.Origin() }
