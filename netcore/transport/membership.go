package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/wire"
)

// refusal is a failed handshake, with the reason to give the other side.
type refusal struct {
	reason wire.CloseReason
	error
}

func (r refusal) Unwrap() error { return r.error }

func refuse(reason wire.CloseReason, format string, args ...any) error {
	return refusal{reason, fmt.Errorf(format, args...)}
}

// ErrSelf reports an endpoint that leads back to this node.
var ErrSelf = errors.New("the other side has this node's own id")

// enroll adds a link whose handshake has succeeded to its peer's transport,
// which it creates if need be. The caller must go on to run the link.
func (m *Manager) enroll(ctx context.Context, h *handshake) (c *conn, first bool, err error) {
	for {
		m.mu.Lock()
		t := m.transports[h.peer.ID]
		if t == nil {
			c, err = m.create(h)
			m.mu.Unlock()
			return c, true, err
		}
		m.mu.Unlock()
		if c, err = t.attach(h); !errors.Is(err, ErrClosed) {
			return c, false, err
		}
		select {
		case <-t.done:
		case <-ctx.Done():
			return nil, false, refuse(wire.CloseMaxLinks, "its last session is still closing")
		}
	}
}

func (m *Manager) create(h *handshake) (*conn, error) {
	switch {
	case m.ctx.Err() != nil:
		return nil, refusal{wire.CloseGeneric, ErrClosed}
	case len(m.transports) >= m.config.MaxSessions:
		return nil, refuse(wire.CloseMaxSessions, "the limit of %d sessions is reached", m.config.MaxSessions)
	case !h.peer.Initiator && m.opening[h.peer.ID] > 0 && m.config.MaxLinks == 1 &&
		(!h.peer.Varve || m.identity.ID.Compare(h.peer.ID) > 0):
		// Two nodes that dial each other at once must not each keep a different link.
		return nil, refuse(wire.CloseMaxLinks, "this node is already opening a link to it")
	}
	t := m.newTransport(h.peer, h.terms)
	m.transports[h.peer.ID] = t
	return t.attach(h)
}

// newTransport returns a transport whose receiving lock is held, until open.
func (m *Manager) newTransport(peer Peer, agreed terms) *Transport {
	t := &Transport{manager: m, peer: peer, terms: agreed, done: make(chan struct{})}
	t.replies.pin = agreed.multilinkKey != ""
	t.sn.start(m.initialSN(peer.ID, agreed.resolution), agreed.resolution.SNMask())
	for i := range t.uses {
		t.uses[i].nextSN = t.sn.peek(class(i))
	}
	t.receiving.Lock()
	return t
}

// open gets the transport's Receiver. If that fails, the transport closes.
func (t *Transport) open() error {
	defer t.receiving.Unlock()
	receiver, err := t.manager.handler.Open(t)
	if err != nil {
		t.receiver = deaf{}
		t.Close()
		return err
	}
	t.receiver = receiver
	return nil
}

// deaf is the Receiver of a transport that the Handler turned down.
type deaf struct{}

func (deaf) Receive(wire.Message, *Flusher) error { return nil }
func (deaf) Closed(error)                         {}

// attach adds a link. It returns ErrClosed if the transport is ending.
func (t *Transport) attach(h *handshake) (*conn, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closing {
		return nil, ErrClosed
	}
	if len(t.conns) > 0 {
		if !t.hasRoom() || h.terms.multilinkKey != t.terms.multilinkKey {
			// The peer may have restarted, in which case writing to it ends the old links.
			for _, c := range t.conns {
				c.queue.keepAlive(0)
			}
			return nil, refuse(wire.CloseMaxLinks, "node %s is already connected", t.peer.ID)
		}
		// Access rules are matched once for a session, so all of its links must prove the same.
		sameProof := h.peer.User == t.peer.User && h.link.Info().CommonName == t.conns[0].info.CommonName
		if !sameProof || h.peer.Mode != t.peer.Mode || !h.terms.matches(&t.terms) {
			return nil, refuse(wire.CloseInvalid, "the link's settings or credentials differ from its session's")
		}
	}
	c := newConn(t, h.link, h.input, h.terms)
	t.conns = append(t.conns, c)
	t.readers++
	t.steer()
	return c, nil
}

func (t *Transport) hasRoom() bool {
	return t.terms.multilinkKey != "" && len(t.conns) < t.manager.config.MaxLinks
}

// detach takes a link that can no longer be written out of use.
func (t *Transport) detach(c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.Index(t.conns, c); i >= 0 {
		t.conns = slices.Delete(t.conns, i, i+1)
		t.closing = t.closing || len(t.conns) == 0
		t.steer()
	}
}

// run serves one of the transport's links. The last to end ends the transport.
func (t *Transport) run(c *conn) {
	err := c.serve()
	t.detach(c)
	t.mu.Lock()
	t.readers--
	last := t.readers == 0
	t.mu.Unlock()
	if err != nil {
		t.manager.logLinkEnd(c, err)
	}
	if last {
		t.finish(err)
	}
}

func (t *Transport) finish(err error) {
	t.err = err
	t.receiver.Closed(err)
	m := t.manager
	m.mu.Lock()
	if m.transports[t.peer.ID] == t {
		delete(m.transports, t.peer.ID)
	}
	m.mu.Unlock()
	close(t.done)
}

// beginOpening notes that this node is about to send an OPEN to a peer, unless
// the transport that it already has with that peer can take no more links.
func (m *Manager) beginOpening(id hlc.ID) (existing *Transport) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if t := m.transports[id]; t != nil {
		t.mu.Lock()
		full := !t.closing && !t.hasRoom()
		t.mu.Unlock()
		if full {
			return t
		}
	}
	m.opening[id]++
	return nil
}

func (m *Manager) endOpening(id hlc.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.opening[id]--; m.opening[id] == 0 {
		delete(m.opening, id)
	}
}
