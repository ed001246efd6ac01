package netcore

import (
	"context"
	"sync"
)

const (
	// maxBuffered is how many bytes an iterator holds before its senders wait.
	maxBuffered = 8 << 20
	// itemOverhead is what an item counts for besides its bytes.
	itemOverhead = 256
)

// pipe carries items from handlers to an iterator's loop, a batch at a time.
type pipe[T any] struct {
	ready chan struct{} // holds a value when there may be something to take

	mu        sync.Mutex
	room      sync.Cond
	items     []item[T]
	bytes     int
	finished  bool
	abandoned bool
}

type item[T any] struct {
	value T
	err   error
}

func newPipe[T any]() *pipe[T] {
	p := &pipe[T]{ready: make(chan struct{}, 1)}
	p.room.L = &p.mu
	return p
}

// send waits for room, and reports whether the loop still wants items.
func (p *pipe[T]) send(value T, err error, size int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.bytes >= maxBuffered && !p.abandoned {
		p.room.Wait()
	}
	if p.abandoned {
		return false
	}
	if p.items, p.bytes = append(p.items, item[T]{value, err}), p.bytes+size+itemOverhead; len(p.items) == 1 {
		p.signal()
	}
	return true
}

func (p *pipe[T]) signal() {
	select {
	case p.ready <- struct{}{}:
	default:
	}
}

// finish says that no more items will be sent.
func (p *pipe[T]) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finished = true
	p.signal()
}

// abandon says that no more items will be taken.
func (p *pipe[T]) abandon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.abandoned = true
	p.room.Broadcast()
}

// drain yields items until the pipe is finished. If ctx ends or closed is
// closed first, the last item is an error.
func (p *pipe[T]) drain(ctx context.Context, closed <-chan struct{}, yield func(T, error) bool) {
	var none T
	var batch []item[T]
	for finished := false; !finished; {
		select {
		case <-p.ready:
		case <-ctx.Done():
			yield(none, ctx.Err())
			return
		case <-closed:
			yield(none, ErrClosed)
			return
		}
		clear(batch)
		p.mu.Lock()
		batch, p.items, p.bytes, finished = p.items, batch[:0], 0, p.finished
		p.room.Broadcast()
		p.mu.Unlock()
		for _, next := range batch {
			if !yield(next.value, next.err) {
				return
			}
		}
	}
}
