package transport

import (
	"github.com/pierrec/lz4/v4"

	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

// writeStep is the most that one write hands to a link that shows its progress
// in no other way.
const writeStep = 64 << 10

// The byte before each batch of a session with compression.
const (
	batchPlain      = 0
	batchCompressed = 1
)

// writer is the goroutine that may wait for a link.
type writer struct {
	*conn
	step       int
	compressor *lz4.Compressor
	packed     []byte
}

func (c *conn) write() {
	w := writer{conn: c, step: writeStep}
	if reporter, ok := c.link.(link.IdleReporter); ok {
		if _, known := reporter.Idle(); known {
			w.step = largeChunk
		}
	}
	if c.terms.compression {
		w.compressor = new(lz4.Compressor)
	}
	err := w.run()
	lost := c.queue.shut()
	c.manager.stats.closed.Add(uint64(lost))
	switch {
	case err != nil && !c.info.Reliable:
		c.abort(err)
	case err != nil:
		// The reader goes on: what the other side sent before it left is still to be had.
		c.transport.detach(c)
	case !c.info.Reliable:
		c.abort(nil)
	default:
		if half, ok := c.link.(link.HalfCloser); ok {
			_ = half.CloseWrite() // the CLOSE has said it already
		}
	}
}

// run writes until the queue is closed, or drained and the CLOSE written.
func (w *writer) run() error {
	q := &w.queue
	for range q.signal {
		q.mu.Lock()
		for q.state != queueClosed {
			c := q.take()
			if c == nil {
				break
			}
			q.mu.Unlock()
			err := w.writeChunk(c)
			q.mu.Lock()
			if err != nil {
				q.first = c
				q.mu.Unlock()
				return err
			}
			q.sent(c)
		}
		state := q.state
		if state == queueDraining && q.fragmenting() {
			state = queueOpen // its sender wakes us again
		}
		q.busy = state != queueOpen
		q.mu.Unlock()
		switch state {
		case queueDraining:
			return w.writeChunk(q.ownChunk((&wire.Close{}).Append(nil)))
		case queueClosed:
			return nil
		}
	}
	return nil
}

func (w *writer) writeChunk(c *chunk) error {
	defer w.queue.markWrite(false)
	data := c.data[c.written:]
	if w.compressor != nil {
		data = w.compress(data)
	}
	for len(data) > 0 {
		var piece []byte
		if w.info.Streamed {
			n := min(len(data), w.step)
			piece, data = data[:n], data[n:]
		} else {
			piece, data = w.queue.prefix.cut(data)
		}
		w.queue.markWrite(true)
		if _, err := w.link.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// compress rewrites each batch with its header byte, compressed if that is smaller.
func (w *writer) compress(data []byte) []byte {
	p, out := w.queue.prefix, w.packed[:0]
	for len(data) > 0 {
		var batch []byte
		batch, data = p.cut(data)
		start := len(out)
		out = append(append(p.reserve(out), batchPlain), batch...)
		body := out[len(out)-len(batch):]
		if n, err := w.compressor.CompressBlock(batch, body[:len(body)-1:len(body)-1]); err == nil && n > 0 {
			out[start+int(p)] = batchCompressed
			out = out[:len(out)-len(body)+n]
		} else {
			copy(body, batch)
		}
		p.fill(out[start:])
	}
	w.packed = out
	return out
}

func (q *queue) markWrite(begins bool) {
	now := q.conn.manager.now()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.writing, q.lastWrite, q.stalledUntil = begins, now, 0
}

func (q *queue) fragmenting() bool {
	for p := range q.lanes {
		if q.lanes[p].fragmenting {
			return true
		}
	}
	return false
}

// advance moves the queue on to a later state.
func (q *queue) advance(state queueState) {
	now := q.conn.manager.now()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.state < state {
		if q.state = state; !q.writing {
			q.lastWrite = now // a drain's patience starts here
		}
		q.wake()
		q.announceRoom()
	}
}

// shut closes and empties the queue, and returns how many messages it held.
func (q *queue) shut() (lost int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.state = queueClosed
	q.announceRoom()
	for c := q.take(); c != nil; c = q.take() {
		lost += c.messages
		c.release()
	}
	return lost
}
