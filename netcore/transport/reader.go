package transport

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/pierrec/lz4/v4"

	"github.com/varve-io/varve/netcore/wire"
)

// closeReceived ends a reader at the other side's CLOSE.
type closeReceived struct{ wire.Close }

func (c closeReceived) Error() string { return "closed by the other side: " + c.Reason.String() }

var errHungUp = errors.New("the other side hung up")

// reader takes apart the batches of one sender on one link.
type reader struct {
	transport *Transport
	receiver  Receiver
	terms     *terms
	// ordered says that the link neither repeats nor reorders.
	ordered bool
	// conn is nil for a member of a multicast group.
	conn      *conn
	allowance *allowance
	share     share
	progress  progress

	decoder  wire.Decoder
	flusher  Flusher
	channels [classes]channel
	expanded []byte
	messages uint64
}

// read delivers what the link brings until it ends.
func (c *conn) read() error {
	t := c.transport
	t.receiving.Lock() // a further link may get here before the first has opened the transport
	r := &reader{transport: t, receiver: t.receiver, terms: &c.terms, ordered: c.info.Reliable, conn: c, allowance: &c.manager.assembling}
	t.receiving.Unlock()
	defer r.forget()
	if r.flusher.hurried = !t.peer.Varve || t.peer.Mode != wire.Client; t.peer.Varve && r.ordered {
		r.progress.queue = &c.queue
	}
	for {
		if err := r.deliverBuffered(c.input); err != nil {
			return err
		}
		n, err := r.fill()
		if errors.Is(err, io.EOF) {
			return errHungUp
		} else if err != nil {
			return err
		}
		c.manager.stats.receivedBytes.Add(uint64(n))
	}
}

func (r *reader) deliverBuffered(in *input) error {
	r.beginBurst()
	defer r.endBurst()
	for {
		batch, ok, err := in.buffered()
		if !ok {
			return err
		}
		if err := r.batch(batch); err != nil {
			return err
		}
	}
}

func (r *reader) beginBurst() {
	r.transport.receiving.Lock()
	if burster, ok := r.receiver.(Burster); ok {
		burster.BeginBurst()
	}
}

func (r *reader) endBurst() {
	if burster, ok := r.receiver.(Burster); ok {
		burster.EndBurst()
	}
	r.transport.receiving.Unlock()
	r.settle()
}

// settle sends on what the delivered messages caused, and counts them.
func (r *reader) settle() {
	r.flusher.Flush()
	r.transport.manager.stats.receivedMessages.Add(r.messages)
	r.messages = 0
}

func (r *reader) batch(b []byte) (err error) {
	if r.terms.compression {
		b, err = r.expand(b)
	}
	for len(b) > 0 && err == nil {
		b, err = r.transportMessage(b)
	}
	return err
}

func (r *reader) transportMessage(b []byte) (rest []byte, err error) {
	switch kind := wire.KindOf(b[0]); {
	case r.terms.lowLatency && wire.IsNetwork(b[0]):
		return r.deliver(b, true, false)
	case kind == wire.KindFrame:
		var frame wire.Frame
		if b, err = frame.Decode(b); err != nil {
			return nil, err
		}
		if len(b) == 0 && !r.ordered {
			return nil, r.checkRepeat(&frame)
		}
		_, fresh, err := r.sequence(&frame)
		if err != nil {
			return nil, err
		}
		return r.deliver(b, frame.Reliable, !fresh)
	case kind == wire.KindFragment:
		return nil, r.fragment(b)
	case kind == wire.KindJoin && r.transport.peer.Multicast:
		return new(wire.Join).Decode(b)
	case kind == wire.KindClose:
		var c closeReceived
		if _, err = c.Decode(b); err != nil {
			return nil, err
		}
		return nil, c
	}
	delivered, rest, err := wire.Skip(b)
	if delivered > 0 && r.progress.queue != nil {
		r.progress.queue.noteProgress(delivered)
	}
	return rest, err
}

// deliver passes on, or passes over, the network messages at the start of b.
func (r *reader) deliver(b []byte, reliable, discard bool) (rest []byte, err error) {
	limit := r.transport.manager.config.MaxMessageSize
	for len(b) > 0 && wire.IsNetwork(b[0]) {
		m, rest, err := r.decoder.Decode(b, reliable)
		if err != nil {
			return nil, err
		}
		size := len(b) - len(rest)
		if size > limit {
			return nil, overLimit(limit)
		}
		if b = rest; discard {
			continue
		}
		r.messages++
		if err := r.receiver.Receive(m, &r.flusher); err != nil {
			return nil, err
		}
		r.progress.add(size)
	}
	return b, nil
}

func overLimit(limit int) error {
	return fmt.Errorf("%w: the other side sent over %d bytes", ErrTooLarge, limit)
}

// sequence checks a frame's number. Gaps are normal even on TCP, where stock
// nodes skip a number after each fragmented message.
func (r *reader) sequence(frame *wire.Frame) (ch *channel, fresh bool, err error) {
	mask := r.terms.resolution.SNMask()
	if frame.SN > mask {
		return nil, false, fmt.Errorf("%w: a sequence number is over the agreed resolution", wire.ErrMalformed)
	}
	ch = &r.channels[classOf(frame.Priority, frame.Reliable)]
	if !ch.started || (frame.SN-ch.last)&mask != 1 {
		if fresh, err := r.resume(ch, frame); !fresh {
			return ch, false, err
		}
	}
	ch.started, ch.last, ch.reassembled = true, frame.SN, false
	return ch, true, nil
}

func (r *reader) expand(b []byte) ([]byte, error) {
	if len(b) == 0 {
		return nil, nil
	}
	if b[0]&batchCompressed == 0 {
		return b[1:], nil
	}
	if r.expanded == nil {
		r.expanded = make([]byte, math.MaxUint16) // stock multicast batches exceed the agreed size
	}
	n, err := lz4.UncompressBlock(b[1:], r.expanded)
	if err != nil {
		return nil, fmt.Errorf("%w: compressed batch: %w", wire.ErrMalformed, err)
	}
	return r.expanded[:n], nil
}
