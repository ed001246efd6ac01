package transport

import (
	"fmt"
	"math"
	"sync"
	"time"
)

const (
	// allowedMessages is how many messages of the largest size a node reassembles at once.
	allowedMessages = 4
	// freeAssembly is the size up to which a message needs no allowance.
	freeAssembly = 128 << 10
	// delivering stands for the time of the last piece once there are no more.
	delivering = math.MaxInt64
)

var errHoarding = fmt.Errorf("%w: it left a large message unfinished while others waited for the memory", ErrExpired)

// allowance is the memory that all links share for messages in reassembly. A
// message reserves all that it claims at once, so those that have begun can end.
type allowance struct {
	mu      sync.Mutex
	used    uint64
	holders map[*assembly]*conn
	freed   chan struct{} // closed at a release; nil while nobody waits
}

// reserve raises the share of a to size. If there is no room, it returns a
// channel that is closed once there may be.
func (w *allowance) reserve(a *assembly, size uint64, c *conn, limit int) (wait <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.used+size-a.reserved > allowedMessages*uint64(limit) {
		if w.freed == nil {
			w.freed = make(chan struct{})
		}
		return w.freed
	}
	if w.holders == nil {
		w.holders = map[*assembly]*conn{}
	}
	w.used, w.holders[a], a.reserved = w.used+size-a.reserved, c, size
	return nil
}

func (w *allowance) release(a *assembly) {
	if a.reserved == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.used, a.reserved = w.used-a.reserved, 0
	delete(w.holders, a)
	if w.freed != nil {
		close(w.freed)
		w.freed = nil
	}
}

// evict closes the link of the largest message that has not grown since then.
func (w *allowance) evict(since time.Duration) {
	w.mu.Lock()
	var largest *assembly
	for a := range w.holders {
		if a.grown.Load() <= int64(since) && (largest == nil || a.reserved > largest.reserved) {
			largest = a
		}
	}
	victim := w.holders[largest]
	w.mu.Unlock()
	if victim != nil {
		victim.abort(errHoarding)
	}
}

// makeRoom waits until a may hold size bytes, which slows the sender. A member
// of a multicast group cannot be slowed, and gets ErrDropped instead.
func (r *reader) makeRoom(a *assembly, size uint64) error {
	m := r.transport.manager
	a.grown.Store(int64(m.now()))
	if size <= max(a.reserved, freeAssembly) {
		return nil
	}
	var stalls <-chan time.Time
	for {
		freed := r.allowance.reserve(a, size, r.conn, m.config.MaxMessageSize)
		switch {
		case freed == nil:
			a.grown.Store(int64(m.now()))
			return nil
		case r.conn == nil:
			return ErrDropped
		case stalls == nil:
			r.flusher.Flush()
			stalls = time.Tick(m.config.StallTimeout / 4)
		}
		select {
		case <-freed:
		case <-stalls:
			r.allowance.evict(m.now() - m.config.StallTimeout)
		case <-r.conn.aborted:
			return ErrClosed
		}
	}
}
