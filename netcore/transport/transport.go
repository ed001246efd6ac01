// Package transport turns links into Zenoh sessions: it runs the handshake,
// batches and fragments network messages by priority, and watches leases.
//
// Each link has one goroutine that reads and one that writes. The reader
// decodes in place and calls the Receiver, which encodes straight into the
// queues of other links; when its input runs dry it flushes each of those
// once. A flush writes to an idle socket itself, so a lone request and its
// reply cross no goroutine.
package transport

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

// Why a message was not sent.
var (
	ErrClosed   = errors.New("transport is closed")
	ErrDropped  = errors.New("message dropped: the other side is not reading")
	ErrTooLarge = errors.New("message is too large")
	ErrCanceled = errors.New("send was canceled")
)

// ErrExpired ends a link on which nothing arrived for a whole lease, or whose
// certificate ran out.
var ErrExpired = errors.New("expired")

// Handler is told of new transports.
type Handler interface {
	// Open is called after the handshake and before any message is received.
	// It may send. An earlier transport to the same node has had its Closed.
	Open(t *Transport) (Receiver, error)
}

// Receiver takes one transport's messages. Its calls never overlap.
type Receiver interface {
	// Receive borrows m until it returns, and may change it. It may block, to
	// slow the sender. An error closes the link. Pass f to each Send.
	Receive(m wire.Message, f *Flusher) error
	// Closed is the last call. The error is nil after an orderly close.
	Closed(err error)
}

// Burster is a Receiver that can share work among messages. Those that come
// between its two calls, if any, had all arrived before the first.
type Burster interface {
	BeginBurst()
	EndBurst()
}

// Peer is the other side of a transport.
type Peer struct {
	ID     hlc.ID
	Mode   wire.Mode
	Region string
	// Bound is where the peer places this node, if it says.
	Bound wire.Bound
	// Initiator says that this node dialed the first link.
	Initiator bool
	// Multicast says that the peer stands for a whole group, under a made-up
	// id. It takes and gives only Push messages.
	Multicast bool
	// QoS says that priorities have queues of their own.
	QoS bool
	// Varve says that the peer understands varve's extensions.
	Varve bool
	// User is the name that the peer proved with a password, if any.
	User string
}

// LinkInfo describes one of a transport's links.
type LinkInfo = link.Info

// Transport is a session with one other node, over one or more links.
type Transport struct {
	manager *Manager
	peer    Peer
	// terms are the first link's. Further links must agree with them.
	terms terms
	sn    sequences

	// routes holds the link for each class of traffic. It is never nil, but the
	// link may have closed.
	routes  [classes]atomic.Pointer[conn]
	replies replyGuard
	// sending is held for reading by each Send, if there may be several links.
	sending sync.RWMutex

	receiving sync.Mutex // held around calls of receiver
	receiver  Receiver
	// carriers holds the channel with each class's newest frame, if there may be
	// several links. It is guarded by receiving.
	carriers [classes]*channel

	mu      sync.Mutex
	conns   []*conn // those that are open
	uses    [classes]classUse
	readers int  // goroutines that may still call receiver
	closing bool // no link may join
	err     error
	done    chan struct{}
}

// Peer describes the other side. Do not change it.
func (t *Transport) Peer() *Peer { return &t.peer }

// Links describes the open links.
func (t *Transport) Links() []LinkInfo {
	t.mu.Lock()
	defer t.mu.Unlock()
	links := make([]LinkInfo, len(t.conns))
	for i, c := range t.conns {
		links[i] = c.info
	}
	return links
}

// Send encodes m into the queue for its priority, and keeps no reference to it.
// With a Flusher the message may wait there until f.Flush, or until its batch
// is full. Without, it leaves at once.
//
// A Push, Request or Response waits while the queue is full. If the link makes
// no progress for the stall timeout it fails with ErrDropped, as do later ones,
// without waiting, until the link moves again. Other messages never wait and
// are never dropped.
//
// Once a Response has failed, so do the later ones with its id, and their
// ResponseFinal is preceded by an error reply.
func (t *Transport) Send(m wire.Message, f *Flusher) error { return t.SendUntil(m, f, nil) }

// SendUntil is Send, but stops waiting with ErrCanceled when cancel is closed.
func (t *Transport) SendUntil(m wire.Message, f *Flusher, cancel <-chan struct{}) error {
	if t.replies.pin {
		t.sending.RLock()
		defer t.sending.RUnlock()
	}
	qos, err := wire.Inspect(m)
	q := &t.routes[classOf(qos.Priority(), !qos.Has(wire.BestEffort))].Load().queue
	s := sending{qos: qos, flusher: f, cancel: cancel}
	if _, isPush := m.(*wire.Push); !isPush && t.peer.Multicast {
		return nil
	}
	switch m := m.(type) {
	case *wire.Push, *wire.Request:
	case *wire.Response:
		if q = t.replies.admit(m.ID, q); q == nil {
			err = ErrDropped
		} else if err == nil {
			err = q.push(m, &s)
		}
		if err != nil {
			t.replies.lose(m.ID, err)
			t.manager.stats.countDrop(err)
		}
		return err
	case *wire.ResponseFinal:
		s.urgent = true
		q = t.replies.finish(m, q, &s)
	default:
		s.urgent = true
	}
	if err == nil {
		err = q.push(m, &s)
	}
	if err != nil {
		t.manager.stats.countDrop(err)
	}
	return err
}

// Close sends what is queued and then ends the transport. It does not wait, so
// a Receiver may call it.
func (t *Transport) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closing = true
	for _, c := range t.conns {
		c.drain()
	}
}

// Done is closed once the transport has ended and its Receiver has been told.
func (t *Transport) Done() <-chan struct{} { return t.done }
