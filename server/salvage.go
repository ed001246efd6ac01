package server

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/backends/ordered"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/server/config"
	"github.com/varve-io/varve/server/replica"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
)

// Neither a damaged block of Pebble's nor a damaged page of bbolt's can be
// written over. So a damaged store is rebuilt: what can be read is merged into
// a new one, which takes the old one's seat under a new id and pulls the rest.

// restoringState is set in a rebuilt ledger until it has pulled what it lost.
const restoringState = "restoring"

var errStopping = fault.Unavailable.Errorf("the server is stopping")

// rebuild takes a running storage off the network, and starts it again on a
// rebuilt store, or on the old one if that fails.
func (s *Server) rebuild(r *running) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	others := slices.Clone(s.running())
	if s.closed || take(&others, func(other *running) bool { return other == r }) == nil {
		return fault.Unavailable.Errorf("storage %s was replaced meanwhile; try again", r.settings.Name)
	}
	stand, err := s.standIn(r)
	if err != nil {
		return err
	}
	s.publish(others, []*running{stand})
	if err := r.stop(); err != nil {
		s.log.Warn("a damaged storage did not close cleanly", "error", err)
	}
	err = s.salvage(&r.settings)
	next, failure := s.start(r.settings)
	if failure != nil {
		return errors.Join(err, failure)
	}
	s.publish(others, []*running{next})
	return errors.Join(err, stand.stop())
}

var errRebuilding = fault.Unavailable.Errorf("it was damaged, and is being rebuilt")

// refusing is a store that takes nothing.
type refusing struct{ backends.Store }

func (refusing) Admit(*backends.Event) error { return errRebuilding }

// standIn fails what is asked of r during its rebuild, which would otherwise
// look absent or stored. Gets and plain puts are left to r's replicas, if any.
func (s *Server) standIn(r *running) (_ *running, err error) {
	stand := &running{settings: r.settings}
	stand.settings.Volume.Destroy = false
	if stand.Storage, err = storage.Open(r.settings.Config, refusing{memory.Open()}, s.clock, s.log); err != nil {
		return nil, err
	}
	stand.Withhold(errRebuilding)
	host, err := s.quorums.Host(stand.Storage)
	if err == nil {
		stand.services = append(stand.services, host)
		if others, _ := r.restorers(); others == 0 {
			err = stand.Attach(s.session)
		}
	}
	if err != nil {
		return nil, errors.Join(err, stand.stop())
	}
	return stand, nil
}

// salvageAtStart rebuilds a store that damage keeps from opening, if a replica
// can restore it or the operator has asked for that.
func (s *Server) salvageAtStart(settings *config.Storage, damage error) error {
	if s.config.Load().Salvage {
		return s.salvage(settings)
	}
	if settings.Replication != nil && !isSpooled(settings) && s.legacyOf(settings).HasReplicas() {
		s.log.Error("the storage is too damaged to open, and is rebuilt", "storage", settings.Name, "error", damage)
		return s.salvage(settings)
	}
	return fmt.Errorf("%w; start once with --salvage to keep what can be read, or restore a backup", damage)
}

func isSpooled(settings *config.Storage) bool { return openers[settings.Volume.Backend].early != nil }

func (s *Server) openStore(settings config.Storage, dir string) (backends.Store, error) {
	settings.Volume.Dir = dir
	return openers[settings.Volume.Backend].open(s.stopping, &settings, s.log.With("storage", settings.Name))
}

func (s *Server) legacyOf(settings *config.Storage) replica.Legacy {
	store, err := s.openStore(*settings, settings.Volume.Dir)
	if err != nil {
		return replica.Legacy{}
	}
	defer store.Close()
	return replica.LegacyOf(store)
}

// salvage rebuilds a closed store.
func (s *Server) salvage(settings *config.Storage) error {
	if isSpooled(settings) {
		return s.reindex(settings)
	}
	folders := swapOf(settings.Volume.Dir)
	damaged, err := s.openStore(*settings, folders.dir)
	if err != nil {
		return fmt.Errorf("%w; none of it can be read: move that folder away to start empty, or restore a backup", err)
	}
	var damage []error
	if err = folders.tidy(); err == nil {
		damage, err = s.copyReadable(settings, damaged, folders.draft)
	}
	_ = damaged.Close() // it may repeat the damage
	var aside string
	if err == nil {
		aside, err = folders.commit()
	}
	if err != nil {
		return errors.Join(fmt.Errorf("rebuild %s: %w", folders.dir, err), folders.tidy())
	}
	for _, lost := range damage {
		s.log.Warn("a rebuilt store is without what was damaged", "storage", settings.Name, "error", lost)
	}
	s.log.Warn("a damaged store has been rebuilt, and can be removed", "storage", settings.Name, "folder", aside)
	return nil
}

func (s *Server) copyReadable(settings *config.Storage, damaged backends.Store, dir string) (damage []error, err error) {
	empty, err := s.openStore(*settings, dir)
	if err != nil {
		return nil, err
	}
	l, err := ledger.Salvage(damaged, empty, settings.LedgerSettings(), func(visit func(*backends.Event) error) (err error) {
		damage, err = ordered.Salvage(s.stopping, damaged, visit)
		return err
	})
	if err == nil {
		err = bequeath(l, replica.LegacyOf(damaged))
	}
	return damage, errors.Join(err, empty.Close())
}

// reindex rebuilds the local part of a spooled store from its place.
func (s *Server) reindex(settings *config.Storage) error {
	legacy := s.legacyOf(settings)
	if err := spool.RetireIndex(settings.Volume.Dir); err != nil {
		return err
	}
	store, err := s.openStore(*settings, settings.Volume.Dir)
	if err != nil {
		return err
	}
	l, err := ledger.Open(store, settings.LedgerSettings())
	if err == nil {
		err = bequeath(l, legacy)
	}
	return errors.Join(err, store.Close())
}

func bequeath(l *ledger.Ledger, legacy replica.Legacy) error {
	return errors.Join(legacy.PassTo(l), l.SetState(restoringState, []byte{1}))
}

var errRestoring = fault.Unavailable.Errorf("it was damaged, and has not yet pulled what it lost from its replicas")

// withholdUntilRestored keeps the keys that a rebuild lost from looking absent.
func (r *running) withholdUntilRestored() error {
	restoring, err := r.Ledger().State(restoringState)
	if len(restoring) > 0 && r.settings.Replication != nil && r.Withheld() == nil {
		r.Withhold(errRestoring)
	}
	return err
}

func (r *running) endRestoring(ctx context.Context) error {
	r.Withhold(nil)
	return r.Do(ctx, func(l *ledger.Ledger) error { return l.SetState(restoringState, nil) })
}
