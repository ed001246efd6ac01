package server

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/varve-io/varve/backends/folder"
)

// swap names the folders by which a rebuilt store replaces a damaged one. It is
// written as the draft, and is ready only once it is whole and on disk, so that
// after a crash nothing less takes the store's place.
type swap struct{ dir, draft, ready string }

// swapOf follows a symbolic link, so that the store stays on its disk.
func swapOf(dir string) swap {
	dir = filepath.Clean(dir)
	if parent, err := filepath.EvalSymlinks(filepath.Dir(dir)); err == nil {
		dir = filepath.Join(parent, filepath.Base(dir)) // a link's ".." counts from where the link really is
	}
	if target, err := os.Readlink(dir); err == nil && filepath.IsAbs(target) {
		dir = filepath.Clean(target)
	} else if err == nil {
		dir = filepath.Join(filepath.Dir(dir), target)
	}
	return swap{dir, dir + ".##draft", dir + ".##rebuilt"}
}

// commit puts the draft in the store's place, and returns where that has gone.
func (w swap) commit() (aside string, err error) {
	if err = rename(w.draft, w.ready); err == nil {
		aside, err = moveAside(w.dir, "damaged")
	}
	return aside, errors.Join(err, w.resume())
}

// resume ends a commit that was cut after the store had left.
func (w swap) resume() error {
	if len(missingFolders(w.dir)) == 0 || len(missingFolders(w.ready)) > 0 {
		return nil
	}
	return rename(w.ready, w.dir)
}

// tidy removes what is left of a rebuild that did not replace the store.
func (w swap) tidy() error {
	if len(missingFolders(w.dir)) > 0 {
		return nil
	}
	return errors.Join(os.RemoveAll(w.draft), os.RemoveAll(w.ready))
}

func moveAside(dir, why string) (aside string, err error) {
	aside = dir + "." + why + "-" + time.Now().UTC().Format("20060102T150405.000Z")
	return aside, rename(dir, aside)
}

func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return folder.Sync(vfs.Default, filepath.Dir(to))
}
