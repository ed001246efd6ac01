package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/cobra"

	"github.com/varve-io/varve/backends/folder"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server"
	"github.com/varve-io/varve/server/backup"
	"github.com/varve-io/varve/server/config"
)

func (a *app) backupCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy all storages of a running node into one file",
		Long: `Copy all storages of a running node into one file: values, history and deletes,
each storage as of one instant. FILE appears, or replaces an older backup, only
once its checksum has been verified.`,
		Example: "  varve backup shop-2027-01-02.varve",
	}
	asClient(command, func(ctx context.Context, c *connection, args []string) error {
		path, err := backupPath(args[0])
		if err != nil {
			return err
		}
		var manifest *backup.Manifest
		err = writeWhole(path, func(file io.Writer) (err error) {
			manifest, err = a.fetchBackup(ctx, c, file)
			return err
		})
		if err == nil {
			a.say("backed up %s of node %v, with %s, to %s",
				count(len(manifest.Storages), "storage"), manifest.Node, count(manifest.Events(), "event"), args[0])
		}
		return err
	})
	command.ValidArgsFunction = nil
	return command
}

// backupPath follows links, and refuses to overwrite anything but an empty file or a backup.
func backupPath(name string) (string, error) {
	if name == "-" {
		return "", misuse("a backup cannot go to standard output, since it is kept only once it is verified; name a file")
	}
	path, err := filepath.EvalSymlinks(name)
	if errors.Is(err, fs.ErrNotExist) {
		path = name
	} else if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	info, err := os.Lstat(path)
	if err != nil || info.Mode().IsRegular() && (info.Size() == 0 || readBackup(path, func(*backup.Reader) error { return nil }) == nil) {
		return path, nil // creating the file reports a path that cannot be used
	}
	if target, err := os.Readlink(path); err == nil {
		return "", fmt.Errorf("%s is a link to %s, which does not exist; mount its disk, or create it as an empty file", name, target)
	}
	return "", fmt.Errorf("%s exists and is not a varve backup; remove it, or choose another name", name)
}

// writeWhole makes path appear with all that write wrote, or not change.
func writeWhole(path string, write func(io.Writer) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return folder.Sync(vfs.Default, filepath.Dir(path))
}

// fetchBackup verifies the backup while it copies it to file.
func (a *app) fetchBackup(ctx context.Context, c *connection, file io.Writer) (*backup.Manifest, error) {
	pieces, feed := io.Pipe()
	fetched := make(chan error, 1)
	go func() {
		err := errors.New("the node gave no backup: it is not a varve, or its access rules forbid one; from a zenohd, use \"varve export\"")
		for reply, failure := range c.client().Get(ctx, backup.KeyPrefix+c.attachedID(), netcore.WithConsolidation(netcore.ConsolidateNone), netcore.WithIdleTimeout(c.timeout)) {
			if err = failure; err == nil {
				_, err = io.MultiWriter(file, feed).Write(reply.Payload)
			}
			if err != nil {
				break
			}
		}
		_ = feed.Close() // never fails
		fetched <- err
	}()
	reader, err := backup.NewReader(pieces)
	if err == nil {
		defer reader.Close()
		err = a.withEventProgress("backing up", reader, reader.Verify)
	}
	_ = pieces.CloseWithError(err) // never fails
	// A transfer that failed explains why its content was cut short.
	if err := cmp.Or(<-fetched, err); err != nil {
		return nil, err
	}
	return &reader.Manifest, nil
}

func (a *app) withEventProgress(label string, reader *backup.Reader, work func() error) error {
	p := a.startProgress(label, reader.Manifest.Events(), "event")
	defer p.stop()
	reader.Progress = p.done.Store
	return work()
}

func readBackup(path string, use func(*backup.Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	reader, err := backup.NewReader(file)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer reader.Close()
	return use(reader)
}

func (a *app) restoreCommand() *cobra.Command {
	var flags config.Flags
	var verifyOnly bool
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a new data directory from a backup",
		Long: `Verify a backup, and make a new data directory from it. The node and its replicas
get new ids, so it can run beside the node that the backup came from.

With -c, each storage goes to the volume that the file gives it.`,
		Example: `  varve restore shop.varve --data /var/lib/varve
  varve restore shop.varve --data /var/lib/varve -c zenohd.json5
  varve restore shop.varve --verify`,
		Args: arguments,
		RunE: func(command *cobra.Command, args []string) error {
			if flags.Data == "" && !verifyOnly {
				return misuse("--data DIR is missing: name an empty or new folder to restore into")
			}
			err := readBackup(args[0], func(reader *backup.Reader) error {
				err := a.withEventProgress("verifying", reader, reader.Verify)
				if m := &reader.Manifest; err == nil {
					a.say("%s is sound: %s of node %v, taken %s", args[0], count(len(m.Storages), "storage"), m.Node, m.Taken.Format(time.RFC3339))
				}
				return err
			})
			if err != nil || verifyOnly {
				return err
			}
			return readBackup(args[0], func(reader *backup.Reader) error { return a.restore(command.Context(), flags, reader) })
		},
	}
	command.Flags().StringVar(&flags.Data, "data", "", "the data `DIR` to create")
	command.Flags().StringVarP(&flags.File, "config", "c", "", "the configuration `FILE` that will serve it")
	command.Flags().BoolVar(&verifyOnly, "verify", false, "only verify the backup")
	return command
}

func (a *app) restore(ctx context.Context, flags config.Flags, reader *backup.Reader) error {
	cfg, err := config.Load(flags)
	if err != nil {
		return err
	}
	targets, notices, err := server.RestoreTargets(&cfg, &reader.Manifest)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	if err := a.withEventProgress("restoring", reader, func() error { return server.Restore(ctx, cfg.DataDir, targets, reader, log) }); err != nil {
		return err
	}
	for i := range targets {
		a.say("restored %s", printable(targets[i].Name+": "+targets[i].Describe()))
	}
	for _, notice := range notices {
		a.say("note: %s", printable(notice))
	}
	a.say("Start it with --data %s and the storages' usual flags or file.", cfg.DataDir)
	return nil
}
