package spool

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/varve-io/varve/backends"
)

const (
	// loadBacklog is how far a load may run ahead of its uploads, so that it
	// needs no more local disk than the index takes.
	loadBacklog = 4 * batchBytes
	// loadPatience is the longest outage that a load sits out.
	loadPatience = time.Minute
)

var errUnfinished = errors.New("a restore into it has not finished, so it holds only a part of the backup; empty it, and restore again")

// Loader is a store that is being filled from a backup.
type Loader struct {
	*Store
	ctx context.Context
}

// Load begins to fill an empty store. From its first commit until Finish, the
// lease tells every other store that the place is incomplete.
func (s *Store) Load(ctx context.Context) *Loader { return &Loader{s, ctx} }

// Begin waits for the uploads to keep up.
func (l *Loader) Begin() (backends.Tx, error) {
	if !l.lease.restoring.Swap(true) {
		l.update(func() { l.state.urgent++ })
		if err := l.lease.renew(l.ctx, l.Store, false); err != nil {
			return nil, l.wrap(err)
		}
	}
	if err := l.catchUp(loadBacklog); err != nil {
		return nil, err
	}
	return l.Store.Begin()
}

// Finish returns once the place holds all that was committed.
func (l *Loader) Finish() error {
	if err := l.catchUp(0); err != nil || !l.lease.restoring.Swap(false) {
		return err
	}
	l.update(func() { l.state.urgent-- })
	return l.wrap(l.lease.renew(l.ctx, l.Store, false))
}

func (l *Loader) catchUp(backlog uint64) error {
	for start := l.progress(); start.end.bytes-start.done.bytes > backlog; start = l.progress() {
		waiting, cancel := context.WithTimeout(l.ctx, loadPatience)
		_ = l.await(waiting, func() bool { // the time running out is one of the outcomes
			return l.state.done != start.done || l.state.failure != nil && !Unreachable(l.state.failure)
		})
		cancel()
		if now := l.progress(); now.done == start.done {
			if err := cmp.Or(l.ctx.Err(), now.failure); err != nil {
				return err
			}
		}
	}
	return nil
}
