package netcore

import (
	"slices"
	"sync"
	"sync/atomic"
)

// maxMail is how many events wait for a handler before the mailbox thins them.
const maxMail = 1 << 16

// mail says that its subject has begun or ended. For one subject they alternate.
type mail struct {
	subject string
	begins  bool
	work    func()
}

// mailbox runs functions in order, away from the goroutine that posts them.
// Events that arise under the routing tables' lock reach handlers this way, so
// a handler may declare, publish or block. It has a goroutine only while it
// has work.
type mailbox struct {
	closed atomic.Bool

	mu      sync.Mutex
	queue   []mail
	kept    int // by the last thinning of this queue
	running bool
}

func (m *mailbox) post(subject string, begins bool, work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.queue = append(m.queue, mail{subject, begins, work}); len(m.queue) >= max(maxMail, 2*m.kept) {
		m.thin()
	}
	if !m.running {
		m.running = true
		go m.run()
	}
}

// thin drops what has both begun and ended unheard. Its poster cannot wait, and
// this way a handler that stalls still comes to the true state, at a cost that
// follows the size of that state and not the length of the stall.
func (m *mailbox) thin() {
	begun := map[string]int{}
	for i, next := range m.queue {
		if next.begins {
			begun[next.subject] = i
		} else if at, unheard := begun[next.subject]; unheard {
			m.queue[at].work, m.queue[i].work = nil, nil
			delete(begun, next.subject)
		}
	}
	m.queue = slices.DeleteFunc(m.queue, func(next mail) bool { return next.work == nil })
	m.kept = len(m.queue)
}

func (m *mailbox) run() {
	for {
		m.mu.Lock()
		batch := m.queue
		m.queue, m.kept, m.running = nil, 0, len(batch) > 0
		m.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for _, next := range batch {
			if !m.closed.Load() {
				next.work()
			}
		}
	}
}

// close discards the work that has not started.
func (m *mailbox) close() { m.closed.Store(true) }
