package transport

import (
	"cmp"
	"errors"

	"github.com/varve-io/varve/netcore/wire"
)

// errLostControl ends a link so that the next one brings all declarations anew.
var errLostControl = errors.New("a declaration was lost on an unreliable link")

// LossListener is a Receiver that wants to know of gaps on an unreliable link.
type LossListener interface {
	// Lost says that messages which were sent as reliable are missing before the next one.
	Lost()
}

// precedes reports whether sn is later than the channel's last frame.
func (ch *channel) precedes(sn, mask uint32) bool {
	step := (sn - ch.last) & mask
	return !ch.started || step != 0 && step <= mask/2
}

// resume takes a frame that does not follow the last one of its link. The links
// of a session share their numbers, so that is also how a class moves to a link.
func (r *reader) resume(ch *channel, frame *wire.Frame) (fresh bool, err error) {
	t, mask := r.transport, r.terms.resolution.SNMask()
	carrier := &t.carriers[classOf(frame.Priority, frame.Reliable)]
	latest := cmp.Or(*carrier, ch)
	newest := latest.precedes(frame.SN, mask)
	if !r.ordered && !newest && !ch.precedes(frame.SN, mask) {
		t.manager.stats.stale.Add(1)
		return false, nil
	}
	if !r.ordered && newest {
		if err := r.checkGap(latest, frame); err != nil {
			return false, err
		}
	}
	if newest && t.replies.pin {
		*carrier = ch
	}
	if ch.pieces != nil {
		r.discard(ch)
	}
	return true, nil
}

// checkGap counts what is missing between ch and a frame of an unreliable link.
func (r *reader) checkGap(ch *channel, frame *wire.Frame) error {
	next := ch.last + 1
	if !ch.started {
		next = r.terms.initialSN
	}
	missing := (frame.SN - next) & r.terms.resolution.SNMask()
	// Stock nodes skip a number after each fragmented message.
	t := r.transport
	if missing == 0 || missing == 1 && ch.reassembled && !t.peer.Varve || !frame.Reliable || t.peer.Multicast {
		return nil
	}
	t.manager.stats.lost.Add(uint64(missing))
	// With several links, the missing numbers may be on their way by another.
	if frame.Priority == wire.Control && !t.replies.pin {
		return errLostControl
	}
	if listener, ok := r.receiver.(LossListener); ok {
		listener.Lost()
	}
	return nil
}

// repeatControl sends the number of the last control frame again, in an empty
// one. Declarations are rare, so the next might be long in showing a gap.
func (q *queue) repeatControl() {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := &q.lanes[wire.Control]
	if q.state != queueOpen || l.head != nil || l.fragmenting {
		return
	}
	frame := wire.Frame{Reliable: true, Priority: wire.Control, SN: (q.sn.peek(classOf(wire.Control, true)) - 1) & q.sn.mask}
	l.openBatch(q.prefix, 0)
	l.tail.data = frame.Append(l.tail.data)
	l.closeBatch(q.prefix)
	q.wake()
}

// checkRepeat takes such an empty frame.
func (r *reader) checkRepeat(frame *wire.Frame) error {
	c := classOf(frame.Priority, frame.Reliable)
	ch, mask := cmp.Or(r.transport.carriers[c], &r.channels[c]), r.terms.resolution.SNMask()
	last := ch.last
	if !ch.started {
		last = r.terms.initialSN - 1
	}
	if ahead := (frame.SN - last) & mask; ahead == 0 || ahead > mask/2 {
		return nil
	}
	return r.checkGap(ch, &wire.Frame{Reliable: frame.Reliable, Priority: frame.Priority, SN: frame.SN + 1})
}
