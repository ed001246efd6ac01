package transport

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A node reassembles allowedMessages times the largest message, and one link
	// is sure of linkMessages times if it holds the most.
	allowedMessages = 4
	linkMessages    = 2
	// freeAssembly is the size up to which a message needs no allowance.
	freeAssembly = 128 << 10
	// A link keeps pace if it brings a paceDivisor'th of its share in each grace.
	paceDivisor = 32
)

var errHoarding = fmt.Errorf("%w: it was slow with a large message while others waited for the memory", ErrExpired)

// allowance is the memory that all links share for messages in reassembly. The
// others always leave room for the link that holds the most, so that one never
// waits and there is no deadlock.
type allowance struct {
	mu     sync.Mutex
	used   uint64
	shares map[*share]*conn
	freed  chan struct{} // closed at a release; nil while nobody waits
}

// share is one link's part of the allowance.
type share struct {
	held uint64 // changed by its reader, under the allowance's lock
	// credit is how long the sender may yet keep the reader waiting. During a
	// read, due is when that runs out; otherwise it is zero.
	credit time.Duration
	due    atomic.Int64
}

// reserve raises the memory of a to what has earned it, or to what is claimed
// while the node has plenty. If there is no room, it returns a channel that is
// closed once there may be.
func (r *reader) reserve(a *assembly, earned, claimed uint64) (wait <-chan struct{}, err error) {
	w, s, limit := r.allowance, &r.share, uint64(r.transport.manager.config.MaxMessageSize)
	w.mu.Lock()
	defer w.mu.Unlock()
	more := earned - a.reserved
	if w.used-a.reserved+claimed <= limit {
		more = claimed - a.reserved
	}
	used, largest := w.used+more, s.held+more
	if used > linkMessages*limit {
		for other := range w.shares {
			largest = max(largest, other.held)
		}
	}
	if used-min(largest, linkMessages*limit) > (allowedMessages-linkMessages)*limit {
		if s.held+more > linkMessages*limit {
			return nil, overLimit(int(limit))
		}
		if w.freed == nil {
			w.freed = make(chan struct{})
		}
		return w.freed, nil
	}
	if w.shares == nil {
		w.shares = map[*share]*conn{}
	}
	if s.held == 0 {
		w.shares[s], s.credit = r.conn, r.grace()
	}
	w.used, s.held, a.reserved = used, s.held+more, a.reserved+more
	return nil, nil
}

func (w *allowance) release(s *share, a *assembly) {
	if a.reserved == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.used, s.held, a.reserved = w.used-a.reserved, s.held-a.reserved, 0
	if s.held == 0 {
		delete(w.shares, s)
	}
	if w.freed != nil {
		close(w.freed)
		w.freed = nil
	}
}

// evict closes the link that holds the most among those that are overdue.
func (w *allowance) evict(now time.Duration) {
	w.mu.Lock()
	var largest *share
	for s := range w.shares {
		if due := s.due.Load(); due != 0 && due <= int64(now) && (largest == nil || s.held > largest.held) {
			largest = s
		}
	}
	victim := w.shares[largest]
	w.mu.Unlock()
	if victim != nil {
		victim.abort(errHoarding)
	}
}

// grace is short enough for a slow link to go before those who wait are dropped.
func (r *reader) grace() time.Duration { return r.transport.manager.config.StallTimeout / 2 }

// fill reads from the link. Only this time counts against a sender, and not a
// wait for room or for the Receiver.
func (r *reader) fill() (int, error) {
	s, m := &r.share, r.transport.manager
	if s.held == 0 {
		return r.conn.input.fill()
	}
	due := m.now() + s.credit
	s.due.Store(max(int64(due), 1))
	n, err := r.conn.input.fill()
	s.due.Store(0)
	s.credit = max(due-m.now(), 0)
	return n, err
}

// earn credits a piece of a, by a's part of the share: small messages do not
// excuse a large one that stands still.
func (r *reader) earn(a *assembly, piece int) {
	if s := &r.share; a.reserved > 0 {
		held := float64(s.held)
		graces := paceDivisor * float64(piece) / held * float64(a.reserved) / held
		s.credit = min(s.credit+time.Duration(graces*float64(r.grace())), r.grace())
	}
}

// makeRoom returns the capacity for a to take need bytes. It may wait, which
// slows the sender. A member of a multicast group gets ErrDropped instead.
func (r *reader) makeRoom(a *assembly, need uint64) (uint64, error) {
	if need <= a.reserved {
		return a.reserved, nil
	}
	m := r.transport.manager
	earned, claimed := a.sizes(need, uint64(m.config.MaxMessageSize))
	if claimed <= freeAssembly {
		return claimed, nil
	}
	freed, err := r.reserve(a, earned, claimed)
	if freed == nil {
		return a.reserved, err
	} else if r.conn == nil {
		return 0, ErrDropped
	}
	r.endBurst() // the session's other links may be the ones to free the room
	defer r.beginBurst()
	checks := time.Tick(r.grace() / 4)
	for freed != nil {
		select {
		case <-freed:
			freed, err = r.reserve(a, earned, claimed)
		case <-checks:
			r.allowance.evict(m.now())
		case <-r.conn.aborted:
			return 0, ErrClosed
		}
	}
	return a.reserved, err
}
