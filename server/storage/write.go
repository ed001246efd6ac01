package storage

import (
	"context"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/storage/ledger"
)

// Reasons for which a write is refused, besides those of the volume and ledger.
var (
	ErrReadOnly = fault.Denied.Errorf("the storage is read-only")
	ErrStalled  = fault.Unavailable.Errorf("the volume has made no progress for %v", stallTimeout)
)

// receive takes a plain publication. Its sender is not told of a refusal, so
// each one is counted and logged.
func (s *Storage) receive(sample *netcore.Sample) {
	if sample.From == s.ignored.Load() {
		return
	}
	e := EventOf(sample)
	now := e.Timestamp.Time
	if e.Timestamp.IsZero() {
		e.Timestamp = s.clock.Now()
		now = e.Timestamp.Time
	} else if s.config.TTL > 0 {
		now = s.clock.Physical()
	}
	err := s.ledger.Admit(&e, now)
	lasting := sample.From.Lasting(e.Payload)
	if lasting {
		e.Payload = nil
		e = e.Clone()
		e.Payload = sample.Payload
	}
	if err == nil {
		err = s.queue.addSample(&e, sample.From.Face, lasting)
	}
	if err != nil {
		s.drop(1, err)
	} else if !sample.Source.ID.IsZero() {
		s.recoverer.Observe(sample.Key, sample.Source, e.Timestamp)
	}
}

// Ignore makes the storage pass over the publications of one local session,
// whose owner submits them itself. Nil ends that.
func (s *Storage) Ignore(from *netcore.Origin) { s.ignored.Store(from) }

func (s *Storage) drop(events int, cause error) {
	s.counters.dropped.Add(uint64(events))
	s.counters.lastError.Store(new(cause.Error()))
	s.log.Warn("samples were not stored", "error", cause)
}

// Admit reports why the storage would refuse e.
func (s *Storage) Admit(e *backends.Event) error {
	err := keyexpr.Validate(e.Key)
	switch {
	case err != nil:
		err = fault.Invalid.Errorf("%w", err)
	case s.config.ReadOnly:
		err = ErrReadOnly
	case !keyexpr.Intersects(s.config.KeyExpr, e.Key):
		err = fault.Invalid.Errorf("%q lies outside %q", e.Key, s.config.KeyExpr)
	case e.Timestamp.IsZero() || e.Timestamp.Before(e.Base) || e.IsWildcard() && !e.Base.IsZero():
		err = fault.Invalid.Errorf("the event on %q has no valid timestamp", e.Key)
	default:
		err = s.ledger.Admit(e, s.clock.Physical())
	}
	return s.wrap(err)
}

// Submit merges events, and calls done once they are on disk, together with all
// that the storage had received before. It copies the events, and waits while
// the queue is full. If one event is refused, none is taken. done is called
// exactly once, perhaps before Submit returns, and must not block.
func (s *Storage) Submit(events []backends.Event, done func(error)) {
	s.submit(events, waiter{done: done})
}

// Adopt is Submit for events whose keys and values will never change, which
// saves copying the large ones.
func (s *Storage) Adopt(events []backends.Event, done func(error)) {
	s.submit(events, waiter{done: done, lasting: true})
}

// Receive is Adopt for events that stand in for their publication. Their sender
// may never hear of a refusal, so it is counted as a drop.
func (s *Storage) Receive(events []backends.Event, done func(error)) {
	if err := s.offer(events, waiter{done: done, lasting: true}); err != nil {
		s.drop(len(events), err)
		done(err)
	}
}

func (s *Storage) submit(events []backends.Event, w waiter) {
	if err := s.offer(events, w); err != nil {
		w.done(err)
	}
}

// offer queues the events, or returns why it does not.
func (s *Storage) offer(events []backends.Event, w waiter) error {
	for i := range events {
		if err := s.Admit(&events[i]); err != nil {
			return err
		}
		// What is written here next must win over what is held here. A clock
		// beyond the drift limit is not followed.
		_ = s.clock.Observe(events[i].Timestamp)
	}
	return s.wrap(s.queue.add(events, w))
}

func (s *Storage) enqueue(w waiter) {
	if err := s.queue.add(nil, w); err != nil {
		w.done(s.wrap(err))
	}
}

// await starts something that calls done once, and waits for that.
func await(ctx context.Context, start func(done func(error))) error {
	result := make(chan error, 1)
	start(func(err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Write is Submit, waiting for the result.
func (s *Storage) Write(ctx context.Context, events ...backends.Event) error {
	return await(ctx, func(done func(error)) { s.Submit(events, done) })
}

// WriteAdopted is Adopt, waiting for the result.
func (s *Storage) WriteAdopted(ctx context.Context, events []backends.Event) error {
	return await(ctx, func(done func(error)) { s.Adopt(events, done) })
}

// Flush waits until all that the storage has received is on disk.
func (s *Storage) Flush(ctx context.Context) error { return s.Write(ctx) }

// AfterSync calls done once all that could be read before the call is on disk;
// at once if it already is.
func (s *Storage) AfterSync(done func(error)) {
	if s.syncer.clean() {
		done(nil)
		return
	}
	s.Submit(nil, done)
}

// Do runs job as the ledger's one writer, after all that was received before,
// and returns once what it wrote is on disk. No sample is merged meanwhile.
func (s *Storage) Do(ctx context.Context, job func(*ledger.Ledger) error) error {
	return await(ctx, func(done func(error)) { s.enqueue(waiter{job: job, done: done}) })
}

// Behind reports whether samples from this face (netcore.Origin) are still on
// their way to being visible.
func (s *Storage) Behind(face uint64) bool { return s.queue.holdsFrom(face) }

// CatchUp waits until the samples received from this face can be read.
func (s *Storage) CatchUp(ctx context.Context, face uint64) error {
	if !s.Behind(face) {
		return nil
	}
	return await(ctx, func(done func(error)) { s.enqueue(waiter{visibleOnly: true, done: done}) })
}
