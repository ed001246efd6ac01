package spool

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// Merge passes events through the storage's merge rule and into this store, and
// returns once they are on disk. It leaves out those that the storage refuses.
type Merge func(ctx context.Context, events []backends.Event) error

// follower is the goroutine that looks for a Watcher's changes.
type follower struct {
	stop context.CancelFunc
	done sync.WaitGroup
}

func (f *follower) halt() {
	if f.stop != nil {
		f.stop()
		f.done.Wait()
	}
}

// Follow merges what only the storage can: the spool of an index that Open had
// to replace, and what other programs have changed in the place. It goes on
// looking for such changes until Close. Call it once, before serving.
func (s *Store) Follow(ctx context.Context, merge Merge) error {
	if err := s.mergeFormer(ctx, merge); err != nil {
		return err
	}
	watcher, ok := s.remote.(Watcher)
	if !ok || !s.uploads() {
		return nil
	}
	// look returns the pause that leaves all but a twentieth of the time to uploads.
	look := func(ctx context.Context) time.Duration {
		started := time.Now()
		if err := s.adopt(ctx, watcher, merge); err != nil && ctx.Err() == nil && s.progress().failure == nil {
			s.log.Warn("the volume could not be searched for changes", "error", err)
		}
		return max(s.traits.Poll, 20*min(time.Since(started), time.Minute))
	}
	var pause time.Duration
	if s.traits.Near && s.progress().failure == nil {
		pause = look(ctx)
	}
	ctx, s.following.stop = context.WithCancel(s.alive)
	s.following.done.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
				pause = look(ctx)
			}
		}
	})
	return nil
}

func (s *Store) adopt(ctx context.Context, watcher Watcher, merge Merge) (err error) {
	for more := true; more; {
		var events []backends.Event
		if events, more, err = s.changes(ctx, watcher); err == nil && len(events) > 0 {
			if err = merge(ctx, events); err == nil {
				events, err = nil, s.Drain(ctx)
			}
		}
		if len(events) > 0 {
			watcher.Rewind()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) changes(ctx context.Context, watcher Watcher) (events []backends.Event, more bool, err error) {
	for interrupted := true; interrupted && err == nil; {
		s.remoteWork.Lock()
		err = s.withCatalog(func(c *Catalog) error {
			// What half an upload has written would look like another program's work.
			next, err := readProgress(c.local, nextSpace)
			if interrupted = next.position > 0; err != nil || interrupted {
				return err
			}
			if events, more, err = watcher.Changes(ctx, c); err != nil || len(events) == 0 || s.options.ReadOnly {
				return err
			}
			// So would an unmounted folder, or the work of a new owner.
			return s.lease.renew(ctx, s, false)
		})
		s.remoteWork.Unlock()
		if interrupted && err == nil {
			err = s.Drain(ctx)
		}
	}
	return events, more, err
}

// mergeFormer merges what an outdated or early index had not uploaded, and removes it.
func (s *Store) mergeFormer(ctx context.Context, merge Merge) error {
	entries, err := os.ReadDir(s.options.Dir)
	if err != nil || s.options.ReadOnly {
		return err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), formerPrefix) {
			continue
		}
		dir, trash := s.path(entry.Name()), s.path(trashFolder)
		s.log.Info("merging writes that were spooled before the volume was last read")
		former, err := pebble.Open(dir, pebble.Options{Logger: s.log})
		damaged := errors.Is(err, backends.ErrCorrupt)
		if err == nil {
			err = (&Store{local: former}).read(func(r backends.Reader) error { return s.replay(ctx, r, merge) })
			damaged = err != nil && former.(backends.Scrubber).Damaged().Err() != nil && errors.Is(err, backends.ErrCorrupt)
			err = errors.Join(err, former.Close())
		}
		if damaged {
			err = s.keepDamaged(dir, err)
		} else if err == nil {
			err = errors.Join(os.RemoveAll(trash), os.Rename(dir, trash), os.RemoveAll(trash))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// replay merges a spool's events, in steps of about replayBytes.
func (s *Store) replay(ctx context.Context, r backends.Reader, merge Merge) error {
	const replayBytes = 1 << 20
	var events []backends.Event
	size := 0
	for entry, err := range r.Index([]byte{chunkSpace}, []byte{chunkSpace + 1}) {
		var outside error
		if err == nil {
			err = eachOperation(bytes.Clone(entry.Value), func(op *operation) bool {
				if op.code&(opRecord|opHistory|opWildcard) == 0 {
					return true
				}
				if !keyexpr.Intersects(s.options.KeyExpr, op.event.Key) {
					outside = fmt.Errorf("the spooled key %q lies outside key_expr %q; widen key_expr", op.event.Key, s.options.KeyExpr)
				}
				events = append(events, op.event)
				return outside == nil
			})
		}
		if outside != nil {
			return outside
		} else if err != nil {
			return cmp.Or(merge(ctx, events), err)
		}
		if size += len(entry.Value); size >= replayBytes {
			if err := merge(ctx, events); err != nil {
				return err
			}
			events, size = nil, 0
		}
	}
	return merge(ctx, events)
}
