package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/server/config"
	"github.com/varve-io/varve/server/replica"
	"github.com/varve-io/varve/server/storage"
)

// running is an open storage, with all that serves it.
type running struct {
	*storage.Storage
	settings config.Storage
	// created are the folders that opening it made, deepest first.
	created []string
	// services are closed before the storage, the last first.
	services []io.Closer
	replica  *replica.Replica  // nil without replication
	scrubber backends.Scrubber // its store
	spool    *spool.Store      // nil unless the volume has one
	takeover *takeover         // nil unless it started before its place was read
}

func (s *Server) running() []*running { return *s.storages.Load() }

// Storages returns the open storages, in the order of their names.
func (s *Server) Storages() []*storage.Storage {
	var all []*storage.Storage
	for _, r := range s.running() {
		all = append(all, r.Storage)
	}
	return all
}

func (s *Server) start(settings config.Storage) (*running, error) {
	folders := swapOf(settings.Volume.Dir)
	if err := folders.resume(); err != nil {
		return nil, fmt.Errorf("storage %s: %w", settings.Name, err)
	}
	r := &running{settings: settings, created: missingFolders(settings.Volume.Dir)}
	err := s.openStorage(context.Background(), r)
	if errors.Is(err, backends.ErrCorrupt) {
		if err = s.salvageAtStart(&settings, err); err == nil {
			err = s.openStorage(context.Background(), r)
		}
	}
	early := spool.Unreachable(err) && openers[settings.Volume.Backend].early != nil
	if early {
		err = s.startEarly(r, err)
	}
	if err != nil {
		removeEmpty(r.created)
		return nil, fmt.Errorf("storage %s: %w", settings.Name, err)
	}
	if settings.Volume.Dir != "" {
		if err := folders.tidy(); err != nil {
			s.log.Warn("the rest of an unfinished rebuild could not be removed", "storage", settings.Name, "error", err)
		}
	}
	if !early {
		err = s.follow(context.Background(), r)
	}
	if err == nil {
		err = s.attach(r)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("storage %s: %w", settings.Name, err), r.undo())
	}
	if early {
		s.startTakeover(r)
	}
	s.log.Info("storage open", "storage", settings.Name, "keeps", settings.Describe())
	return r, nil
}

func (s *Server) openStorage(ctx context.Context, r *running) error {
	settings := r.settings
	settings.Volatile = settings.Volume.Backend == "memory"
	store, err := openers[settings.Volume.Backend].open(ctx, &settings, s.log.With("storage", settings.Name))
	if err == nil {
		r.spool, _ = store.(*spool.Store)
		r.scrubber, _ = store.(backends.Scrubber)
		r.Storage, err = storage.Open(settings.Config, store, s.clock, s.log)
	}
	return err
}

// attach puts a storage on the network.
func (s *Server) attach(r *running) error {
	host, err := s.quorums.Host(r.Storage)
	if err != nil {
		return err
	}
	r.services = append(r.services, host)
	if err := r.withholdUntilRestored(); err != nil {
		return err
	}
	if err := r.Attach(s.session); err != nil {
		return err
	}
	return s.replicate(r)
}

// stop takes a storage off the network, and closes it.
func (r *running) stop() error {
	r.takeover.halt()
	return r.close()
}

func (r *running) close() error {
	var errs []error
	for _, service := range slices.Backward(r.services) {
		errs = append(errs, service.Close())
	}
	if err := errors.Join(append(errs, r.Close())...); err != nil {
		return fmt.Errorf("storage %s: %w", r.settings.Name, err)
	}
	return nil
}

// retire stops a storage for good, as its on_closure says.
func (r *running) retire() error {
	if r.spool != nil && r.settings.Volume.Destroy {
		r.spool.DestroyOnClose()
	}
	err := r.stop()
	if err == nil && r.settings.Volume.Destroy {
		err = os.RemoveAll(r.settings.Volume.Dir)
	}
	return err
}

// undo stops a storage whose start is being taken back.
func (r *running) undo() error {
	err := r.stop()
	if len(r.created) > 0 {
		err = errors.Join(err, os.RemoveAll(r.created[0]))
		removeEmpty(r.created[1:])
	}
	return err
}

// replaceStorages makes wanted the running storages, or else leaves those that
// ran before. An unchanged storage is not touched, and a changed one stops only
// after its successor has started, unless they need the same folder.
func (s *Server) replaceStorages(wanted []config.Storage) error {
	outgoing := slices.Clone(s.running())
	var kept, started, displaced []*running
	var incoming []config.Storage
	for _, settings := range wanted {
		if r := take(&outgoing, func(r *running) bool { return reflect.DeepEqual(r.settings, settings) }); r != nil {
			kept = append(kept, r)
		} else {
			incoming = append(incoming, settings)
		}
	}
	err := checkVolumes(incoming)
	for i := 0; i < len(incoming) && err == nil; i++ {
		dir := incoming[i].Volume.Dir
		if old := take(&outgoing, func(r *running) bool { return dir != "" && r.settings.Volume.Dir == dir }); old != nil {
			displaced = append(displaced, old)
			err = old.stop()
		}
		if err == nil {
			var r *running
			if r, err = s.start(incoming[i]); err == nil {
				started = append(started, r)
			}
		}
	}
	if err != nil {
		restored, failure := s.rollBack(started, displaced)
		s.publish(kept, outgoing, restored)
		return errors.Join(err, failure)
	}
	s.publish(kept, started)
	for _, r := range outgoing {
		s.log.Info("storage closed", "storage", r.settings.Name)
		if err := r.retire(); err != nil {
			s.log.Error("a removed storage did not close cleanly", "error", err)
		}
	}
	return nil
}

func (s *Server) rollBack(started, displaced []*running) (restored []*running, err error) {
	for _, r := range slices.Backward(started) {
		err = errors.Join(err, r.undo())
	}
	for _, old := range displaced {
		r, failure := s.start(old.settings)
		if err = errors.Join(err, failure); failure == nil {
			restored = append(restored, r)
		}
	}
	return restored, err
}

func (s *Server) publish(groups ...[]*running) {
	all := slices.Concat(groups...)
	slices.SortFunc(all, func(a, b *running) int { return strings.Compare(a.settings.Name, b.settings.Name) })
	s.storages.Store(&all)
}

// take removes and returns the first storage that matches, or nil.
func take(from *[]*running, matches func(*running) bool) *running {
	i := slices.IndexFunc(*from, matches)
	if i < 0 {
		return nil
	}
	found := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return found
}

// Reconfigure changes the storages as Config.Edit describes. If any part of
// the change fails, the storages run on as they were.
func (s *Server) Reconfigure(path []string, text []byte) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.closed {
		return errStopping
	}
	old := s.config.Load()
	edited, err := old.Edit(path, text)
	if err == nil {
		err = s.replaceStorages(edited.Storages)
	}
	if err != nil {
		return err
	}
	for _, notice := range edited.Notices {
		if !slices.Contains(old.Notices, notice) {
			s.log.Warn(notice)
		}
	}
	s.config.Store(&edited)
	return nil
}
