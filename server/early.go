package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/server/storage"
)

// A storage whose place must be read, and cannot be reached, starts on an early
// store (spool.OpenEarly). It takes writes and withholds reads. Once the place
// opens, the real storage goes on the network beside it, also withholding, so
// that there is no moment without a subscriber or an error reply. The early one
// then closes, and the real one merges its spool, as any start does that finds
// one. Only after that does it answer, align and count in quorums.

const (
	firstReopen = 250 * time.Millisecond
	lastReopen  = 5 * time.Second
	// changePoll is how often a takeover looks whether it may change the storages.
	changePoll = 10 * time.Millisecond
)

var errMerging = fault.Unavailable.Errorf("it is merging the writes from before its volume could be read")

// takeover is the goroutine that replaces an early storage with the real one.
type takeover struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (t *takeover) halt() {
	if t != nil {
		t.cancel()
		<-t.done
	}
}

// startEarly opens r although its place is out of reach.
func (s *Server) startEarly(r *running, outage error) (err error) {
	open := openers[r.settings.Volume.Backend].early
	if r.spool, err = open(&r.settings, s.log.With("storage", r.settings.Name)); err != nil {
		return err
	}
	if r.Storage, err = storage.Open(r.settings.Config, r.spool, s.clock, s.log); err == nil {
		s.unread(r, outage)
	}
	return err
}

// unread tells askers, the status and the log why r's place is still unread.
func (s *Server) unread(r *running, cause error) {
	was, now := r.Withheld(), fault.Unavailable.Errorf("its volume has not been read yet: %v", cause)
	// The text of an outage varies from try to try, and is logged once.
	if was == nil || was.Error() != now.Error() && !spool.Unreachable(cause) {
		s.log.Warn("the volume cannot be read; writes wait in the spool, and gets fail, until it can", "storage", r.settings.Name, "error", cause)
	}
	r.Withhold(now)
	r.spool.Failed(cause)
}

func (s *Server) startTakeover(early *running) {
	ctx, cancel := context.WithCancel(context.Background())
	early.takeover = &takeover{cancel, make(chan struct{})}
	go func() {
		defer close(early.takeover.done)
		defer cancel()
		select {
		case <-s.ready:
			s.takeOver(ctx, early)
		case <-ctx.Done():
		}
	}()
}

func (s *Server) takeOver(ctx context.Context, early *running) {
	var next *running
	if !persist(ctx, func(err error) { s.unread(early, err) }, func() (err error) {
		next, err = s.succeed(ctx, early)
		return err
	}) {
		return
	}
	failed := func(err error) {
		next.Withhold(fault.Unavailable.Errorf("the writes from before its volume could be read are not merged: %v", err))
		s.log.Error("the writes from before the volume could be read are kept, but not merged", "storage", next.settings.Name, "error", err)
	}
	if !persist(ctx, failed, func() error { return s.follow(ctx, next) }) {
		return
	}
	if err := s.exchange(ctx, next, func() (*running, error) {
		whole, listing := *next, next.services[len(next.services)-1]
		whole.services, whole.takeover = slices.Clone(next.services[:len(next.services)-1]), nil
		whole.Withhold(nil)
		s.log.Info("the volume has been read, and the early writes are merged", "storage", whole.settings.Name)
		return &whole, errors.Join(s.replicate(&whole), listing.Close())
	}); err != nil && ctx.Err() == nil {
		s.log.Error("the storage could not join its replicas", "storage", next.settings.Name, "error", err)
	}
}

// succeed opens the real storage, and puts it in the early one's place.
func (s *Server) succeed(ctx context.Context, early *running) (*running, error) {
	next := &running{settings: early.settings, takeover: early.takeover}
	if err := s.openStorage(ctx, next); err != nil {
		return nil, err
	}
	next.Withhold(errMerging)
	if err := s.exchange(ctx, early, func() (*running, error) {
		if err := s.attach(next); err != nil {
			return nil, err
		}
		// Samples that were routed to the early one alone arrive meanwhile.
		if err := errors.Join(early.Flush(ctx), early.close()); err != nil {
			s.log.Error("the early spool did not close cleanly", "error", err)
		}
		return next, nil
	}); err != nil {
		return nil, errors.Join(err, next.close())
	}
	return next, nil
}

// exchange replaces old with what change returns, unless that is nil. Whoever
// stops old may hold s.changing while it waits for the caller, so the lock is
// only tried.
func (s *Server) exchange(ctx context.Context, old *running, change func() (*running, error)) error {
	for !s.changing.TryLock() {
		if !pause(ctx, changePoll) {
			return ctx.Err()
		}
	}
	if s.closed {
		s.changing.Unlock()
		<-ctx.Done()
		return ctx.Err()
	}
	defer s.changing.Unlock()
	next, err := change()
	if next != nil {
		s.publish(slices.DeleteFunc(slices.Clone(s.running()), func(r *running) bool { return r == old }), []*running{next})
	}
	return err
}

// persist repeats try until it succeeds, and reports false if ctx ends first.
func persist(ctx context.Context, failed func(error), try func() error) bool {
	for wait := firstReopen; ; wait = min(2*wait, lastReopen) {
		err := try()
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		if failed(err); !pause(ctx, wait) {
			return false
		}
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
