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
	// releaseStep is how much the loop takes before senders may add as much. With
	// a larger step, a slow loop would look stalled to the other end of the link.
	releaseStep = 32 << 10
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
	size  int
}

func newPipe[T any]() *pipe[T] {
	p := &pipe[T]{ready: make(chan struct{}, 1)}
	p.room.L = &p.mu
	return p
}

// send waits for room, and reports whether the loop still wants items.
func (p *pipe[T]) send(value T, err error, size int) bool {
	size += itemOverhead
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.bytes >= maxBuffered && !p.abandoned {
		p.room.Wait()
	}
	if p.abandoned {
		return false
	}
	if p.items, p.bytes = append(p.items, item[T]{value, err, size}), p.bytes+size; len(p.items) == 1 {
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
	taken := 0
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
		p.mu.Lock()
		batch, p.items, finished = p.items, batch[:0], p.finished
		p.mu.Unlock()
		for i, next := range batch {
			batch[i] = item[T]{}
			if taken += next.size; taken >= releaseStep {
				p.release(taken)
				taken = 0
			}
			if !yield(next.value, next.err) {
				return
			}
		}
	}
}

func (p *pipe[T]) release(bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bytes -= bytes
	p.room.Broadcast()
}
