package rest

import (
	"net/http"
	"sync"
	"time"

	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/samplejson"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
)

const (
	// maxStreams bounds the open event streams.
	maxStreams = 1024
	// maxBacklog is how far a stream's reader may fall behind before it slows
	// the publishers, and backlogStall how long it may then hold them up.
	maxBacklog   = 1 << 20
	backlogStall = 2 * time.Second
	keepAlive    = 15 * time.Second
)

const fellBehind = "event: ERROR\ndata: " +
	`{"key":"ERROR","value":"this stream fell behind and lost samples","encoding":"text/plain","timestamp":null}` + "\n\n"

// backlog holds the events that a stream has yet to send.
type backlog struct {
	ready chan struct{} // has a token while there are events

	mu     sync.Mutex
	events []byte
	taken  chan struct{} // closed when the events are taken; nil until a publisher waits
	ended  bool
}

func (b *backlog) add(s *netcore.Sample) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.events) >= maxBacklog && !b.ended {
		if b.taken == nil {
			b.taken = make(chan struct{})
		}
		taken := b.taken
		b.mu.Unlock()
		select {
		case <-taken:
			b.mu.Lock()
		case <-time.After(backlogStall):
			b.mu.Lock()
			b.ended = true
		}
	}
	if !b.ended {
		name := "event: PUT\ndata: "
		if s.Kind == netcore.Delete {
			name = "event: DELETE\ndata: "
		}
		b.events = append(samplejson.Append(append(b.events, name...), s), "\n\n"...)
	}
	select {
	case b.ready <- struct{}{}:
	default:
	}
}

// take swaps the events for an empty buffer, and lets waiting publishers go on.
func (b *backlog) take(empty []byte, last bool) (events []byte, ended bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	events, ended = b.events, b.ended
	b.events, b.ended = empty, ended || last
	if b.taken != nil {
		close(b.taken)
		b.taken = nil
	}
	return events, ended
}

// subscribe streams the samples on key as server-sent events. The status is
// sent once the subscription stands.
func (c *call) subscribe(key string, options *selector.Options) error {
	if options.Selects() || options.Complete > 0 {
		return fault.Invalid.Errorf("an event stream has live samples only, and takes no filter or other selector parameter")
	}
	defer c.streams.Add(-1)
	if c.streams.Add(1) > maxStreams {
		return fault.Unavailable.Errorf("%d event streams are open already", maxStreams)
	}
	pending := &backlog{ready: make(chan struct{}, 1)}
	subscriber, err := c.session.Subscribe(key, pending.add)
	if err != nil {
		return err
	}
	defer pending.take(nil, true)
	defer subscriber.Close()

	c.w.Header().Set("Content-Type", "text/event-stream")
	c.w.Header().Set("Cache-Control", "no-cache")
	if http.NewResponseController(c.w).Flush() == nil && c.r.Method != http.MethodHead {
		c.stream(pending)
	}
	return nil
}

func (c *call) stream(pending *backlog) {
	ticker := time.NewTicker(keepAlive)
	defer ticker.Stop()
	var events []byte
	for last := false; !last; {
		select {
		case <-pending.ready:
		case <-ticker.C:
		case <-c.Stopping:
			last = true
		case <-c.r.Context().Done():
			return
		}
		var ended bool
		if events, ended = pending.take(events[:0], last); ended {
			c.stalled.Add(1)
			events, last = append(events, fellBehind...), true
		} else if len(events) == 0 {
			events = append(events, ":\n\n"...)
		}
		if c.send(events, clientStall) != nil {
			return
		}
		if cap(events) > 2*maxBacklog {
			events = nil // one large sample must not be paid for until the stream ends
		}
	}
}
