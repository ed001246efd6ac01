package transport

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/varve-io/varve/netcore/wire"
)

var errLinkLost = errors.New("a link closed while it carried them")

// replyGuard keeps a stream of replies that lost one from looking complete.
type replyGuard struct {
	// pin makes each stream keep to one link, so that its final cannot overtake
	// or outlive its replies. It is set if the transport may have several links.
	pin bool

	tracked atomic.Int32 // len(streams), for the usual case of none
	mu      sync.Mutex
	streams map[uint32]replyStream
}

type replyStream struct {
	queue *queue
	lost  error
}

// admit returns the queue for a reply, or nil if its stream is broken.
func (g *replyGuard) admit(id uint32, preferred *queue) *queue {
	if !g.pin && g.tracked.Load() == 0 {
		return preferred
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch s, known := g.streams[id]; {
	case known:
		return s.queue
	case g.pin:
		g.set(id, replyStream{queue: preferred})
	}
	return preferred
}

func (g *replyGuard) lose(id uint32, cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.streams[id].lost == nil {
		g.set(id, replyStream{lost: cause})
	}
}

func (g *replyGuard) set(id uint32, s replyStream) {
	if g.streams == nil {
		g.streams = map[uint32]replyStream{}
	}
	g.streams[id] = s
	g.tracked.Store(int32(len(g.streams)))
}

// finish forgets a stream and returns the queue for its final, to which it has
// added an error reply if the stream lost anything.
func (g *replyGuard) finish(final *wire.ResponseFinal, preferred *queue, how *sending) *queue {
	if g.tracked.Load() == 0 {
		return preferred
	}
	g.mu.Lock()
	s := g.streams[final.ID]
	delete(g.streams, final.ID)
	g.tracked.Store(int32(len(g.streams)))
	g.mu.Unlock()

	if s.queue != nil {
		if s.queue.isOpen() {
			return s.queue
		}
		s.lost = errLinkLost
	}
	if s.lost != nil {
		failure := wire.Response{ID: final.ID, QoS: final.QoS, Error: true, Sample: wire.Sample{
			Encoding: wire.TextPlain,
			Payload:  []byte("replies were lost: " + s.lost.Error()),
		}}
		if err := preferred.push(&failure, how); err != nil {
			preferred.conn.abort(err) // the final must not go out alone
		}
	}
	return preferred
}
