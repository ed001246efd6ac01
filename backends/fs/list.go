package fs

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/varve-io/varve/backends/objects"
)

// unlisted are the folders that hold no values: varve's, zenohd's
// and the file system's.
var unlisted = []string{objects.OwnFolder, ".zenoh_datainfo/", "lost+found/"}

func (f *files) List(ctx context.Context, folder string, visit func(objects.Object) error) error {
	root, err := os.Stat(f.Dir)
	if err != nil {
		return err
	}
	return f.walk(ctx, folder, []fs.FileInfo{root}, visit)
}

// walk does not enter a folder that is among those above it, as a link may be.
func (f *files) walk(ctx context.Context, folder string, above []fs.FileInfo, visit func(objects.Object) error) error {
	dir := filepath.Join(f.Dir, filepath.FromSlash(folder))
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for i := 0; i < len(entries) && err == nil && ctx.Err() == nil; i++ {
		name := folder + entries[i].Name()
		var info fs.FileInfo
		switch info, err = f.stat(filepath.Join(dir, entries[i].Name())); {
		case errors.Is(err, fs.ErrNotExist):
			err = nil // it has just gone, or is a link to nothing
		case err != nil:
		case info.Mode().IsRegular():
			err = visit(describe(name, info))
		case info.IsDir() && !slices.Contains(unlisted, entries[i].Name()+"/") &&
			!slices.ContainsFunc(above, func(other fs.FileInfo) bool { return os.SameFile(info, other) }):
			err = f.walk(ctx, name+"/", append(above, info), visit)
		}
	}
	return errors.Join(err, ctx.Err())
}
