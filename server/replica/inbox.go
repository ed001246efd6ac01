package replica

import (
	"context"
	"sync"
)

// maxInboxBytes bounds what waits for the engine. Beyond it digests are dropped,
// and replies hold up their link.
const maxInboxBytes = 16 << 20

// inbox hands work to the engine's goroutine, in order.
type inbox struct {
	ready chan struct{}

	mu    sync.Mutex
	steps []func()
	bytes int
	// drained is closed when the steps are taken; nil if nobody waits for that.
	drained chan struct{}
}

func (in *inbox) init() { in.ready = make(chan struct{}, 1) }

// add never blocks.
func (in *inbox) add(bytes int, step func()) {
	in.mu.Lock()
	in.steps, in.bytes = append(in.steps, step), in.bytes+bytes
	in.mu.Unlock()
	select {
	case in.ready <- struct{}{}:
	default:
	}
}

// full returns nil if there is room, or else a channel to wait on.
func (in *inbox) full() <-chan struct{} {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.bytes < maxInboxBytes {
		return nil
	}
	if in.drained == nil {
		in.drained = make(chan struct{})
	}
	return in.drained
}

// drain runs the steps that wait.
func (in *inbox) drain(ctx context.Context) {
	in.mu.Lock()
	steps := in.steps
	if in.drained != nil {
		close(in.drained)
	}
	in.steps, in.bytes, in.drained = nil, 0, nil
	in.mu.Unlock()
	for i := 0; i < len(steps) && ctx.Err() == nil; i++ {
		steps[i]()
		steps[i] = nil
	}
}
