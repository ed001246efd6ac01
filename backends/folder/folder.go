// Package folder looks after the directory of a volume on a local disk: whose
// it is, which format it has, and whether there is room in it.
package folder

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// FormatVersion is the version of the stored layout, in docs/format.md.
const FormatVersion = 1

const (
	formatFile     = "VARVE-STORE"
	formatDraft    = formatFile + ".new"
	formatTemplate = "varve %s store, format %d\n"
)

// ErrForeign reports a directory that holds something else than the volume.
var ErrForeign = errors.New("not a varve store")

// Check reports why dir cannot hold the named volume. A missing or empty
// directory can. It changes nothing.
func Check(files vfs.FS, dir, volume string) error {
	_, err := inspect(files, dir, volume)
	return err
}

func inspect(files vfs.FS, dir, volume string) (claimed bool, err error) {
	names, err := files.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("%s cannot be read as a directory: %w", dir, err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "lost+found" || name == formatDraft })
	switch {
	case slices.Contains(names, formatFile):
		return true, checkFormat(files, dir, volume)
	case slices.Contains(names, "CURRENT") && slices.Contains(names, "IDENTITY"):
		return false, fmt.Errorf("%s is %w: it holds a RocksDB database, which is left untouched. To move its data, "+
			"start zenohd on it and run `varve export 'KEYEXPR' -e ZENOHD_ENDPOINT > data.jsonl`; "+
			"then give this storage another dir, start varve and run `varve import data.jsonl`", dir, ErrForeign)
	case len(names) > 0:
		return false, fmt.Errorf("%s is %w: it holds other files, such as %q; choose an empty directory", dir, ErrForeign, slices.Min(names))
	}
	return false, nil
}

func checkFormat(files vfs.FS, dir, volume string) error {
	path := files.PathJoin(dir, formatFile)
	file, err := files.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var found string
	var version int
	switch _, err := fmt.Fscanf(io.LimitReader(file, 256), formatTemplate, &found, &version); {
	case err != nil:
		return fmt.Errorf("%s does not name a volume and a format: %w", path, err)
	case found != volume:
		return fmt.Errorf("%s holds a %s volume, not %s; to change volume, export the data and import it into a new directory", dir, found, volume)
	case version != FormatVersion:
		return fmt.Errorf("%s has format %d and this varve reads format %d; use a newer varve", dir, version, FormatVersion)
	}
	return nil
}

// Claim checks dir, and durably marks it as the volume's if it is new.
func Claim(files vfs.FS, dir, volume string) error {
	claimed, err := inspect(files, dir, volume)
	if claimed || err != nil {
		return err
	}
	if err := MakeDir(files, dir); err != nil {
		return err
	}
	draft := files.PathJoin(dir, formatDraft)
	file, err := files.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, formatTemplate, volume, FormatVersion)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := files.Rename(draft, files.PathJoin(dir, formatFile)); err != nil {
		return err
	}
	return Sync(files, dir)
}

// MakeDir creates dir and its parents so that they survive a power cut.
func MakeDir(files vfs.FS, dir string) error {
	parent := files.PathDir(dir)
	if _, err := files.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := MakeDir(files, parent); err != nil {
		return err
	}
	if err := files.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return Sync(files, parent)
}

// Sync makes the names in dir durable.
func Sync(files vfs.FS, dir string) error {
	handle, err := files.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(handle.Sync(), handle.Close())
}
