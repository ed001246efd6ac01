package routing

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// role is what a face is to this node.
type role uint8

const (
	session      role = iota // inside this process
	client                   // an attached client
	attachedPeer             // a peer, to a router
	fellowPeer               // a peer, to a peer
	fellowRouter             // a router, to a router
	gateway                  // what a client or a peer is attached to
)

// ErrTooManyDeclarations reports that Limits.TableBytes is used up.
var ErrTooManyDeclarations = errors.New("too many declarations")

// face is one end that messages come from and go to.
type face struct {
	router *Router
	role   role
	origin *Origin
	link   *transport.Transport // nil for a session

	// These have their own synchronisation.
	aliases  aliasTable // the neighbour's
	given    aliasTable // ours
	asked    queryTable
	branches branchTable

	// Only the link's reader touches these.
	deletes  deleteFloors
	replyKey []byte
	scratch  *scratch // during a burst

	// Router.mu guards the rest.
	audience  audience
	locality  Locality // of what a watch is told
	declared  map[entityID]*holder
	exports   map[*resource]struct{}
	interests map[uint32]*interest
	lastID    uint32
	budget    budget
	greeted   bool // a gateway's gossip, or a fellow peer's declarations, have come
	closed    bool
	forwarding
	topology
}

type entityID struct {
	kind Kind
	id   uint32
}

func (r *Router) newFace(role role, origin Origin) *face {
	origin.Face = r.lastFace.Add(1)
	return &face{
		router: r, role: role, origin: &origin,
		declared:  map[entityID]*holder{},
		exports:   map[*resource]struct{}{},
		interests: map[uint32]*interest{},
	}
}

func (r *Router) newLocalFace() *face {
	return r.newFace(session, Origin{ID: r.cfg.ID, Mode: r.cfg.Mode, Local: true, Varve: true})
}

func roleOf(own wire.Mode, peer *transport.Peer) role {
	switch {
	case own == wire.Client, own == wire.Peer && (peer.Mode == wire.Router || peer.Bound == wire.BoundSouth):
		return gateway
	case peer.Mode == wire.Client:
		return client
	case own == wire.Peer:
		return fellowPeer
	case peer.Mode == wire.Peer:
		return attachedPeer
	}
	return fellowRouter
}

// Open makes a neighbour of t. It implements transport.Handler.
func (r *Router) Open(t *transport.Transport) (transport.Receiver, error) {
	peer := t.Peer()
	role := roleOf(r.cfg.Mode, peer)
	if peer.Bound != wire.BoundUnset && (peer.Bound == wire.BoundSouth) != (role == gateway) {
		return nil, fmt.Errorf("the gateway.south setting of %v puts this %v in a region that it cannot be part of", peer.ID, r.cfg.Mode)
	}
	f := r.newFace(role, Origin{ID: peer.ID, Mode: peer.Mode, Varve: peer.Varve, User: peer.User})
	who := filter.Identity{ID: peer.ID, User: peer.User, Links: t.Links()}
	f.origin.rights, f.origin.shaper = r.cfg.Filters.RightsOf(who), r.cfg.Filters.ShaperOf(who)
	f.link, f.audience = t, neighbourAudience{f}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.faces[f] = struct{}{}
	r.joinTopology(f)
	if f.role == gateway || f.role == fellowPeer {
		r.outward = append(r.outward, f)
		r.greet(f)
		r.invalidateRoutes()
	}
	r.notify(f, Connected)
	return f, nil
}

// Receive implements transport.Receiver.
func (f *face) Receive(m wire.Message, flusher *transport.Flusher) error {
	r := f.router
	if f.scratch == nil { // a multicast member's messages come singly
		f.BeginBurst()
		defer f.EndBurst()
	}
	switch m := m.(type) {
	case *wire.Push:
		_ = r.push(f.scratch, f, m, Anywhere, flusher) // counted there; one lost sample does not close the link
	case *wire.Request:
		r.request(f.scratch, f, m, nil, Reach{}, flusher)
	case *wire.Response:
		r.response(f, m, flusher)
	case *wire.ResponseFinal:
		if q := f.branches.take(m.ID); q != nil {
			q.release(flusher)
		}
	case *wire.Declare:
		return r.declare(f, m)
	case *wire.Interest:
		return r.interest(f, m)
	case *wire.OAM:
		switch m.ID {
		case wire.OAMLinkState:
			return r.linkStates(f, m.Body)
		case oamInventory:
			return r.takeInventory(f, m.Body)
		case oamCancel:
			f.cancelled(m.Body)
		}
	}
	return nil
}

// Lost implements transport.LossListener. Any open query may be missing a reply.
func (f *face) Lost() {
	for _, q := range f.branches.holdAll() {
		if !q.thinned.Swap(true) {
			f.router.counters.lostBranches.Add(1)
			q.fail(fmt.Sprintf("the unreliable link to %v lost messages, which may have been replies", f.origin.ID), f.origin.ID)
		}
		q.release(nil)
	}
}

// Closed implements transport.Receiver.
func (f *face) Closed(err error) { f.router.closeFace(f, err) }

// closeFace withdraws all that f declared, and ends the queries it was part of.
func (r *Router) closeFace(f *face, cause error) {
	r.mu.Lock()
	if f.closed {
		r.mu.Unlock()
		return
	}
	f.closed = true
	delete(r.faces, f)
	r.outward = slices.DeleteFunc(r.outward, func(other *face) bool { return other == f })
	for _, i := range f.interests {
		r.dropInterest(i)
	}
	for res := range f.exports {
		delete(res.exports, f)
	}
	for _, s := range slices.Backward(announceOrder) {
		for _, h := range f.declared {
			if h.resource.stage == s {
				r.removeHolder(h)
			}
		}
	}
	f.exports, f.declared = nil, nil
	r.abandonForwards(f)
	if f.link != nil {
		r.leaveTopology(f)
		r.invalidateRoutes()
		r.notify(f, Disconnected)
	}
	r.mu.Unlock()

	for _, q := range f.asked.close() {
		if f.role == session {
			go q.interrupt(ErrClosed) // the asker's own handler may be what is closing
		} else {
			q.abort(ErrAskerGone)
		}
	}
	before := "it finished answering"
	if errors.Is(cause, transport.ErrTooLarge) { // asking again will not help
		before += ": " + cause.Error()
	}
	for _, q := range f.branches.close() {
		go q.lose(f, before) // may block on the asker
	}
}

// control sends a message that the transport never blocks on. It can fail only
// on a transport that is closing, which Closed then reports.
func (f *face) control(m wire.Message) { _ = f.link.Send(m, nil) }

func (f *face) nextID() uint32 {
	f.lastID++
	return f.lastID
}

// budget is the estimated memory that one declarer takes up in the tables.
type budget int

// cost estimates an entry's memory, which is mostly a tree node for each chunk.
func cost(key string) budget {
	const perEntry, perChunk = 256, 256
	return budget(perEntry + len(key) + perChunk*strings.Count(key, "/"))
}

func (r *Router) charge(b *budget, id hlc.ID, key string) error {
	if limit := r.cfg.Limits.TableBytes; *b+cost(key) > budget(limit) {
		r.counters.refused.Add(1)
		return fmt.Errorf("%w: those of %v would take more than %d bytes", ErrTooManyDeclarations, id, limit)
	}
	*b += cost(key)
	return nil
}
