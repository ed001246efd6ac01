package netcore

import (
	"sync"
	"sync/atomic"
)

// mailbox runs functions in order, away from the goroutine that posts them.
// Events that arise under the routing tables' lock reach handlers this way, so
// a handler may declare, publish or block. It has a goroutine only while it
// has work.
type mailbox struct {
	closed atomic.Bool

	mu      sync.Mutex
	queue   []func()
	running bool
}

func (m *mailbox) post(work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queue = append(m.queue, work)
	if !m.running {
		m.running = true
		go m.run()
	}
}

func (m *mailbox) run() {
	for {
		m.mu.Lock()
		batch := m.queue
		m.queue, m.running = nil, len(batch) > 0
		m.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for _, work := range batch {
			if !m.closed.Load() {
				work()
			}
		}
	}
}

// close discards the work that has not started.
func (m *mailbox) close() { m.closed.Store(true) }
