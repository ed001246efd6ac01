package transport

import (
	"fmt"
	"sync"

	"github.com/varve-io/varve/netcore/wire"
)

const (
	// A message's own claim of its size is believed up to trustFactor times what
	// has arrived. So a large one is moved once or twice as it grows, and a false
	// claim reserves little.
	trustFactor = 32
	// claimSlack covers the small fields that may follow the claimed one.
	claimSlack = 1 << 10
)

// channel is the receiving state of one class.
type channel struct {
	started bool
	last    uint32
	// pieces is the message being put together, or nil.
	pieces *assembly
}

type assembly struct {
	data  []byte
	claim uint64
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
	ch.pieces.add(piece, r.transport.manager.config.MaxMessageSize)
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
	if claimed || len(a.data) > limit-more || total > 2*uint64(limit) {
		return overLimit(limit)
	}
	return nil
}

func (a *assembly) add(piece []byte, limit int) {
	if need := uint64(len(a.data) + len(piece)); need > uint64(cap(a.data)) {
		size := 2 * need
		if a.claim >= need {
			size = min(a.claim+claimSlack, trustFactor*need)
		}
		a.data = append(make([]byte, 0, min(size, uint64(limit))), a.data...)
	}
	a.data = append(a.data, piece...)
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
	ch.pieces = nil
	assemblies.Put(a)
	return err
}

func (r *reader) discard(ch *channel) {
	r.transport.manager.stats.incomplete.Add(1)
	assemblies.Put(ch.pieces)
	ch.pieces = nil
}
