package link

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
)

// An inbox holds at most this many batches and bytes.
const (
	inboxBatches = 1024
	inboxBytes   = 4 << 20
)

// inbox is the reading half of an unreliable link whose batches arrive through
// a socket or device that it does not own.
type inbox struct {
	batches chan []byte
	size    atomic.Int64
	done    chan struct{}
	end     func()
}

func newInbox() *inbox {
	in := &inbox{batches: make(chan []byte, inboxBatches), done: make(chan struct{})}
	in.end = sync.OnceFunc(func() { close(in.done) })
	return in
}

// put copies a batch in. A full inbox loses it, as a full socket would.
func (in *inbox) put(batch []byte) {
	if in.size.Load() >= inboxBytes {
		return
	}
	select {
	case in.batches <- bytes.Clone(batch):
		in.size.Add(int64(len(batch)))
	default:
	}
}

func (in *inbox) Read(b []byte) (int, error) {
	select {
	case batch := <-in.batches:
		in.size.Add(-int64(len(batch)))
		return copy(b, batch), nil
	case <-in.done:
		return 0, net.ErrClosed
	}
}
