package transport

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/varve-io/varve/netcore/wire"
)

const (
	// A message's own claim of its size is believed up to trustFactor times what
	// has arrived. So a large one is moved once or twice as it grows, and a false
	// claim reserves little.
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
	// reserved is its share of the allowance, and grown the time of its last piece.
	reserved uint64
	grown    atomic.Int64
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
	a, limit := ch.pieces, r.transport.manager.config.MaxMessageSize
	if err := r.makeRoom(a, min(a.expected(len(piece)), uint64(limit))); err != nil {
		r.discard(ch)
		return err
	}
	a.add(piece, limit)
	r.progress.add(len(piece))
	if header.More {
		return nil
	}
	a.grown.Store(delivering)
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

// expected returns the memory that the message will take, as far as is known
// with the next piece. It changes only when that does not fit.
func (a *assembly) expected(piece int) uint64 {
	switch need := uint64(len(a.data) + piece); {
	case need <= a.reserved:
		return a.reserved
	case need <= a.claim+claimSlack:
		return a.claim + claimSlack
	default:
		return 2 * need
	}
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
	r.recycle(ch)
	return err
}

func (r *reader) discard(ch *channel) {
	r.transport.manager.stats.incomplete.Add(1)
	r.recycle(ch)
}

func (r *reader) recycle(ch *channel) {
	a := ch.pieces
	r.allowance.release(a)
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
