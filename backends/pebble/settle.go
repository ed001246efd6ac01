package pebble

import (
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	settleBytes    = 4 << 20
	settleDelay    = time.Second
	spareMemTables = 6
)

// settler flushes a large memtable once writes pause. A seek in one costs more
// than in all the files together, and a restart has to replay it.
type settler struct {
	db *pebble.DB

	mu      sync.Mutex
	timer   *time.Timer
	written int
	large   bool // a commit since the last flush was larger than a memtable
	closed  bool
	stop    chan struct{}
}

func (s *settler) wrote(bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.large = s.large || bytes > memTableBytes
	switch s.written = min(s.written+bytes, settleBytes); {
	case s.written < settleBytes:
	case s.timer == nil:
		s.timer = time.AfterFunc(settleDelay, s.flush)
	default:
		s.timer.Reset(settleDelay)
	}
}

func (s *settler) flush() {
	flushed, large := s.startFlush()
	if !large {
		return
	}
	// Pebble's list of memtables keeps a flushed batch reachable until the list
	// has moved on by its spare capacity, which empty flushes bring about.
	for range spareMemTables {
		select {
		case <-flushed:
		case <-s.stop:
			return
		}
		flushed = s.rotate()
	}
	// It also pools several copies of a large value, which an idle process would
	// keep for minutes. It takes two collections to empty a pool.
	runtime.GC()
	debug.FreeOSMemory()
}

func (s *settler) rotate() (flushed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		flushed, _ = s.db.AsyncFlush() // a failure goes to the event listener
	}
	return flushed
}

func (s *settler) startFlush() (flushed <-chan struct{}, large bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		large, s.large, s.written = s.large, false, 0
		flushed, _ = s.db.AsyncFlush() // a failure goes to the event listener
	}
	return flushed, large
}

func (s *settler) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.stop)
	if s.closed = true; s.timer != nil {
		s.timer.Stop()
	}
}
