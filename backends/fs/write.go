package fs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/backends/folder"
	"github.com/varve-io/varve/backends/objects"
	"github.com/varve-io/varve/backends/spool"
)

const (
	// lockPatience covers the moment between a lease's release and the lock's.
	lockPatience  = time.Second
	parallelSyncs = 16
)

// Put gives the file the time of its event as its modification time.
func (f *files) Put(ctx context.Context, o objects.Object, body []byte) (version string, err error) {
	if o.Name == objects.LeaseName {
		if err := f.claim(ctx); err != nil {
			return "", err
		}
	}
	f.shape.RLock()
	defer f.shape.RUnlock()
	path, err := f.locate(o.Name, true)
	if err == nil {
		version, err = f.replace(path, o, body)
	}
	if refusesName(err) {
		err = fmt.Errorf("%w: %w", objects.ErrBadName, err)
	}
	return version, err
}

// claim locks the folder until Close. That makes the lease atomic, and keeps the
// folder with an owner that has stalled and may yet write.
func (f *files) claim(ctx context.Context) error {
	path, err := f.locate(lockName, true)
	if err != nil || f.lock.Load() != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	lock := flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR)) // NFS locks only what is open for writing
	switch _, err := lock.TryLockContext(ctx, lockPatience/20); {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("it is %w, which has locked %s", spool.ErrOwned, path)
	case err != nil && !errors.Is(err, errors.ErrUnsupported):
		return err
	}
	f.lock.Store(lock)
	return nil
}

func (f *files) Close() {
	if lock := f.lock.Swap(nil); lock != nil {
		_ = lock.Close() // the end of the process would release it too
	}
}

// replace keeps the permissions of the file that was there.
func (f *files) replace(path string, o objects.Object, body []byte) (string, error) {
	old, err := os.Lstat(path)
	if err == nil && f.FollowLinks && old.Mode()&fs.ModeSymlink != 0 {
		if target, missing := filepath.EvalSymlinks(path); missing == nil {
			path = target
			old, err = os.Lstat(path)
		}
	}
	mode := fs.FileMode(0o666)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", err
	case err == nil && !old.Mode().IsRegular():
		return "", fmt.Errorf("%w: %s is not a file", objects.ErrBadName, path)
	case err == nil && versionOf(old) != o.Version:
		return "", objects.ErrChanged
	case err == nil:
		mode = old.Mode().Perm()
	}
	draft := path + draftSuffix
	file, err := createDraft(draft, mode)
	if err != nil {
		return "", err
	}
	if _, err = file.Write(body); err == nil && !o.Timestamp.IsZero() {
		err = os.Chtimes(draft, time.Time{}, o.Timestamp.Time.UTC())
	}
	info, statErr := file.Stat()
	if old != nil && statErr == nil && info.Mode().Perm() != mode {
		_ = file.Chmod(mode) // the umask took bits away; without them it is only more private
	}
	if err = errors.Join(err, statErr, file.Sync(), file.Close()); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		return "", errors.Join(err, os.Remove(draft))
	}
	f.touch(filepath.Dir(path))
	return versionOf(info), nil
}

// createDraft replaces what a crash has left, and never writes through a link.
func createDraft(path string, mode fs.FileMode) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) && os.Remove(path) == nil {
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	}
	return file, err
}

// Delete also removes the folders that it empties. The lock keeps former owners
// away, so it needs no look at the version.
func (f *files) Delete(_ context.Context, o objects.Object) error {
	path, _, err := f.find(o.Name)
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
	f.touch(dir)
	return nil
}

// touch notes a folder whose names have changed.
func (f *files) touch(dir string) { f.touched.Store(dir, true) }

// Sync syncs each folder once, however many of its files have changed. Calls take
// turns, so that none returns while another is still at a folder that it needs.
func (f *files) Sync() error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	var group errgroup.Group
	group.SetLimit(parallelSyncs)
	for key := range f.touched.Range {
		f.touched.Delete(key)
		group.Go(func() error {
			dir := key.(string)
			err := folder.Sync(vfs.Default, dir)
			// It may have been removed since, and a file may have its parent's name.
			if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
				return nil
			}
			f.touch(dir)
			return err
		})
	}
	return group.Wait()
}

func (f *files) Destroy(context.Context) error {
	f.Close()
	return os.RemoveAll(f.Dir)
}
