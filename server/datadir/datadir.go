// Package datadir owns a node's data directory:
//
//	varve.json   the format version and the node's id
//	lock         held while a node runs
//	clock        a time that no issued timestamp exceeds
//	storages/    a folder for each storage
package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"

	"github.com/varve-io/varve/backends/folder"
	"github.com/varve-io/varve/hlc"
)

const (
	formatVersion = 1

	manifestName = "varve.json"
	draftName    = manifestName + ".new"
	lockName     = "lock"
	clockName    = "clock"
	storagesName = "storages"
)

// harmless are the entries that leave a directory without a manifest empty:
// those of a file system or a file browser, and those of an interrupted start.
var harmless = []string{"lost+found", ".DS_Store", "desktop.ini", "Thumbs.db", ".gitkeep", ".keep", lockName, draftName}

type manifest struct {
	Format int    `json:"format"`
	ID     hlc.ID `json:"id"`
}

// Dir is a data directory that this process has claimed.
type Dir struct {
	path    string
	id      hlc.ID
	existed bool // whether Claim found a manifest
	written bool // whether Create began one
	lock    *flock.Flock
}

// Claim checks that path is absent, empty or ours, and that no other node uses
// it. It changes nothing on disk: call Create once all else is known to work.
func Claim(path string) (*Dir, error) {
	d := &Dir{path: path, id: hlc.NewID(), lock: flock.New(filepath.Join(path, lockName), flock.SetPermissions(0o600))}
	err := d.inspect()
	if err == nil && d.existed {
		err = d.acquire()
	}
	if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", path, err)
	}
	return d, nil
}

func (d *Dir) inspect() error {
	entries, err := os.ReadDir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(d.path, manifestName))
	if errors.Is(err, fs.ErrNotExist) {
		for _, entry := range entries {
			if !slices.Contains(harmless, entry.Name()) {
				return fmt.Errorf("it is not varve's (it holds %q and no %s); give --data an empty or new folder", entry.Name(), manifestName)
			}
		}
		return nil
	} else if err != nil {
		return err
	}
	var m manifest
	switch err := json.Unmarshal(text, &m); {
	case m.Format > formatVersion:
		return fmt.Errorf("it has format %d, and this varve reads format %d; use a newer varve", m.Format, formatVersion)
	case err != nil || m.Format != formatVersion || m.ID.IsZero():
		return fmt.Errorf("%s is damaged, or is not varve's", manifestName)
	}
	d.id, d.existed = m.ID, true
	return nil
}

func (d *Dir) acquire() error {
	held, err := d.lock.TryLock()
	if err == nil && !held {
		err = errors.New("it is locked by another varve; stop that one, or give this one its own with --data")
	}
	return err
}

// ID returns the id that the directory keeps, or will keep, for its node.
func (d *Dir) ID() hlc.ID { return d.id }

// IsNew reports whether the directory was absent or empty when it was claimed.
func (d *Dir) IsNew() bool { return !d.existed }

// ClockPath returns the file for hlc.Clock.KeepIn.
func (d *Dir) ClockPath() string { return filepath.Join(d.path, clockName) }

// Create writes and locks the directory, if it is new.
func (d *Dir) Create() error {
	if d.existed {
		return nil
	}
	if err := d.create(); err != nil {
		return fmt.Errorf("data directory %s: %w", d.path, err)
	}
	return nil
}

func (d *Dir) create() error {
	if err := folder.MakeDir(vfs.Default, d.path); err != nil {
		return err
	}
	if err := d.acquire(); err != nil {
		return err
	}
	final := filepath.Join(d.path, manifestName)
	if _, err := os.Stat(final); err == nil {
		return errors.New("another varve created it just now")
	}
	text, err := json.Marshal(manifest{Format: formatVersion, ID: d.id})
	if err != nil {
		return err
	}
	d.written = true
	draft := filepath.Join(d.path, draftName)
	if err := writeSynced(draft, append(text, '\n')); err != nil {
		return err
	}
	if err := os.Rename(draft, final); err != nil {
		return err
	}
	if err := writeSynced(d.ClockPath(), nil); err != nil {
		return err
	}
	return folder.Sync(vfs.Default, d.path)
}

// Close releases the directory.
func (d *Dir) Close() error { return d.lock.Close() }

// Abandon releases the directory after a failed start, and takes back the
// files that Create wrote.
func (d *Dir) Abandon() error {
	if !d.written {
		return d.Close()
	}
	for _, name := range []string{clockName, draftName, manifestName} {
		_ = os.Remove(filepath.Join(d.path, name)) // the start may have failed before writing it
	}
	return errors.Join(d.Close(), os.Remove(d.lock.Path()))
}

// Folders returns the paths of the storages' folders that exist.
func (d *Dir) Folders() (paths []string) {
	entries, _ := os.ReadDir(filepath.Join(d.path, storagesName)) // there may be none yet
	for _, entry := range entries {
		paths = append(paths, filepath.Join(d.path, storagesName, entry.Name()))
	}
	return paths
}
