package storage

import (
	"sync"
	"sync/atomic"
	"time"
)

// syncDelay is how long a commit that nobody waits for may stay unsynced.
const syncDelay = 25 * time.Millisecond

// syncer is what the merger and the goroutine that syncs share.
type syncer struct {
	// Commits that have begun, ended and been synced. One may be read before it
	// has ended.
	begun, ended, synced atomic.Uint64

	dirty  chan struct{} // a commit has ended
	wanted chan struct{} // there are waiters; closed when the merger is done

	mu      sync.Mutex
	waiters []waiter
}

func (y *syncer) init() {
	y.dirty, y.wanted = make(chan struct{}, 1), make(chan struct{}, 1)
}

func (y *syncer) clean() bool { return y.synced.Load() == y.begun.Load() }
func (y *syncer) writing()    { y.begun.Add(1) }
func (y *syncer) unwritten()  { y.begun.Store(y.ended.Load()) }
func (y *syncer) close()      { close(y.wanted) }

func (y *syncer) written() {
	y.ended.Add(1)
	signal(y.dirty)
}

// notify has the waiters told once every commit that has ended is synced.
func (y *syncer) notify(waiters []waiter) {
	if len(waiters) == 0 {
		return
	}
	y.mu.Lock()
	y.waiters = append(y.waiters, waiters...)
	y.mu.Unlock()
	signal(y.wanted)
}

func (s *Storage) syncLoop() {
	y := &s.syncer
	var waiters []waiter
	for open := true; open; {
		select {
		case _, open = <-y.wanted:
		case <-y.dirty:
			select {
			case _, open = <-y.wanted:
			case <-time.After(syncDelay):
			}
		}
		y.mu.Lock()
		waiters, y.waiters = y.waiters, waiters[:0]
		y.mu.Unlock()
		err := s.sync()
		for _, w := range waiters {
			w.done(err)
		}
		clear(waiters)
	}
}

func (s *Storage) sync() error {
	ended := s.syncer.ended.Load()
	if ended == s.syncer.synced.Load() {
		return nil
	}
	if err := s.store.Sync(); err != nil {
		s.counters.lastError.Store(new(err.Error()))
		s.log.Error("the volume could not sync", "error", err)
		return s.wrap(err)
	}
	s.syncer.synced.Store(ended)
	s.counters.syncs.Add(1)
	return nil
}
