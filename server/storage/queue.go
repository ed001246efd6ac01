package storage

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/backends"
)

// stallTimeout is how long a sender waits at a full queue without the volume
// making progress, before its sample is dropped.
const stallTimeout = 2 * time.Second

// queue is the batch that senders fill while the one before it is merged.
type queue struct {
	arrived chan struct{} // the batch is no longer empty
	urgent  chan struct{} // the batch has a waiter or is full
	unseen  atomic.Int32  // len(faces), to spare a query the lock

	mu       sync.Mutex
	filling  *batch
	room     chan struct{}     // closed when the batch is taken; nil until someone waits
	progress time.Time         // since when senders have waited for room in vain
	faces    map[uint64]uint64 // face → its last batch, until that is visible
	lastFace struct{ face, batch uint64 }
	closed   bool
}

func (q *queue) init() {
	q.arrived, q.urgent = make(chan struct{}, 1), make(chan struct{}, 1)
	q.filling, q.faces = &batch{number: 1}, map[uint64]uint64{}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// addSample queues a plain publication.
func (q *queue) addSample(e *backends.Event, face uint64, lasting bool) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	b, err := q.withRoom()
	if err != nil {
		return err
	}
	if q.lastFace.face != face || q.lastFace.batch != b.number {
		q.lastFace.face, q.lastFace.batch = face, b.number
		q.faces[face] = b.number
		q.unseen.Store(int32(len(q.faces)))
	}
	b.add(e, lasting)
	if b.full() {
		signal(q.urgent)
	}
	return nil
}

// add queues events that w waits for. A waiter without events takes no room.
func (q *queue) add(events []backends.Event, w waiter) (err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.filling
	if len(events) > 0 || !b.full() || q.closed {
		if b, err = q.withRoom(); err != nil {
			return err
		}
	}
	w.first, w.end = len(b.events), len(b.events)+len(events)
	for i := range events {
		b.add(&events[i], w.lasting)
		if events[i].IsWildcard() {
			w.wildcards = append(w.wildcards, strings.Clone(events[i].Key))
		}
	}
	if b.waiters = append(b.waiters, w); len(b.waiters) == 1 {
		signal(q.urgent)
	}
	return nil
}

// withRoom returns the batch, which the caller is about to add to, once it is
// not full. It releases mu while it waits.
func (q *queue) withRoom() (*batch, error) {
	for q.filling.full() && !q.closed {
		if q.room == nil {
			q.room, q.progress = make(chan struct{}), time.Now()
		}
		left := stallTimeout - time.Since(q.progress)
		if left <= 0 {
			return nil, ErrStalled
		}
		room := q.room
		q.mu.Unlock()
		select {
		case <-room:
		case <-time.After(left):
		}
		q.mu.Lock()
	}
	if q.closed {
		return nil, backends.ErrClosed
	}
	if q.filling.empty() {
		signal(q.arrived)
	}
	return q.filling, nil
}

// take swaps the batch for an empty one, and reports whether it is the last.
func (q *queue) take(spare *batch) (taken *batch, last bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken, q.filling = q.filling, spare
	spare.number = taken.number + 1
	if q.room != nil {
		close(q.room)
		q.room = nil
	}
	select {
	case <-q.urgent:
	default:
	}
	return taken, q.closed
}

// advanced notes work that took no batch.
func (q *queue) advanced() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.progress = time.Now()
}

// visible notes that the batches up to number can be read.
func (q *queue) visible(number uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	maps.DeleteFunc(q.faces, func(_, last uint64) bool { return last <= number })
	q.unseen.Store(int32(len(q.faces)))
}

func (q *queue) holdsFrom(face uint64) bool {
	if q.unseen.Load() == 0 {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	_, held := q.faces[face]
	return held
}

func (q *queue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.filling.events)
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	signal(q.arrived)
	signal(q.urgent)
}
