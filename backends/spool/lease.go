package spool

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/backends"
)

// FormatVersion is the version of what varve keeps in a remote place.
const FormatVersion = 1

const (
	defaultLeaseTime = 15 * time.Second
	// leasePatience bounds each exchange about the lease.
	leasePatience = 20 * time.Second
)

// ErrOwned reports a place that belongs to another store.
var ErrOwned = errors.New("in use by another storage")

// lease is the record in a place that says whose it is, and how it is laid out.
type lease struct {
	Format int `json:"format"`
	// Owner names a local store, and Run one process that opened it.
	Owner string `json:"owner"`
	Run   string `json:"run"`
	Host  string `json:"host"`
	// Expires is zero once the lease is released.
	Expires time.Time `json:"expires,omitzero"`
	// Term is how long it lasts, by any clock. Zero means the default.
	Term time.Duration `json:"term,omitzero"`
	// Restoring says that the place holds only a part of a backup.
	Restoring bool `json:"restoring,omitzero"`
	// Position is one that has been uploaded.
	Position    uint64 `json:"position"`
	StripPrefix string `json:"strip_prefix"`
	History     bool   `json:"history"`
	// Heritage is the owner's, as of some commit that has been uploaded.
	Heritage []byte `json:"heritage,omitempty"`

	version string
}

func (s *Store) readLease(ctx context.Context) (*lease, error) {
	text, version, err := s.remote.ReadLease(ctx)
	if err != nil || text == nil {
		return nil, err
	}
	l := &lease{version: version}
	switch err := json.Unmarshal(text, l); {
	case l.Format > FormatVersion:
		return nil, fmt.Errorf("it has format %d and this varve reads format %d; use a newer varve", l.Format, FormatVersion)
	case err != nil || l.Format != FormatVersion:
		return nil, corrupt("its lease")
	case l.Restoring && l.Owner != s.lease.owner:
		return nil, errUnfinished
	case l.StripPrefix != s.options.StripPrefix:
		return nil, prefixChanged(l.StripPrefix)
	case l.History && !s.options.History:
		return nil, ErrHasHistory
	}
	return l, nil
}

// ErrHasHistory refuses to open an archive as a latest storage.
var ErrHasHistory = errors.New(`it holds history, which history: "latest" would hide; use history: "all"`)

func prefixChanged(was string) error {
	return fmt.Errorf("its names were made with strip_prefix %q, and another would rename the keys; "+
		"keep that prefix, or export the data and import it into a new storage", was)
}

func (l *lease) owned() error {
	return fmt.Errorf("it is %w, on host %s; each storage, and each replica, needs a place of its own", ErrOwned, l.Host)
}

// leaseHolder keeps one store's lease.
type leaseHolder struct {
	// lost is set while the place is known not to be this store's.
	lost      atomic.Pointer[error]
	restoring atomic.Bool // see Loader

	mu      sync.Mutex
	owner   string
	run     string
	taken   bool      // this run has written the lease
	checked time.Time // when it was last seen to be ours
}

// mine reports whether l was left by this local store as it is now, rather than
// by another or by a later copy of it.
func (s *Store) mine(l *lease) bool {
	return l.Owner == s.lease.owner && l.Position <= s.progress().done.position
}

// write needs h.mu. Old may be nil.
func (h *leaseHolder) write(ctx context.Context, s *Store, old *lease, release bool) error {
	host, _ := os.Hostname() // only for messages
	h.run = cmp.Or(h.run, rand.Text())
	l := lease{
		Format: FormatVersion, Owner: h.owner, Run: h.run, Host: host, Position: s.progress().done.position,
		StripPrefix: s.options.StripPrefix, History: s.options.History,
		Term: s.options.LeaseTime, Restoring: h.restoring.Load(),
	}
	if old != nil {
		l.Position, l.Heritage, l.version = max(l.Position, old.Position), old.Heritage, old.version
	}
	if uploaded := s.heritage.uploaded(s.progress().done.position); uploaded != nil {
		l.Heritage = uploaded
	}
	if !release {
		l.Expires = time.Now().Add(s.options.LeaseTime).UTC()
	}
	text, err := json.Marshal(l)
	if err == nil {
		err = s.remote.WriteLease(ctx, append(text, '\n'), l.version)
	}
	h.taken = h.taken || err == nil
	return err
}

// renew checks that the lease is still this store's, and writes it again.
func (h *leaseHolder) renew(ctx context.Context, s *Store, release bool) error {
	ctx, cancel := context.WithTimeout(ctx, leasePatience)
	defer cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	started := time.Now()
	var l *lease
	var err error
	if !h.taken {
		err = s.remote.Prepare(ctx, false)
	}
	if err == nil {
		l, err = s.readLease(ctx)
	}
	switch {
	case err != nil:
		return err
	case l == nil:
		// It may come back, as a mount does, so writes still go to the spool.
		return s.leaseMissing()
	case h.taken && l.Run != h.run || !h.taken && !s.mine(l):
		err = fmt.Errorf("%w; a restart takes it back once that has stopped", l.owned())
		h.lost.Store(&err)
		return err
	}
	if err = h.write(ctx, s, l, release); err == nil {
		h.lost.Store(nil)
		h.checked = started
	}
	return err
}

func (s *Store) leaseMissing() error {
	return fmt.Errorf("it lacks the lease of the index in %s: it was emptied, or is not the same place. "+
		"Bring it back, or move that folder away to start from what the place holds now", s.options.Dir)
}

// confirm makes sure that nobody else can have taken the place yet.
func (h *leaseHolder) confirm(ctx context.Context, s *Store) error {
	h.mu.Lock()
	// The monotonic clock stands still while the machine sleeps.
	fresh := max(time.Since(h.checked), time.Since(h.checked.Round(0))) < s.options.LeaseTime/2 && h.lost.Load() == nil
	h.mu.Unlock()
	if fresh || s.options.ReadOnly {
		return nil
	}
	return h.renew(ctx, s, false)
}

// renewLoop keeps the lease through long uploads and restores.
func (s *Store) renewLoop() {
	ticker := time.NewTicker(s.options.LeaseTime / 3)
	defer ticker.Stop()
	for {
		select {
		case <-s.alive.Done():
			return
		case <-ticker.C:
			if err := s.lease.renew(s.alive, s, false); err != nil {
				_ = s.report(err)
			}
		}
	}
}

// awaitLease returns the lease once it has been released, or has stayed as it is
// for a whole term. It fails as soon as its owner shows life. The time of expiry
// proves nothing, since the two clocks may differ.
func (s *Store) awaitLease(ctx context.Context, l *lease) (*lease, error) {
	if l.Expires.IsZero() {
		return l, nil
	}
	wait := cmp.Or(l.Term, defaultLeaseTime)
	s.log.Info("waiting for the lease of the last owner to run out", "host", l.Host, "seconds", int(wait.Seconds()))
	for end := time.Now().Add(wait); time.Now().Before(end); {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(min(time.Until(end), s.options.LeaseTime/15)):
		}
		now, err := s.readLease(ctx)
		switch {
		case err != nil || now == nil || now.Expires.IsZero():
			return now, err
		case !now.Expires.Equal(l.Expires):
			return nil, now.owned()
		}
	}
	return l, nil
}

// Unreachable reports whether err is an outage, rather than a refusal.
func Unreachable(err error) bool {
	return errors.Is(err, backends.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)
}
