package transport

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

const (
	// minTick bounds the work that a peer can cause with a tiny lease.
	minTick = 5 * time.Millisecond
	// stallLogGap is the least time between two warnings about one link.
	stallLogGap = time.Minute
)

// conn is one link of a transport.
type conn struct {
	manager   *Manager
	transport *Transport
	link      link.Link
	info      link.Info
	terms     terms
	input     *input
	// tryWriter is nil unless chunks can go to the link as they are.
	tryWriter  link.TryWriter
	queue      queue
	stallLimit time.Duration

	draining  atomic.Bool
	aborted   chan struct{}
	abortOnce sync.Once
	cause     error         // set before aborted is closed
	nextLog   time.Duration // guarded by the queue's lock
}

func newConn(t *Transport, l link.Link, in *input, agreed terms) *conn {
	m := t.manager
	c := &conn{manager: m, transport: t, link: l, info: l.Info(), terms: agreed, input: in, aborted: make(chan struct{})}
	c.stallLimit = m.stallLimit(t.peer.Mode)
	c.queue = queue{
		conn: c, sn: &t.sn, signal: make(chan struct{}, 1), lastWrite: m.now(),
		batchRoom: agreed.batchSize, laneLimit: min(laneBytes, laneBatches*agreed.batchSize),
		maxMessage: m.config.MaxMessageSize, prefix: shortPrefix,
		qos: agreed.qos, framed: !agreed.lowLatency, markers: agreed.markers,
	}
	q := &c.queue
	q.wake() // only the writer may write first: the handshake may not be over yet
	if agreed.lowLatency {
		q.prefix = longPrefix
	}
	if c.info.Streamed {
		q.batchRoom -= int(q.prefix) // the agreed size counts it
	}
	if agreed.compression {
		q.batchRoom--
	} else if c.info.Streamed {
		c.tryWriter, _ = l.(link.TryWriter)
	}
	if agreed.lowLatency {
		q.maxMessage = min(q.maxMessage, q.batchRoom-wire.MaxFrameHeader)
	}
	if in != nil {
		in.prefix, in.limit = q.prefix, uint32(agreed.batchSize)
	}
	return c
}

// serve runs the link to its end, and returns why it ended.
func (c *conn) serve() error {
	var helpers sync.WaitGroup
	helpers.Go(c.write)
	helpers.Go(c.watch)
	err := c.read()
	var farewell closeReceived
	if errors.As(err, &farewell) {
		if farewell.Session {
			c.transport.Close()
		}
		if farewell.Reason == wire.CloseGeneric {
			err = nil
		}
	} else if c.draining.Load() && !errors.Is(err, wire.ErrMalformed) {
		err = nil
	}
	c.abort(err)
	helpers.Wait()
	return c.cause
}

// drain makes the writer send what is queued and then a CLOSE. The reader goes
// on until the other side hangs up: closing a socket with unread input would
// reset it, and lose what the other side has yet to read.
func (c *conn) drain() {
	c.draining.Store(true)
	c.queue.advance(queueDraining)
	c.manager.workers.Go(c.watchDrain)
}

// abort ends the link at once. The first cause is kept.
func (c *conn) abort(cause error) {
	c.abortOnce.Do(func() {
		c.cause = cause
		close(c.aborted)
		c.queue.advance(queueClosed)
		c.manager.workers.Go(func() {
			c.transport.detach(c) // first, so that the peer can come straight back
			_ = c.link.Close()
		})
	})
}

// watch sends keep-alives and ends the link when the other side's lease runs
// out. It counts ticks and not time, so a pause of this process expires nobody.
func (c *conn) watch() {
	interval := c.manager.config.Lease / time.Duration(c.manager.config.KeepAlives)
	period := max(min(interval/2, c.terms.lease/8), minTick)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	var reads uint64
	var silence time.Duration
	for {
		select {
		case <-c.aborted:
			return
		case <-ticker.C:
		}
		c.queue.keepAlive(interval - period)
		if !c.info.Reliable && c.terms.qos && c.transport.peer.Varve && !c.transport.replies.pin {
			c.queue.repeatControl()
		}
		c.transport.resteer()
		if now := c.input.reads.Load(); now != reads || now%2 == 0 {
			reads, silence = now, 0
		} else if silence += period; silence >= c.terms.lease {
			c.abort(fmt.Errorf("its lease of %v %w", c.terms.lease, ErrExpired))
		}
		if !c.info.Expires.IsZero() && time.Now().After(c.info.Expires) {
			c.abort(fmt.Errorf("its certificate %w", ErrExpired))
		}
	}
}

// watchDrain ends a drain that makes no progress.
func (c *conn) watchDrain() {
	q := &c.queue
	for {
		q.mu.Lock()
		now := c.manager.now()
		quiet := q.quiet(now)
		if c.manager.identity.Mode == wire.Client { // a server's stop does not wait for a slow reader
			quiet = min(quiet, now-q.lastNote)
		}
		left, unsent := c.stallLimit-quiet, q.state != queueClosed || c.info.Abrupt
		q.mu.Unlock()
		if left <= 0 {
			if unsent {
				c.abort(ErrDropped)
			}
			c.abort(nil)
		}
		select {
		case <-c.aborted:
			return
		case <-time.After(left):
		}
	}
}

// keepAlive writes something if nothing was written for the given time.
func (q *queue) keepAlive(after time.Duration) {
	now := q.conn.manager.now()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.busy || q.state != queueOpen {
		return
	}
	if !q.pending() {
		if now-q.lastWrite < after {
			return
		}
		q.first = q.ownChunk(wire.AppendKeepAlive(nil))
	}
	q.wake()
}

func (c *conn) reportStall() {
	if now := c.manager.now(); now >= c.nextLog {
		c.nextLog = now + stallLogGap
		c.manager.log.Warn("dropping messages for a node that is not reading",
			"node", c.transport.peer.ID, "link", c.info.Remote)
	}
}
