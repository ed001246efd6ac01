package spool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/backends"
)

// Store is a backends.Store. A commit is visible before it is synced, and is
// uploaded only after.
type Store struct {
	options  Options
	remote   Remote
	traits   Traits
	local    backends.Store
	log      *slog.Logger
	lease    leaseHolder
	heritage heritage

	writing sync.Mutex // held for each transaction on local: the caller's or the uploader's
	tx      tx

	mu      sync.Mutex
	state   state
	views   map[uint64]int // the open ones, by the position at which they were opened
	changed chan struct{}  // closed at the next change of state or views; nil if nobody waits

	remoteWork sync.Mutex // held while the remote is written or watched
	alive      context.Context
	stop       context.CancelFunc
	workers    sync.WaitGroup
	eraser     eraser
	putOff     atomic.Bool // there may be erasures that were put off
	following  follower
	closed     atomic.Bool
	doomed     bool
	early      bool // see OpenEarly
}

// state is how far the spool has come.
type state struct {
	end, done progress
	large     bool      // some record has not been inline
	oldest    time.Time // when the first chunk after done was committed
	failure   error     // of the latest attempt to reach the remote
	failures  uint64
	urgent    int // how many wait for the spool to drain
}

func (s *Store) progress() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// update runs change under the lock, and wakes all who await.
func (s *Store) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// await returns once ready, which runs under the lock, is true.
func (s *Store) await(ctx context.Context, ready func() bool) error {
	for {
		s.mu.Lock()
		if ready() {
			s.mu.Unlock()
			return nil
		}
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Store) committed(end progress, large bool, at time.Time) {
	s.update(func() {
		if s.state.end == s.state.done {
			s.state.oldest = at
		}
		s.state.end, s.state.large = end, large
	})
}

// read looks at the local store.
func (s *Store) read(look func(backends.Reader) error) error {
	view, err := s.local.View()
	if err != nil {
		return err
	}
	return errors.Join(look(view), view.Close())
}

// write commits to the local store, between the caller's transactions.
func (s *Store) write(fill func(backends.Tx)) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	local, err := s.local.Begin()
	if err != nil {
		return err
	}
	fill(local)
	return local.Commit()
}

func (s *Store) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.traits.Place, err)
}

// view holds back the uploads that would remove a value which it can see.
type view struct {
	reader
	snapshot backends.View
	position uint64
}

// View implements backends.Store.
func (s *Store) View() (backends.View, error) {
	// The position is taken first, so the snapshot is at least that new.
	s.mu.Lock()
	v := &view{reader: reader{store: s, uploaded: s.state.done.position}, position: s.state.end.position}
	s.views[v.position]++
	s.mu.Unlock()
	snapshot, err := s.local.View()
	if err != nil {
		v.release()
		return nil, err
	}
	v.local, v.snapshot = snapshot, snapshot
	return v, nil
}

func (v *view) release() {
	s := v.store
	s.mu.Lock()
	s.views[v.position]--
	last := s.views[v.position] == 0
	if last {
		delete(s.views, v.position)
	}
	stale := v.position < s.state.end.position
	s.mu.Unlock()
	if last && stale {
		s.update(func() {})
	}
}

func (v *view) Close() error {
	defer v.release()
	return v.snapshot.Close()
}

// Get implements backends.Store.
func (s *Store) Get(key string, detail backends.Detail, scratch *backends.Scratch) (*backends.Event, error) {
	local, err := s.local.Get(key, backends.Values, scratch)
	if local == nil {
		return nil, err
	}
	var h Head
	if err := h.load(local); err != nil {
		return nil, err
	}
	if scratch.Event = h.Event; h.ValueSize == 0 || detail == backends.Heads {
		return &scratch.Event, nil
	}
	return s.getLarge(key, scratch)
}

func (s *Store) getLarge(key string, scratch *backends.Scratch) (found *backends.Event, err error) {
	v, err := s.View()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, v.Close()) }()
	records, err := v.Records(backends.Values)
	if err != nil {
		return nil, err
	}
	if e := records.Find(key); e != nil {
		if found = &scratch.Event; Inline(e) {
			*found = e.Clone()
		} else {
			*found = *e // a fetched value is not borrowed
			found.Key = key
		}
	}
	return found, records.Close()
}

// Sync implements backends.Store. It waits for the spool, not for the remote.
func (s *Store) Sync() error { return s.local.Sync() }

// Admit implements backends.Store.
func (s *Store) Admit(e *backends.Event) error {
	if lost := s.lease.lost.Load(); lost != nil {
		return s.wrap(fmt.Errorf("%w: %w", backends.ErrUnavailable, *lost))
	}
	if err := s.remote.Admit(e); err != nil {
		return err
	}
	return s.local.Admit(e)
}

// Status tells how far the remote lags behind.
type Status struct {
	Place string `json:"place"`
	// PendingEvents and PendingBytes are in the spool. The oldest of them was
	// stored LagSeconds ago.
	PendingEvents uint64  `json:"pending_events"`
	PendingBytes  uint64  `json:"pending_bytes"`
	LagSeconds    float64 `json:"lag_seconds"`
	// Failures counts the attempts to reach the place that failed. Error is set
	// if the latest one did.
	Failures uint64 `json:"failures"`
	Error    string `json:"error,omitempty"`
}

// Status does no I/O.
func (s *Store) Status() Status {
	now := s.progress()
	status := Status{
		Place: s.traits.Place, Failures: now.failures,
		PendingEvents: now.end.events - now.done.events, PendingBytes: now.end.bytes - now.done.bytes,
	}
	if now.end != now.done {
		status.LagSeconds = max(0, time.Since(now.oldest).Seconds())
	}
	if now.failure != nil {
		status.Error = now.failure.Error()
	}
	return status
}
