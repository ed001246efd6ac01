package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/server/backup"
	"github.com/varve-io/varve/server/config"
	"github.com/varve-io/varve/server/datadir"
	"github.com/varve-io/varve/server/replica"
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
		switch {
		case target.ReadOnly && len(cfg.Storages) > 0:
			return nil, nil, fmt.Errorf("storage %s is read_only, so nothing would reach its volume; restore without that setting", name)
		case was.Config.History && !target.History:
			return nil, nil, fmt.Errorf(`storage %s has history in the backup, which history: "latest" would hide; use history: "all"`, name)
		}
		target.ReadOnly = false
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
	for _, target := range targets {
		if entries, _ := os.ReadDir(target.Volume.Dir); len(entries) > 0 { // checkVolumes reports a folder that cannot be read
			return fmt.Errorf("storage %s: %s is not empty; move it away first", target.Name, target.Volume.Dir)
		}
	}
	if err := checkVolumes(targets); err != nil {
		return err
	}
	for i := range targets {
		folder := targets[i].Volume.Dir
		created := missingFolders(folder)
		undo = append(undo, func() { _ = os.RemoveAll(folder); removeEmpty(created) })
		store, err := openEmpty(ctx, &targets[i], log)
		if err != nil {
			return fmt.Errorf("storage %s: %w", targets[i].Name, err)
		}
		if spooled, ok := store.(*spool.Store); ok {
			store = spooled.Load(ctx)
		}
		stores = append(stores, store)
	}
	if err := from.Restore(ctx, stores); err != nil {
		return err
	}
	for i, target := range targets {
		store := stores[0]
		stores = stores[1:]
		if err := errors.Join(finishRestore(store, &from.Manifest.Storages[i], target.LedgerSettings()), store.Close()); err != nil {
			return fmt.Errorf("storage %s: %w", target.Name, err)
		}
	}
	// The manifest comes last: a server refuses a directory that has data without it.
	return dir.Create()
}

// finishRestore builds the index, which spares the first start that wait.
func finishRestore(store backends.Store, was *backup.Storage, settings ledger.Settings) error {
	if settings.History && !was.Config.History {
		// History is turned on as in any storage, which notes that it has no past.
		latest := settings
		latest.History = false
		if _, err := ledger.Open(store, latest); err != nil {
			return err
		}
	}
	l, err := ledger.Open(store, settings)
	if err == nil {
		err = replica.Inherit(l, was.Heritage)
	}
	if loader, ok := store.(*spool.Loader); ok && err == nil {
		err = loader.Finish()
	}
	return err
}

// openEmpty refuses a bucket or database that has data of its own.
func openEmpty(ctx context.Context, target *config.Storage, log *slog.Logger) (backends.Store, error) {
	store, err := openers[target.Volume.Backend].open(ctx, target, log)
	if err != nil {
		return nil, err
	}
	view, err := store.View()
	if err == nil {
		var records backends.Cursor
		if records, err = view.Records(backends.Heads); err == nil {
			if records.Seek("") != nil {
				err = errors.New("its volume holds data already; serve that as it is, or empty it first")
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
