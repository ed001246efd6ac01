package transport

import (
	"fmt"
	"sync"
	"time"

	"github.com/varve-io/varve/netcore/wire"
)

const (
	// A lane is full at laneBytes, or at laneBatches where batches are small.
	laneBytes   = 512 << 10
	laneBatches = 32
	// maxUrgentBytes bounds a lane against messages that may not wait or be
	// dropped. Past it the link is closed.
	maxUrgentBytes = 64 << 20
	// maxScratch is the largest scratch buffer worth keeping.
	maxScratch = 64 << 10
)

var errBacklog = fmt.Errorf("%w: over %d MiB of declarations went unread", ErrClosed, maxUrgentBytes>>20)

// queue holds what one link has yet to write.
type queue struct {
	conn *conn
	sn   *sequences
	// batchRoom is what a batch can hold, and laneLimit when a lane is full.
	batchRoom, laneLimit int
	maxMessage           int
	prefix               prefix
	qos, framed, markers bool

	mu      sync.Mutex
	state   queueState
	lanes   [wire.Priorities]lane
	scratch []byte
	// flusher was the last to note this queue, and need not note it again.
	flusher *Flusher
	// room is closed when a waiting sender should look again. It is nil while
	// nobody waits.
	room chan struct{}

	// busy says that one goroutine has the job of writing, and will look at the
	// lanes again before it gives that up. A value on signal gives it to the writer.
	busy   bool
	signal chan struct{}
	// first goes before all lanes: the rest of a partial write, or a message of
	// the transport's own.
	first *chunk
	// lastWrite is when a write last began or ended, and writing which of the two.
	lastWrite time.Duration
	writing   bool
	// stalledUntil spares each message for a stalled link a system call.
	stalledUntil time.Duration
	// lastNote is when the other side last told of its progress, and credit how
	// far that lets patient senders go past laneLimit.
	lastNote time.Duration
	credit   int
}

type queueState uint8

const (
	queueOpen queueState = iota
	queueDraining
	queueClosed
)

// sending is how one message is to be sent.
type sending struct {
	qos wire.QoS
	// urgent messages go past the lane's limit instead of waiting.
	urgent  bool
	flusher *Flusher
	cancel  <-chan struct{}
}

func (q *queue) isOpen() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.state == queueOpen
}

func (q *queue) push(m wire.Message, s *sending) error {
	priority := wire.Data
	if q.qos {
		priority = s.qos.Priority()
	}
	q.mu.Lock()
	err := q.add(m, classOf(priority, !s.qos.Has(wire.BestEffort)), s)
	switch f := s.flusher; {
	case err != nil:
	case f == nil || s.qos.Has(wire.Express):
		q.startSoon()
	case q.flusher != f:
		q.flusher = f
		f.queues = append(f.queues, q)
	}
	q.mu.Unlock()
	if err == errBacklog {
		q.conn.abort(err)
	}
	return err
}

func (q *queue) add(m wire.Message, c class, s *sending) error {
	l := &q.lanes[c.priority()]
	if q.state != queueOpen || l.fragmenting || l.size() >= q.laneLimit {
		if err := q.admit(l, s); err != nil {
			return err
		}
	}
	encoded, gap, payload := wire.AppendAround(q.scratch[:0], m)
	if cap(encoded) != cap(q.scratch) && cap(encoded) <= maxScratch {
		q.scratch = make([]byte, 0, cap(encoded))
	}
	p := parts{encoded[:gap], payload, encoded[gap:]}
	size := p.size()
	switch {
	case size > q.maxMessage:
		return fmt.Errorf("%w: %d bytes, over the limit of %d", ErrTooLarge, size, q.maxMessage)
	case l.fragmenting:
		l.held = append(l.held, heldMessage{c, p.move(nil, size)})
		l.heldBytes += size
		return nil
	}
	return q.place(l, c, &p, size, s)
}

func (q *queue) place(l *lane, c class, p *parts, size int, s *sending) error {
	need := size + wire.MaxFrameHeader
	if need > q.batchRoom {
		return q.fragment(l, c, p, s)
	}
	fresh := !l.open || len(l.tail.data)-l.batchStart-int(q.prefix)+need > q.batchRoom || !l.extend(need)
	if fresh {
		if l.open {
			q.wake()
		}
		l.openBatch(q.prefix, size)
	}
	b := l.tail.data
	if q.framed && (fresh || l.frame != c) {
		frame := q.nextFrame(c)
		b, l.frame = frame.Append(b), c
	}
	l.tail.data = append(append(append(b, p.before...), p.payload...), p.after...)
	l.tail.messages++
	return nil
}

func (q *queue) nextFrame(c class) wire.Frame {
	return wire.Frame{Reliable: c.reliable(), Priority: c.priority(), SN: q.sn.take(c)}
}

// fragment feeds a message through the lane piece by piece, so that however
// large it is, it is copied once and the queue stays bounded.
func (q *queue) fragment(l *lane, c class, p *parts, s *sending) (err error) {
	l.fragmenting = true
	q.scratch, l.spare = l.spare, q.scratch // p may point into it, and others encode while we wait
	for first := true; ; first = false {
		n := min(p.size(), q.batchRoom-wire.MaxFrameHeader)
		header := wire.Fragment{Frame: q.nextFrame(c), More: n < p.size(), First: first && q.markers}
		l.openBatch(q.prefix, n)
		l.tail.data = p.move(header.Append(l.tail.data), n)
		l.closeBatch(q.prefix)
		if !header.More {
			l.tail.messages++
			break
		}
		if !s.urgent && l.size() >= q.laneLimit {
			if err = q.wait(l, s, true); err != nil {
				q.abandon(l, c)
				break
			}
		}
	}
	l.fragmenting = false
	held := l.held
	l.held, l.heldBytes = nil, 0
	for _, m := range held {
		_ = q.place(l, m.class, &parts{payload: m.encoded}, len(m.encoded), &sending{urgent: true})
	}
	if err != nil {
		q.wake()
	}
	q.announceRoom()
	return err
}

// abandon tells the other side to discard the fragments that it has. One that
// knows no markers does so when it meets the gap in the numbers.
func (q *queue) abandon(l *lane, c class) {
	header := wire.Fragment{Frame: q.nextFrame(c), More: true, Drop: true}
	if q.markers && q.state != queueClosed {
		l.openBatch(q.prefix, 0)
		l.tail.data = header.Append(l.tail.data)
		l.closeBatch(q.prefix)
	}
}
