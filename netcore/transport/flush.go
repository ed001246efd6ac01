package transport

import "time"

const (
	// burstGap tells a burst from a lone message: one that follows the last
	// write this closely goes to the writer, which batches it with those to come.
	burstGap = 10 * time.Microsecond
	// maxDirectWrites is how many links a flush writes to itself. It leaves
	// further ones to their writers, which can run on other cores.
	maxDirectWrites = 8
)

// Flusher remembers the links that were sent to, so that each is written once.
// The zero value is ready. It is for one goroutine at a time.
type Flusher struct {
	queues []*queue
	// hurried is set for the reader of any link but a varve client's.
	hurried bool
}

// Flush starts writing all that was sent with f. On nil it does nothing.
func (f *Flusher) Flush() {
	if f == nil {
		return
	}
	for i, q := range f.queues {
		q.mu.Lock()
		if q.flusher == f {
			q.flusher = nil
		}
		if len(f.queues)-i > maxDirectWrites {
			q.wake()
		} else {
			q.writeDirect()
		}
		q.mu.Unlock()
	}
	clear(f.queues)
	f.queues = f.queues[:0]
}

// wake gives the job of writing to the writer, unless somebody has it.
func (q *queue) wake() {
	if !q.busy {
		q.busy = true
		q.signal <- struct{}{}
	}
}

// startSoon gets a message on its way whose sender may or may not have more.
func (q *queue) startSoon() {
	switch {
	case q.busy:
	case q.conn.manager.now()-q.lastWrite < burstGap:
		q.wake()
	default:
		q.writeDirect()
	}
}

// writeDirect writes one chunk if the link takes it without waiting, and leaves
// the rest to the writer. It lets go of the lock meanwhile.
func (q *queue) writeDirect() {
	if q.busy {
		return
	}
	if q.conn.tryWriter == nil {
		q.wake()
		return
	}
	c := q.take()
	if c == nil {
		return
	}
	q.busy = true
	q.mu.Unlock()
	c.written += q.conn.tryWriter.TryWrite(c.data[c.written:])
	now := q.conn.manager.now()
	q.mu.Lock()
	q.busy, q.lastWrite = false, now
	if c.written < len(c.data) {
		q.first = c
	} else {
		q.sent(c)
	}
	if q.state != queueOpen || q.pending() {
		q.wake()
	}
}

func (q *queue) pending() bool {
	for p := range q.lanes {
		if q.lanes[p].head != nil {
			return true
		}
	}
	return q.first != nil
}

// take removes the chunk that should be written next, if there is one.
func (q *queue) take() *chunk {
	if c := q.first; c != nil {
		q.first = nil
		return c
	}
	for p := range q.lanes {
		if l := &q.lanes[p]; l.head != nil {
			q.announceRoom()
			c := l.take(q.prefix)
			q.credit = max(q.credit-len(c.data), 0)
			return c
		}
	}
	return nil
}

func (q *queue) sent(c *chunk) {
	stats := &q.conn.manager.stats
	stats.sentMessages.Add(uint64(c.messages))
	stats.sentBytes.Add(uint64(len(c.data)))
	c.release()
}

// ownChunk wraps a transport message in a batch.
func (q *queue) ownChunk(message []byte) *chunk {
	c := newChunk(len(message) + batchOverhead)
	c.data = append(q.prefix.reserve(c.data), message...)
	q.prefix.fill(c.data)
	return c
}
