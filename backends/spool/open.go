package spool

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/folder"
	"github.com/varve-io/varve/backends/pebble"
)

// The folders in a store's directory.
const (
	indexFolder = "index"
	// formerPrefix starts the name of an index that a later owner of the place
	// has outdated, while its spool still has to be merged.
	formerPrefix = "former-"
	trashFolder  = "trash"
)

const (
	// startPatience is how long a start waits for a service that it can do without.
	startPatience = 3 * time.Second
	// closePatience is how long Close goes on uploading.
	closePatience = 8 * time.Second
	// readOnlyAttempts is how often a read-only store starts its rebuild.
	readOnlyAttempts = 8
)

// Options describe a store.
type Options struct {
	Storage
	// Dir holds the index and the spool.
	Dir string
	// LeaseTime is how long a place stays with an owner that has died. Zero
	// means 15 s.
	LeaseTime time.Duration
	// Logger is nil for slog's default.
	Logger *slog.Logger
}

// Open opens the store. It needs the remote only if Dir is empty, and then
// rebuilds the index from it.
func Open(ctx context.Context, remote Remote, options Options) (*Store, error) {
	s, err := newStore(remote, options)
	if err != nil {
		return nil, err
	}
	s.putOff.Store(true)
	id, err := s.openLocal()
	if err == nil {
		err = s.wrap(s.connect(ctx, id))
	}
	if err != nil {
		s.stop()
		s.workers.Wait()
		if s.lease.taken {
			_ = s.lease.renew(context.WithoutCancel(ctx), s, true) // or else it runs out
		}
		if remote.Close(); s.local != nil {
			err = errors.Join(err, s.local.Close())
		}
		return nil, err
	}
	if s.uploads() {
		s.workers.Go(s.uploadLoop)
	}
	return s, nil
}

func newStore(remote Remote, options Options) (*Store, error) {
	options.LeaseTime = cmp.Or(options.LeaseTime, defaultLeaseTime)
	s := &Store{options: options, remote: remote, traits: remote.Traits(), views: map[uint64]int{}}
	s.log = cmp.Or(options.Logger, slog.Default()).With("place", s.traits.Place)
	s.alive, s.stop = context.WithCancel(context.Background())
	if err := folder.Claim(vfs.Default, options.Dir, s.traits.Volume); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Store) path(name string) string { return filepath.Join(s.options.Dir, name) }

func (s *Store) openLocal() (id identity, err error) {
	name := indexFolder
	if s.early {
		name = earlyFolder
	}
	if s.local, err = pebble.Open(s.path(name), pebble.Options{Logger: s.log}); err != nil {
		return id, err
	}
	var now state
	err = s.read(func(r backends.Reader) error {
		var errs [5]error
		var large, next []byte
		id, errs[0] = readIdentity(r)
		now.end, errs[1] = readProgress(r, endSpace)
		now.done, errs[2] = readProgress(r, doneSpace)
		large, errs[3] = r.Lookup(nil, []byte{largeSpace})
		if next, errs[4] = r.Lookup(nil, chunkKey(nil, now.done.position+1)); len(next) > 0 {
			now.oldest = chunkTime(next)
		}
		now.large = len(large) > 0
		return errors.Join(errs[:]...)
	})
	s.update(func() { s.state = now })
	s.lease.owner = id.Owner
	return id, err
}

// discardLocal closes the index and removes it. If keep is set, it only moves it.
func (s *Store) discardLocal(keep bool) error {
	target := s.path(trashFolder)
	err := errors.Join(s.local.Close(), os.RemoveAll(target))
	if s.local = nil; err != nil {
		return err
	}
	if keep {
		target = s.path(formerPrefix + rand.Text())
	}
	if err := os.Rename(s.path(indexFolder), target); err != nil {
		return err
	}
	return errors.Join(folder.Sync(vfs.Default, s.options.Dir), os.RemoveAll(s.path(trashFolder)))
}

// connect takes the lease, and rebuilds the index unless it is up to date.
func (s *Store) connect(ctx context.Context, id identity) error {
	// An index that was built to be read only has no claim to the place.
	usable, patience := id.Built && (id.Owner != "" || s.options.ReadOnly), leasePatience
	if usable {
		patience = startPatience
		if id.StripPrefix != s.options.StripPrefix {
			return prefixChanged(id.StripPrefix)
		}
	}
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var l *lease
	err := s.remote.Prepare(brief, !usable && !s.options.ReadOnly)
	if err == nil {
		l, err = s.readLease(brief)
	}
	now := s.progress()
	switch {
	case usable && Unreachable(err):
		_ = s.report(err)
	case err != nil:
		return err
	case s.options.ReadOnly && id.Owner != "" && now.end != now.done:
		return errors.New("the spool holds writes that were not uploaded; start once without read_only")
	case s.options.ReadOnly:
		// The owner may tidy away what is being read.
		err = ErrMoved
		for i := 0; i < readOnlyAttempts && errors.Is(err, ErrMoved); i++ {
			err = s.rebuild(ctx, id, l)
		}
		return err
	case usable && l == nil:
		return s.leaseMissing()
	case !usable || !s.mine(l):
		return s.rebuild(ctx, id, l)
	default:
		if err := s.report(s.lease.renew(brief, s, false)); err != nil && !Unreachable(err) {
			return err
		}
	}
	if !s.options.ReadOnly {
		s.workers.Go(s.renewLoop)
	}
	return nil
}

// rebuild replaces the index with one made from the remote. A read-only store
// has no owner's name, and takes no lease.
func (s *Store) rebuild(ctx context.Context, was identity, l *lease) (err error) {
	id := identity{StripPrefix: s.options.StripPrefix}
	if !s.options.ReadOnly {
		if id.Owner = was.Owner; was.Built || was.Owner == "" {
			id.Owner = rand.Text()
		}
		if l != nil && (l.Owner != was.Owner || was.Built) {
			if l, err = s.awaitLease(ctx, l); err != nil {
				return err
			}
		}
	}
	if was != (identity{}) || s.options.ReadOnly {
		now := s.progress()
		if err := s.discardLocal(was.Built && was.Owner != "" && now.end != now.done); err != nil {
			return err
		}
		if _, err := s.openLocal(); err != nil {
			return err
		}
	}
	if err := errors.Join(s.write(id.write), s.local.Sync()); err != nil {
		return err
	}
	if s.lease.owner = id.Owner; !s.options.ReadOnly {
		if err := s.lease.write(ctx, s, l, false); err != nil {
			return err
		}
		s.workers.Go(s.renewLoop)
	}
	if err := s.restore(ctx, id, l); err != nil {
		return fmt.Errorf("rebuild the index: %w", err)
	}
	return s.lease.confirm(ctx, s)
}

// DestroyOnClose makes Close remove the data, remote and local.
func (s *Store) DestroyOnClose() { s.doomed = true }

// Close uploads what it can in a few seconds, and releases the lease. The rest
// stays in the spool for the next start, which is no error.
func (s *Store) Close() error {
	if s.closed.Swap(true) {
		return backends.ErrClosed
	}
	if s.early {
		return s.closeEarly()
	}
	defer s.remote.Close()
	s.following.halt()
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	failure := s.progress().failure
	if failure == nil && !s.doomed {
		failure = s.Drain(ctx)
	}
	s.stop()
	s.workers.Wait()
	if s.doomed && !s.options.ReadOnly {
		return s.destroy()
	}
	if failure == nil && !s.options.ReadOnly {
		failure = s.step(ctx, true)
	}
	if !s.options.ReadOnly {
		ctx, cancel := context.WithTimeout(context.Background(), startPatience)
		defer cancel()
		failure = cmp.Or(failure, s.lease.renew(ctx, s, true))
	}
	if failure != nil {
		s.log.Warn("stopping with work left for the next start", "spooled_events", s.Status().PendingEvents, "error", failure)
	}
	return s.local.Close()
}

func (s *Store) destroy() error {
	ctx := context.Background()
	err := s.lease.renew(ctx, s, false)
	if err == nil {
		err = s.remote.Destroy(ctx)
	}
	if err != nil {
		return errors.Join(s.wrap(fmt.Errorf("on_closure: %w", err)), s.local.Close())
	}
	return s.discardLocal(false)
}
