package transport

import (
	"fmt"
	"sync"

	"github.com/varve-io/varve/netcore/wire"
)

const (
	// A message's own claim of its size is believed up to trustFactor times what
	// has arrived, while the node has plenty of room. So a large one is moved once
	// or twice as it grows.
	trustFactor = 32
	// claimSlack covers the small fields that may follow the claimed one.
	claimSlack = 1 << 10
	// MaxReused is the size of the largest message whose memory is used again. A
	// larger one's never changes, so a Receiver may keep it.
	MaxReused = 8 << 20
)

// channel is the receiving state of one class.
type channel struct {
	started bool
	last    uint32
	// reassembled says that the last frame ended a fragmented message.
	reassembled bool
	// pieces is the message being put together, or nil.
	pieces *assembly
}

type assembly struct {
	data  []byte
	claim uint64
	// reserved is its part of the allowance.
	reserved uint64
}

var assemblies = sync.Pool{New: func() any { return new(assembly) }}

func (r *reader) fragment(b []byte) error {
	var header wire.Fragment
	piece, err := header.Decode(b)
	if err != nil {
		return err
	}
	ch, fresh, err := r.sequence(&header.Frame)
	if !fresh {
		return err
	}
	ch.reassembled = !header.More || header.Drop
	if ch.pieces != nil && (header.First || header.Drop) {
		r.discard(ch)
	}
	if ch.pieces == nil {
		if header.Drop || r.terms.markers && !header.First {
			return nil
		}
		ch.pieces = assemblies.Get().(*assembly)
		ch.pieces.data, ch.pieces.claim = ch.pieces.data[:0], r.decoder.SizeHint(piece)
	}
	if err := r.checkSize(ch.pieces, len(piece)); err != nil {
		return err
	}
	a := ch.pieces
	size, err := r.makeRoom(a, uint64(len(a.data)+len(piece)))
	if err != nil {
		r.discard(ch)
		return err
	}
	if len(piece) > cap(a.data)-len(a.data) {
		a.data = append(make([]byte, 0, size), a.data...)
	}
	a.data = append(a.data, piece...)
	r.earn(a, len(piece))
	r.progress.add(len(piece))
	if header.More {
		return nil
	}
	return r.complete(ch, header.Reliable)
}

// checkSize refuses a message as soon as it is known to be too large. All those
// in progress on a link may together be twice the limit.
func (r *reader) checkSize(a *assembly, more int) error {
	limit := r.transport.manager.config.MaxMessageSize
	total := uint64(more)
	for c := range r.channels {
		if other := r.channels[c].pieces; other != nil {
			total += uint64(len(other.data))
		}
	}
	// Without markers, what looks like a first piece may be a later one.
	claimed := a.claim > uint64(limit) && (r.terms.markers || r.ordered)
	if claimed || len(a.data) > limit-more || total > linkMessages*uint64(limit) {
		return overLimit(limit)
	}
	return nil
}

// sizes returns the next capacity of a message that needs more: what its bytes
// have earned, and what its claim is believed for.
func (a *assembly) sizes(need, limit uint64) (earned, claimed uint64) {
	if most := a.claim + claimSlack; need <= most {
		return min(2*need, most, limit), min(trustFactor*need, most, limit)
	}
	return min(2*need, limit), min(2*need, limit)
}

func (r *reader) complete(ch *channel, reliable bool) error {
	a := ch.pieces
	m, rest, err := r.decoder.Decode(a.data, reliable)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%w: bytes follow a fragmented message", wire.ErrMalformed)
	}
	if err != nil && !r.ordered && !r.terms.markers {
		r.discard(ch) // its first pieces were lost
		return nil
	}
	if err == nil {
		r.messages++
		err = r.receiver.Receive(m, &r.flusher)
	}
	r.decoder.Reset()
	r.recycle(ch)
	return err
}

func (r *reader) discard(ch *channel) {
	r.transport.manager.stats.incomplete.Add(1)
	r.recycle(ch)
}

func (r *reader) recycle(ch *channel) {
	a := ch.pieces
	r.allowance.release(&r.share, a)
	if ch.pieces = nil; cap(a.data) <= MaxReused {
		assemblies.Put(a)
	}
}

// forget gives up the unfinished messages of a sender that has gone.
func (r *reader) forget() {
	for c := range r.channels {
		if ch := &r.channels[c]; ch.pieces != nil {
			r.recycle(ch)
		}
	}
}
