package routing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// Reasons why a query takes no more replies.
var (
	// ErrTimeout has the text that every Zenoh node sends for a timeout.
	ErrTimeout   = errors.New("Timeout")
	ErrAskerGone = errors.New("the asker is no longer listening")
	ErrFinished  = errors.New("the query is finished")
)

// oamCancel tells a varve neighbour that a request, whose id is the body, has
// been abandoned. Zenoh has no such message, so stock nodes never get one.
const oamCancel = 0x7663

// Query is one request on its way through this node. It is finished when its
// dispatch, its branches and its Kept forms have all released it.
type Query struct {
	// Request has the whole key in Key.Suffix. It is borrowed, and valid only in
	// a handler.
	Request wire.Request
	flusher *transport.Flusher // the reader's, while Request is valid
	replied bool               // by a handler, while Request is valid

	router  *Router
	from    *face
	asker   Asker // nil unless from is a session
	id      uint32
	qos     wire.QoS
	timeout time.Duration
	idle    bool // each reply restarts the timeout
	toCache bool // it is for the cache of an advanced publisher
	isWrite bool // it stands for a put or delete; see TakeWrites

	refs       atomic.Int32
	ended      atomic.Bool
	thinned    atomic.Bool   // the asker has been told of missing replies
	priorities atomic.Uint32 // a bit for each that a filter has given to a reply
	deadline   atomic.Int64  // by Router.now
	sending    atomic.Int32  // replies that are waiting for the asker

	mu         sync.Mutex // guards the rest; taken before a branchTable's
	cause      error
	failed     bool // the asker has been sent an error of ours
	branches   []branchID
	awaited    []choice // members that we chose, and that have not finished
	receipts   []uint64 // groups that we answer for, by another node's choice
	key        []byte   // working memory for those receipts
	extensions wire.Extensions
	kept       []context.CancelCauseFunc
}

type branchID struct {
	face *face
	id   uint32
}

func (r *Router) newQuery(from *face, m *wire.Request, asker Asker, flusher *transport.Flusher, now time.Duration) *Query {
	q := r.queries.Get().(*Query)
	q.Request, q.flusher, q.replied, q.isWrite = *m, flusher, false, false
	q.from, q.asker, q.id = from, asker, m.ID
	q.qos = replyQoS(m.QoS)
	if q.timeout, q.idle = m.Timeout, false; q.timeout == 0 {
		q.timeout = r.cfg.QueryTimeout
	}
	if len(m.Query.Unknown) > 0 {
		if millis, ok := m.Query.Unknown.Uint(extIdle); ok && millis <= uint64(q.timeout.Milliseconds()) {
			q.timeout, q.idle = time.Duration(millis)*time.Millisecond, true
		}
	}
	q.deadline.Store(int64(now + q.timeout))
	q.refs.Store(1)
	q.ended.Store(false)
	return q
}

// From returns where the query entered this node.
func (q *Query) From() *Origin { return q.from.origin }

// Timeout returns how long the asker waits.
func (q *Query) Timeout() time.Duration { return q.timeout }

// lose ends the branch to f with an error, and releases it.
func (q *Query) lose(f *face, before string) {
	q.router.counters.lostBranches.Add(1)
	q.fail(fmt.Sprintf("the link to %v was lost before %s", f.origin.ID, before), f.origin.ID)
	q.release(nil)
}

// abort ends a query whose asker wants no more, and releases it.
func (q *Query) abort(cause error) {
	q.end(cause, false, nil)
	q.release(nil)
}

// interrupt ends a query with an error reply, and releases it.
func (q *Query) interrupt(cause error) {
	q.end(cause, true, nil)
	q.release(nil)
}

// retain adds a reference, unless the last one has gone.
func (q *Query) retain() bool {
	for {
		refs := q.refs.Load()
		if refs == 0 || q.refs.CompareAndSwap(refs, refs+1) {
			return refs != 0
		}
	}
}

func (q *Query) release(flusher *transport.Flusher) {
	if q.refs.Add(-1) > 0 {
		return
	}
	q.settleReceipts(flusher)
	q.end(ErrFinished, false, flusher)
	if q.kept != nil {
		return // a Kept may still look at it
	}
	clear(q.branches)
	q.from, q.asker, q.failed = nil, nil, false
	if q.thinned.Load() || q.priorities.Load() != 0 {
		q.thinned.Store(false)
		q.priorities.Store(0)
	}
	q.branches, q.awaited, q.receipts = q.branches[:0], q.awaited[:0], q.receipts[:0]
	q.router.queries.Put(q)
}

// end sends the final, after cause as an error reply if report is set, and
// stops whoever is still working on the query. Only its first call counts.
func (q *Query) end(cause error, report bool, flusher *transport.Flusher) {
	q.mu.Lock()
	if q.ended.Load() {
		q.mu.Unlock()
		return
	}
	q.cause = cause
	q.ended.Store(true)
	branches, kept := q.branches, q.kept
	q.mu.Unlock()

	q.from.asked.remove(q)
	culprit := q.router.cfg.ID
	if q.refs.Load() > 0 {
		for _, b := range slices.Backward(branches) {
			if b.abandon() {
				culprit = b.face.origin.ID
				q.refs.Add(-1) // never the last: our caller has one
			}
		}
	}
	for _, cancel := range kept {
		cancel(cause)
	}
	if report {
		m := errorReply(cause.Error(), culprit)
		m.QoS = q.lastQoS()
		_ = q.deliver(&m, nil, flusher) // the final follows either way
	}
	if q.asker != nil {
		q.asker.Finish()
	} else {
		_ = q.from.link.Send(&wire.ResponseFinal{ID: q.id, QoS: q.lastQoS()}, flusher) // fails only if the asker has gone
	}
}

// abandon closes a branch from our side, and reports whether it was open.
func (b branchID) abandon() bool {
	if b.face.branches.take(b.id) == nil {
		return false
	}
	if b.face.origin.Varve {
		b.face.control(&wire.OAM{ID: oamCancel, QoS: wire.ControlQoS, Body: wire.AppendVarint(nil, uint64(b.id))})
	}
	return true
}

func (f *face) cancelled(body []byte) {
	if id, _, err := wire.Varint(body); err == nil {
		f.cancel(uint32(id))
	}
}

func (f *face) cancel(id uint32) {
	if q := f.asked.hold(id); q != nil {
		q.abort(ErrAskerGone)
	}
}
