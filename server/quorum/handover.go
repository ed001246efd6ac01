package quorum

import (
	"context"
	"time"
)

// A write that waits for a replica goes straight into the queues of this node's
// storages, which then ignore its publication. Its rounds only await the result.

// handover is one write in one storage's queue.
type handover struct {
	host *Host
	done chan struct{}
	err  error // set before done is closed
}

// awaited reports whether w waits for any replica.
func (w *write) awaited() bool {
	for _, s := range w.shares {
		if s.need > 0 {
			return true
		}
	}
	return false
}

// handOver queues w at each of this node's storages that match.
func (v *view) handOver(w *write) {
	for _, s := range w.shares {
		for _, m := range v.membersOf(s.group) {
			if m.meets(writable | local) {
				h := &handover{host: m.host, done: make(chan struct{})}
				w.handovers = append(w.handovers, h)
				m.host.storage.Receive(w.events, func(err error) {
					h.err = err
					close(h.done)
				})
			}
		}
	}
}

// awaitHandovers returns once host has the batch on disk.
func (c *Coordinator) awaitHandovers(host *Host, batch []*write, deadline time.Time) error {
	ctx, cancel := context.WithDeadlineCause(c.ctx, deadline, errSilent)
	defer cancel()
	for _, w := range batch {
		if err := w.awaitAt(ctx, host); err != nil {
			return err
		}
	}
	return nil
}

func (w *write) awaitAt(ctx context.Context, host *Host) error {
	for _, h := range w.handovers {
		if h.host == host {
			select {
			case <-h.done:
				return h.err
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	return host.storage.WriteAdopted(ctx, w.events) // it opened since, or nothing is awaited
}
