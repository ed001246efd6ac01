package spool

import (
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/backends"
)

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 5 * time.Second
	// tidyPeriod is how often an idle store does the work that was put off.
	tidyPeriod = 5 * time.Second
)

// uploadLoop drains the spool for as long as the store is open.
func (s *Store) uploadLoop() {
	var started time.Time
	for retry := firstRetry; s.alive.Err() == nil; {
		s.awaitBatch(started)
		started = time.Now()
		if err := s.report(s.step(s.alive, false)); err == nil {
			retry = firstRetry
			continue
		}
		s.awaitFor(retry, func() bool { return false })
		retry = min(2*retry, lastRetry)
	}
}

func (s *Store) awaitFor(d time.Duration, ready func() bool) {
	ctx, cancel := context.WithTimeout(s.alive, d)
	defer cancel()
	_ = s.await(ctx, ready) // the time running out is one of the outcomes
}

// awaitBatch lets changes gather until an interval after the last upload began.
func (s *Store) awaitBatch(last time.Time) {
	now := &s.state
	s.awaitFor(time.Until(last.Add(s.traits.Interval)), func() bool {
		return now.end.bytes-now.done.bytes >= batchBytes || now.end.events-now.done.events >= batchEvents ||
			now.urgent > 0 && now.end != now.done
	})
	s.awaitFor(time.Until(last.Add(tidyPeriod)), func() bool { return now.end != now.done })
}

// report shows the outcome of an attempt to reach the remote, and returns it.
func (s *Store) report(err error) error {
	if s.alive.Err() != nil {
		return err
	}
	var was error
	s.update(func() {
		if was, s.state.failure = s.state.failure, s.wrap(err); err != nil {
			s.state.failures++
		}
	})
	switch {
	case err != nil && (was == nil || errors.Is(err, backends.ErrUnavailable) != errors.Is(was, backends.ErrUnavailable)):
		s.log.Warn("the volume cannot be written; what is stored waits in the spool", "error", err)
	case err == nil && was != nil:
		s.log.Info("the volume can be written again")
	}
	return err
}

// step uploads one batch if there is one, and tidies up.
func (s *Store) step(ctx context.Context, hurry bool) error {
	s.remoteWork.Lock()
	defer s.remoteWork.Unlock()
	if err := s.lease.confirm(ctx, s); err != nil {
		return err
	}
	if now := s.progress(); !hurry && now.end.events-now.done.events < batchEvents {
		erasing, err := s.eraser.round(s)
		if err != nil {
			return err
		}
		if started := time.Now(); erasing {
			defer func() { s.eraser.rest(time.Since(started)) }()
		}
	}
	if now := s.progress(); now.end != now.done {
		if err := s.uploadBatch(ctx, now); err != nil {
			return err
		}
	}
	if err := s.lease.confirm(ctx, s); err != nil || s.options.ReadOnly {
		return err
	}
	return s.withCatalog(func(c *Catalog) error { return s.remote.Tidy(ctx, c, hurry) })
}

func (s *Store) uploadBatch(ctx context.Context, now state) error {
	var b *Batch
	var next progress
	if err := s.read(func(local backends.Reader) (err error) {
		if next, err = readProgress(local, nextSpace); err == nil {
			b, err = readBatch(local, now.done.position, next.position)
		}
		return err
	}); err != nil {
		return err
	}
	// The remote must never be ahead of the disk, and a second attempt must end
	// where the first did.
	if err := s.write(func(tx backends.Tx) { tx.SetIndex([]byte{nextSpace}, progress{position: b.Last}.append(nil)) }); err != nil {
		return err
	}
	if err := s.local.Sync(); err != nil {
		return err
	}
	if b.removes(s.progress().large) {
		if err := s.await(ctx, func() bool { return !s.viewedBefore(b.Last) }); err != nil {
			return err
		}
		if err := s.lease.confirm(ctx, s); err != nil {
			return err
		}
	}
	return s.withCatalog(func(c *Catalog) error {
		done, end := progress{b.Last, now.done.events + b.events, now.done.bytes + b.bytes}, s.progress().end
		behind := end.events-done.events >= batchEvents/2 || end.bytes-done.bytes >= batchBytes/2
		b.Local, b.Behind = c.local, behind && next.position == 0
		if err := errors.Join(s.remote.Upload(ctx, c, b), c.err); err != nil {
			return err
		}
		// A node that has taken the place meanwhile may not have seen the batch.
		if err := s.lease.confirm(ctx, s); err != nil {
			return err
		}
		return s.acknowledge(c, b, done)
	})
}

// viewedBefore needs s.mu.
func (s *Store) viewedBefore(position uint64) bool {
	for opened := range s.views {
		if opened < position {
			return true
		}
	}
	return false
}

// acknowledge drops a batch's chunks, and commits its catalog with that.
func (s *Store) acknowledge(c *Catalog, b *Batch, done progress) error {
	s.writing.Lock()
	local, err := s.local.Begin()
	if err == nil {
		var next []byte
		next, _ = local.Lookup(nil, chunkKey(nil, b.Last+1)) // only for the lag; the next batch reports a failure
		c.commit(local)
		for position := b.First; position <= b.Last; position++ {
			local.DropIndex(chunkKey(nil, position))
		}
		local.SetIndex([]byte{doneSpace}, done.append(nil))
		local.DropIndex([]byte{nextSpace})
		if err = local.Commit(); err == nil {
			s.update(func() {
				if s.state.done = done; len(next) > 0 {
					s.state.oldest = chunkTime(next)
				}
			})
		}
	}
	s.writing.Unlock()
	if err != nil {
		return err
	}
	return s.local.Sync()
}

// Drain waits until all earlier commits have been uploaded. It ends with the
// error of the first attempt that fails.
func (s *Store) Drain(ctx context.Context) error {
	if !s.uploads() {
		return nil
	}
	var start state
	s.update(func() { s.state.urgent++; start = s.state })
	defer s.update(func() { s.state.urgent-- })
	var failure error
	err := s.await(ctx, func() bool {
		if s.state.done.position >= start.end.position {
			return true
		}
		if s.state.failures > start.failures {
			failure = s.state.failure
		}
		return failure != nil
	})
	return errors.Join(err, failure)
}

// uploads is false for a store that could not put history anywhere. The little
// that its storage writes stays in the spool.
func (s *Store) uploads() bool { return !s.options.ReadOnly || !s.options.History }
