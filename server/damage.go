package server

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/server/replica"
	"github.com/varve-io/varve/server/storage/ledger"
)

const (
	// standingPoll is how often a damaged or rebuilt replica looks at its group.
	standingPoll = 50 * time.Millisecond
	// maxNamedDamage bounds the lines of one check.
	maxNamedDamage = 100
)

// tend sees a replica through damage: it lets a rebuilt one serve once it has
// joined, and rebuilds a damaged one once all its group is there to restore it.
// It rebuilds only once, as a failing disk would else fill up with copies.
func (s *Server) tend(r *running) {
	ctx, name := r.Closing(), r.settings.Name
	await := func(ready func() bool) bool {
		for !ready() {
			if !pause(ctx, standingPoll) {
				return false
			}
		}
		return true
	}
	if errors.Is(r.Withheld(), errRestoring) && await(func() bool { return r.replica.Status().Standing != membership.Joining }) {
		if err := r.endRestoring(ctx); err != nil && ctx.Err() == nil {
			s.log.Error("a rebuilt storage could not note that it is restored", "storage", name, "error", err)
		}
	}
	if r.scrubber == nil {
		return
	}
	for _, event := range []<-chan struct{}{s.ready, r.scrubber.Damaged().Done()} {
		select {
		case <-event:
		case <-ctx.Done():
			return
		}
	}
	restorable := func() bool { others, err := r.restorers(); return others > 0 && err == nil }
	if !restorable() {
		s.log.Error(`the storage is damaged, and waits for its group; if no other member is left, run "varve verify --repair"`, "storage", name)
	}
	if !await(restorable) {
		return
	}
	if _, again := s.rebuilt.LoadOrStore(name, true); again {
		s.log.Error(`the storage is damaged again: check its disk, and run "varve verify --repair"`, "storage", name)
		return
	}
	s.log.Error("the storage is damaged, and is rebuilt", "storage", name, "error", context.Cause(r.scrubber.Damaged()))
	if err := s.rebuild(r); err != nil && s.stopping.Err() == nil {
		s.log.Error("a damaged storage could not be rebuilt", "storage", name, "error", err)
	}
}

// restorers counts the other members of r's group. It fails if a rebuild would
// have to wait for one, or for r's volume.
func (r *running) restorers() (n int, err error) {
	if r.replica != nil {
		for _, p := range r.replica.Status().Peers {
			if p.Standing != membership.Member {
				continue
			}
			if n++; p.Agreement == alignment.Unreachable {
				err = fault.Unavailable.Errorf(`it is restored from node %v, which cannot be reached; start that, or "varve forget" it`, p.Node)
			}
		}
	}
	if r.spool != nil && r.spool.Unreachable() {
		err = fault.Unavailable.Errorf("its index is rebuilt from its volume, which cannot be reached")
	}
	return n, err
}

// check reads all of a storage, and reports what is damaged. A repair rebuilds
// a damaged store; a damaged value in an outside place is left to Verify.
func (s *Server) check(ctx context.Context, r *running, repair bool, emit func(replica.Report) error) error {
	if errors.Is(r.Withheld(), errRebuilding) {
		return fmt.Errorf("storage %s: %w", r.settings.Name, errRebuilding)
	}
	ctx, cancel := context.WithCancel(ctx)
	var pulse sync.WaitGroup
	defer pulse.Wait()
	defer cancel()
	var emitting sync.Mutex
	send := func(report replica.Report) error {
		emitting.Lock()
		defer emitting.Unlock()
		if report.Done {
			defer cancel()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return emit(report)
	}
	pulse.Go(func() {
		for pause(ctx, replica.ProgressPeriod) && send(replica.Report{}) == nil {
		}
	})

	last := replica.Report{Done: true}
	local, err := r.findDamage(ctx, func(damage error) error {
		if last.Findings++; last.Findings > maxNamedDamage {
			return nil
		}
		return send(replica.Report{Damage: damage.Error()})
	})
	if err == nil && local && repair {
		if _, err = r.restorers(); err == nil {
			err = s.rebuild(r)
		}
		last.Rebuilt = true
	}
	if err != nil {
		return fmt.Errorf("storage %s: %w", r.settings.Name, err)
	}
	return send(last)
}

// findDamage reports whether what it found lies in the local store.
func (r *running) findDamage(ctx context.Context, found func(error) error) (local bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.Closing(), func() { cancel(context.Cause(r.Closing())) })()
	err = r.ReadPart(func(snapshot *ledger.Snapshot) (err error) {
		var damage []error
		if r.scrubber != nil {
			damage, err = r.scrubber.Scrub(ctx)
		}
		if err == nil && len(damage) == 0 {
			if err = snapshot.CheckSums(ctx); errors.Is(err, backends.ErrCorrupt) {
				damage, err = []error{err}, nil
			}
		}
		for i := 0; i < len(damage) && err == nil; i++ {
			local, err = true, found(damage[i])
		}
		if err == nil && !local && r.spool != nil {
			err = snapshot.CheckValues(ctx, found)
		}
		return err
	})
	return local, err
}
