package fs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/varve-io/varve/backends/folder"
	"github.com/varve-io/varve/backends/objects"
	"github.com/varve-io/varve/backends/spool"
)

// Put gives the file the time of its event as its modification time.
func (f *files) Put(_ context.Context, o objects.Object, body []byte) (string, error) {
	f.shape.RLock()
	defer f.shape.RUnlock()
	path, err := f.locate(o.Name, true)
	var info fs.FileInfo
	if err == nil {
		info, err = replace(path, o, body)
	}
	if refusesName(err) {
		return "", fmt.Errorf("%w: %w", objects.ErrBadName, err)
	} else if err != nil {
		return "", err
	}
	return describe(o.Name, info).Version, nil
}

func replace(path string, o objects.Object, body []byte) (fs.FileInfo, error) {
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%w: %s is a folder", objects.ErrBadName, path)
	}
	// What a crash left goes first, so that the draft is never a link.
	draft := path + draftSuffix
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	if _, err = file.Write(body); err == nil && !o.Timestamp.IsZero() {
		err = os.Chtimes(draft, time.Time{}, o.Timestamp.Time.UTC())
	}
	info, statErr := file.Stat()
	if err = errors.Join(err, statErr, file.Sync(), file.Close()); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(draft))
	}
	return info, folder.Sync(vfs.Default, filepath.Dir(path))
}

// Swap looks and then writes, which is not atomic. The loser of a race finds
// that out when it reads the lease again, before it serves.
func (f *files) Swap(ctx context.Context, name, version string, body []byte) error {
	o, err := f.Stat(ctx, name)
	if err != nil && !errors.Is(err, objects.ErrNotFound) {
		return err
	}
	if o.Version != version {
		return spool.ErrLeaseChanged
	}
	_, err = f.Put(ctx, objects.Object{Name: name}, body)
	return err
}

// Delete also removes the folders that it empties.
func (f *files) Delete(_ context.Context, name string) error {
	path, _, err := f.find(name)
	if errors.Is(err, objects.ErrNotFound) {
		return nil
	}
	if err == nil {
		err = os.Remove(path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f.shape.Lock()
	defer f.shape.Unlock()
	dir := filepath.Dir(path)
	for ; dir != filepath.Clean(f.Dir); dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err == nil && (!info.IsDir() || os.Remove(dir) != nil) {
			break
		}
	}
	return folder.Sync(vfs.Default, dir)
}

func (f *files) Destroy(context.Context) error { return os.RemoveAll(f.Dir) }
