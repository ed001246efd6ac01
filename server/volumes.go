package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/bbolt"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/server/config"
)

// opener opens the stores of one backend.
type opener struct {
	// check reports why open would refuse the storage, and changes nothing.
	check func(c *config.Storage) error
	open  func(ctx context.Context, c *config.Storage, log *slog.Logger) (backends.Store, error)
	// early opens a store that needs no service. It is nil for a local volume.
	early func(c *config.Storage, log *slog.Logger) (*spool.Store, error)
}

var openers = map[string]opener{
	"memory": {
		check: func(*config.Storage) error { return nil },
		open: func(context.Context, *config.Storage, *slog.Logger) (backends.Store, error) {
			return memory.Open(), nil
		},
	},
	"pebble": {
		check: func(c *config.Storage) error { return pebble.Check(c.Volume.Dir) },
		open: func(_ context.Context, c *config.Storage, log *slog.Logger) (backends.Store, error) {
			return pebble.Open(c.Volume.Dir, pebble.Options{Logger: log, LatestOnly: !c.History})
		},
	},
	"bbolt": {
		check: func(c *config.Storage) error { return bbolt.Check(c.Volume.Dir) },
		open: func(_ context.Context, c *config.Storage, _ *slog.Logger) (backends.Store, error) {
			return bbolt.Open(c.Volume.Dir)
		},
	},
	"fs":        spooled("fs", filesRemote),
	"influxdb":  spooled("influxdb", influxRemote),
	"influxdb2": spooled("influxdb", influxRemote),
	"s3":        spooled("s3", s3Remote),
}

func checkVolumes(storages []config.Storage) error {
	var errs []error
	for i := range storages {
		if err := checkVolume(&storages[i]); err != nil {
			errs = append(errs, fmt.Errorf("storage %s: %w", storages[i].Name, err))
		}
	}
	return errors.Join(errs...)
}

func checkVolume(c *config.Storage) error {
	backend, known := openers[c.Volume.Backend]
	switch {
	case !known:
		return fmt.Errorf("unknown backend %q", c.Volume.Backend)
	case c.Volume.MustExist && len(missingFolders(c.Volume.Dir)) > 0:
		return fmt.Errorf("%s does not exist; set create_db: true in the storage's volume to create it", c.Volume.Dir)
	}
	return backend.check(c)
}

// missingFolders returns path and those of its parents that do not exist,
// deepest first.
func missingFolders(path string) (missing []string) {
	for ; path != "" && path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, path)
	}
	return missing
}

// removeEmpty takes back folders from missingFolders, unless something has
// since been put in them.
func removeEmpty(folders []string) {
	for _, folder := range folders {
		_ = os.Remove(folder)
	}
}
