package pebble

import (
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	settleBytes = 4 << 20
	settleDelay = time.Second
)

// settler flushes a large memtable once writes pause. A seek in one costs more
// than in all the files together, and a restart has to replay it.
type settler struct {
	db *pebble.DB

	mu      sync.Mutex
	timer   *time.Timer
	written int
	closed  bool
}

func (s *settler) wrote(bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.written = min(s.written+bytes, settleBytes); {
	case s.written < settleBytes:
	case s.timer == nil:
		s.timer = time.AfterFunc(settleDelay, s.flush)
	default:
		s.timer.Reset(settleDelay)
	}
}

func (s *settler) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.written = 0
		_, _ = s.db.AsyncFlush() // a failure goes to the event listener
	}
}

func (s *settler) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.timer != nil {
		s.timer.Stop()
	}
}
