package routing

import (
	"errors"
	"math/bits"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// stringEncoding is zenoh/string.
var stringEncoding = wire.Encoding{ID: 1}

// replyQoS puts replies and the final in one reliable queue, so that none
// overtakes another.
func replyQoS(request wire.QoS) wire.QoS {
	return request.With(wire.Block, true).With(wire.BlockFirst|wire.BestEffort, false)
}

// lastQoS is for the messages that must follow every reply, even those that a
// filter has moved to a lower priority.
func (q *Query) lastQoS() wire.QoS {
	if used := q.priorities.Load(); used != 0 {
		return q.qos.WithPriority(max(q.qos.Priority(), wire.Priority(bits.Len32(used)-1)))
	}
	return q.qos
}

// Respond sends a handler's reply, and may change m. It blocks while the
// asker's link is full.
func (q *Query) Respond(m *wire.Response) error {
	// A first reply waits for the final, or for the reader's other work, and so
	// shares a write with it. Later ones are a stream, which must keep moving.
	flusher := q.flusher
	if q.replied {
		flusher = nil
	}
	q.replied = true
	return q.respond(m, nil, flusher)
}

// respond passes on a reply from a neighbour, or with a nil from one of this node's.
func (q *Query) respond(m *wire.Response, from *face, flusher *transport.Flusher) error {
	if q.ended.Load() {
		return q.err()
	}
	if q.idle {
		q.sending.Add(1)
	}
	var err error
	if from == nil || q.asker == nil {
		m.QoS = q.qos // only a session is shown how a reply really came
	}
	if (from == nil || q.screen(filter.Ingress, from, m)) && q.screen(filter.Egress, q.from, m) {
		err = q.deliver(m, from, flusher)
	}
	if q.idle {
		q.deadline.Store(int64(q.router.now() + q.timeout))
		q.sending.Add(-1)
	}
	if err != nil {
		// A transport puts an error of its own after a reply that it did not take.
		q.end(err, false, flusher)
		return err
	}
	q.router.counters.replies.Add(1)
	return nil
}

func (q *Query) deliver(m *wire.Response, from *face, flusher *transport.Flusher) error {
	m.ID = q.id
	if q.asker != nil {
		var origin *Origin
		if from != nil {
			origin = from.origin
		}
		if !q.asker.Respond(*m, origin) {
			return ErrAskerGone
		}
		return nil
	}
	err := q.from.link.Send(m, flusher)
	if errors.Is(err, transport.ErrClosed) {
		return ErrAskerGone
	}
	if err != nil {
		q.router.counters.droppedReplies.Add(1)
	}
	return err
}

func (q *Query) err() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.cause
}

// fail tells the asker that part of the answer is missing.
func (q *Query) fail(text string, culprit hlc.ID) {
	q.mu.Lock()
	q.failed = true
	q.mu.Unlock()
	m := errorReply(text, culprit)
	_ = q.respond(&m, nil, nil) // a failure ends the query
}

func errorReply(text string, culprit hlc.ID) wire.Response {
	return wire.Response{
		Error: true, Responder: wire.Responder{ID: culprit},
		Sample: wire.Sample{Encoding: stringEncoding, Payload: []byte(text)},
	}
}
