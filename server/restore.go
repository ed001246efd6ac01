package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/backup"
	"github.com/varve-io/varve/server/config"
	"github.com/varve-io/varve/server/datadir"
	"github.com/varve-io/varve/server/replica"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
)

// RestoreTargets says where Restore puts each storage of a backup: where cfg
// keeps the one of that name, else in its folder of the data directory.
func RestoreTargets(cfg *config.Config, m *backup.Manifest) (targets []config.Storage, notices []string, err error) {
	for _, was := range m.Storages {
		name := was.Config.Name
		target := config.Storage{Config: was.Config, Volume: config.Volume{Backend: "pebble", Dir: datadir.StoragePath(cfg.DataDir, name)}}
		target.Remote = false
		switch i := slices.IndexFunc(cfg.Storages, func(s config.Storage) bool { return s.Name == name }); {
		case i >= 0 && cfg.Storages[i].Volume.Dir != "":
			target = cfg.Storages[i]
			target.Volume.MustExist = false
		case len(cfg.Storages) > 0:
			return nil, nil, fmt.Errorf("the backup has the storage %q (%s), and the configuration has none of that name on a durable volume", name, was.Config.KeyExpr)
		case was.InDataDir:
			target.Volume.Backend = was.Backend
		default:
			notices = append(notices, fmt.Sprintf(`storage %s was on %s outside the data directory, and is restored inside it: `+
				`serve it with volume: "pebble" and no dir, or restore with -c FILE to put it where that file says`, name, was.Backend))
		}
		targets = append(targets, target)
	}
	return targets, notices, nil
}

// Restore writes a new data directory from a backup. The node and its replicas
// get new ids. Nothing that exists is overwritten, and after a failure the
// folders that were made are removed.
func Restore(ctx context.Context, dataDir string, targets []config.Storage, from *backup.Reader, log *slog.Logger) (err error) {
	dir, err := datadir.Claim(dataDir)
	if err != nil {
		return err
	}
	if !dir.IsNew() {
		return errors.Join(fmt.Errorf("%s holds a node's data already; restore into an empty or new folder", dataDir), dir.Close())
	}
	for _, target := range targets {
		if entries, _ := os.ReadDir(target.Volume.Dir); len(entries) > 0 { // checkVolumes reports a folder that cannot be read
			return fmt.Errorf("storage %s: %s is not empty; move it away first", target.Name, target.Volume.Dir)
		}
	}
	if err := checkVolumes(targets); err != nil {
		return err
	}
	var stores []backends.Store
	var undo []func()
	defer func() {
		for _, store := range stores {
			err = errors.Join(err, store.Close())
		}
		if err == nil {
			err = dir.Close()
			return
		}
		_ = dir.Abandon() // err is the one to report
		for _, step := range slices.Backward(undo) {
			step()
		}
	}()
	for i := range targets {
		folder := targets[i].Volume.Dir
		created := missingFolders(folder)
		store, err := openEmpty(&targets[i], log)
		if err != nil {
			return fmt.Errorf("storage %s: %w", targets[i].Name, err)
		}
		stores = append(stores, store)
		undo = append(undo, func() { _ = os.RemoveAll(folder); removeEmpty(created) })
	}
	if err := from.Restore(ctx, stores); err != nil {
		return err
	}
	// Opening a storage builds its index, which spares the first start that wait.
	for i, target := range targets {
		store := stores[0]
		stores = stores[1:]
		opened, err := storage.Open(target.Config, store, hlc.NewClock(dir.ID(), hlc.Options{}), log)
		if err == nil {
			err = opened.Do(ctx, func(l *ledger.Ledger) error { return replica.Inherit(l, from.Manifest.Storages[i].Heritage) })
			err = errors.Join(err, opened.Close())
		}
		if err != nil {
			return fmt.Errorf("storage %s: %w", target.Name, err)
		}
	}
	// The manifest comes last: a server refuses a directory that has data without it.
	return dir.Create()
}

// openEmpty refuses a bucket or database that has data of its own.
func openEmpty(target *config.Storage, log *slog.Logger) (backends.Store, error) {
	store, err := openers[target.Volume.Backend].open(context.Background(), target, log)
	if err != nil {
		return nil, err
	}
	view, err := store.View()
	if err == nil {
		var records backends.Cursor
		if records, err = view.Records(backends.Heads); err == nil {
			if records.Seek("") != nil {
				err = errors.New("its volume holds data already")
			}
			err = errors.Join(err, records.Close())
		}
		err = errors.Join(err, view.Close())
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}
