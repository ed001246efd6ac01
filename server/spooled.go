package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/folder"
	"github.com/varve-io/varve/backends/fs"
	"github.com/varve-io/varve/backends/influxdb"
	"github.com/varve-io/varve/backends/s3"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/config"
	"github.com/varve-io/varve/server/storage/ledger"
)

// spooled opens a volume that keeps a local index and spool in front of a remote.
func spooled(volume string, remote func(*config.Storage, spool.Storage) (spool.Remote, error)) opener {
	describe := func(c *config.Storage, log *slog.Logger) (spool.Remote, spool.Options, error) {
		storage := spool.Storage{
			KeyExpr: c.KeyExpr, StripPrefix: c.StripPrefix, History: c.History, ReadOnly: c.ReadOnly,
			FormatEncoding: func(e backends.Encoding) string { return netcore.Encoding(e).String() },
			ParseEncoding:  func(text string) backends.Encoding { return backends.Encoding(netcore.ParseEncoding(text)) },
		}
		place, err := remote(c, storage)
		return place, spool.Options{Storage: storage, Dir: c.Volume.Dir, Logger: log}, err
	}
	return opener{
		check: func(c *config.Storage) error { return folder.Check(vfs.Default, c.Volume.Dir, volume) },
		open: func(ctx context.Context, c *config.Storage, log *slog.Logger) (backends.Store, error) {
			place, options, err := describe(c, log)
			if err != nil {
				return nil, err
			}
			store, err := spool.Open(ctx, place, options)
			if err != nil {
				return nil, err
			}
			return store, nil
		},
		early: func(c *config.Storage, log *slog.Logger) (*spool.Store, error) {
			place, options, err := describe(c, log)
			if err != nil {
				return nil, err
			}
			return spool.OpenEarly(place, options)
		},
	}
}

func filesRemote(c *config.Storage, storage spool.Storage) (spool.Remote, error) {
	settings, given := c.Volume.Settings.(fs.Settings)
	settings.GuessTypes = settings.GuessTypes || !given
	settings.Dir = cmp.Or(settings.Dir, filepath.Join(c.Volume.Dir, "files"))
	index, err := filepath.Abs(c.Volume.Dir)
	if err == nil {
		settings.Dir, err = filepath.Abs(settings.Dir)
	}
	if inside, _ := filepath.Rel(settings.Dir, index); filepath.IsLocal(inside) {
		err = fmt.Errorf("%s holds varve's own data directory, which it would serve as values; choose another dir, or --data", settings.Dir)
	}
	return fs.New(settings, storage), err
}

func s3Remote(c *config.Storage, storage spool.Storage) (spool.Remote, error) {
	settings, _ := c.Volume.Settings.(s3.Settings)
	return s3.New(context.Background(), settings, storage)
}

func influxRemote(c *config.Storage, storage spool.Storage) (_ spool.Remote, err error) {
	settings, _ := c.Volume.Settings.(influxdb.Settings)
	if settings.TTL = c.TTL; settings.Database == "" {
		settings.Create = true
		settings.Database, err = generatedDatabase(c.Volume.Dir)
	}
	return influxdb.New(settings, storage), err
}

// generatedDatabase draws a name as zenohd does, but only once: an empty folder
// in dir remembers it.
func generatedDatabase(dir string) (string, error) {
	const prefix = "zenoh_db_"
	if err := folder.Claim(vfs.Default, dir, "influxdb"); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			return entry.Name(), nil
		}
	}
	name := prefix + strings.ToLower(rand.Text())
	return name, folder.MakeDir(vfs.Default, filepath.Join(dir, name))
}

// follow merges what a spooled volume finds by itself, such as a file that
// another program wrote. A read-only storage takes those too.
func (s *Server) follow(ctx context.Context, r *running) error {
	if r.spool == nil {
		return nil
	}
	return r.spool.Follow(ctx, func(ctx context.Context, events []backends.Event) error {
		return r.Do(ctx, func(l *ledger.Ledger) (err error) {
			events = slices.DeleteFunc(events, func(e backends.Event) bool {
				_ = s.clock.Observe(e.Timestamp) // one beyond the drift limit is not followed
				refusal := l.Admit(&e, s.clock.Physical())
				if !errors.Is(refusal, backends.ErrTooLarge) && !errors.Is(refusal, ledger.ErrBelowHorizon) {
					err = cmp.Or(err, refusal)
				} else {
					s.log.Warn("a value that was found in the volume is left out", "storage", r.settings.Name, "key", e.Key, "error", refusal)
				}
				return refusal != nil
			})
			if err == nil {
				_, err = l.Apply(events)
			}
			return err
		})
	})
}
