// Package fs is the volume that keeps each current value as a file.
package fs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/folder"
	"github.com/varve-io/varve/backends/objects"
	"github.com/varve-io/varve/backends/spool"
)

// Settings are a storage's own.
type Settings struct {
	// Dir is the folder of files.
	Dir string
	// FollowLinks makes symbolic links count as what they point to.
	FollowLinks bool
	// GuessTypes gives another program's file the encoding of its extension.
	GuessTypes bool
}

const (
	// rootName is zenohd's file for the key that equals the prefix.
	rootName = "@root"
	// draftSuffix ends a file that is being written. No key can contain it.
	draftSuffix = ".##draft"
	lockName    = objects.OwnFolder + "lock"
)

// New returns the remote in a folder. It does no I/O.
func New(settings Settings, storage spool.Storage) spool.Remote {
	traits := spool.Traits{Volume: "fs", Place: "folder " + settings.Dir, Interval: 500 * time.Millisecond, Poll: time.Second, Near: true}
	return objects.New(&files{Settings: settings}, traits, storage, rootName)
}

// files is an objects.Bucket.
type files struct {
	Settings
	// shape is held shared to put a file into a folder, and alone to remove one.
	shape   sync.RWMutex
	lock    atomic.Pointer[flock.Flock] // see claim
	touched sync.Map                    // the folders that Sync has to visit
	syncing sync.Mutex
}

func (f *files) Prepare(_ context.Context, create bool) error {
	if create {
		if err := folder.MakeDir(vfs.Default, f.Dir); err != nil {
			return err
		}
	}
	info, err := os.Stat(f.Dir)
	if err == nil && !info.IsDir() {
		err = errors.New("it is a file, not a folder")
	}
	return err
}

// locate returns the path of name, having checked that the way there stays
// inside the folder. With create set it makes the folders on the way.
func (f *files) locate(name string, create bool) (string, error) {
	local, err := filepath.Localize(name)
	if err != nil {
		return "", fmt.Errorf("%w: %w", objects.ErrBadName, err)
	}
	at := f.Dir
	for chunk := range strings.SplitSeq(filepath.Dir(local), string(filepath.Separator)) {
		if chunk == "." {
			break
		}
		parent := at
		at = filepath.Join(at, chunk)
		info, err := f.stat(at)
		if create && errors.Is(err, fs.ErrNotExist) {
			if err = os.Mkdir(at, folderMode(chunk)); err == nil || errors.Is(err, fs.ErrExist) {
				f.touch(parent)
				info, err = f.stat(at)
			}
		}
		if err != nil {
			return "", err
		}
		if !info.IsDir() {
			return "", fmt.Errorf("%w: %s is not a folder", objects.ErrBadName, at)
		}
	}
	return filepath.Join(f.Dir, local), nil
}

// folderMode closes varve's own folder to other users. It holds copies of
// values, those of private and of deleted files too.
func folderMode(name string) fs.FileMode {
	if name+"/" == objects.OwnFolder {
		return 0o700
	}
	return 0o777
}

func (f *files) stat(path string) (fs.FileInfo, error) {
	if f.FollowLinks {
		return os.Stat(path)
	}
	return os.Lstat(path)
}

// find returns the path of a regular file.
func (f *files) find(name string) (string, fs.FileInfo, error) {
	path, err := f.locate(name, false)
	var info fs.FileInfo
	if err == nil {
		info, err = f.stat(path)
	}
	if err == nil && !info.Mode().IsRegular() || errors.Is(err, fs.ErrNotExist) || refusesName(err) {
		err = objects.ErrNotFound
	}
	return path, info, err
}

func refusesName(err error) bool {
	return errors.Is(err, objects.ErrBadName) || errors.Is(err, syscall.ENAMETOOLONG) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EILSEQ)
}

func versionOf(info fs.FileInfo) string {
	return fmt.Sprintf("%d-%d", info.ModTime().UnixNano(), info.Size())
}

func describe(name string, info fs.FileInfo) objects.Object {
	return objects.Object{Name: name, Version: versionOf(info), Size: info.Size(), Modified: info.ModTime()}
}

func (f *files) Stat(_ context.Context, name string) (objects.Object, error) {
	_, info, err := f.find(name)
	if err != nil {
		return objects.Object{}, err
	}
	return f.withEncoding(describe(name, info)), nil
}

func (f *files) withEncoding(o objects.Object) objects.Object {
	if f.GuessTypes {
		o.Encoding, _, _ = strings.Cut(mime.TypeByExtension(path.Ext(o.Name)), ";")
	}
	o.Encoding = cmp.Or(o.Encoding, "application/octet-stream")
	return o
}

func (f *files) Get(_ context.Context, name string, offset, length int64) (o objects.Object, body []byte, err error) {
	path, _, err := f.find(name)
	if err != nil {
		return o, nil, err
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return o, nil, objects.ErrNotFound
	} else if err != nil {
		return o, nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return o, nil, err
	}
	if length = cmp.Or(length, info.Size()); length > objects.MaxSize {
		return o, nil, fmt.Errorf("%w: %s exceeds the limit of %d bytes", backends.ErrTooLarge, path, objects.MaxSize)
	}
	body = make([]byte, length)
	if _, err = file.ReadAt(body, offset); err == io.EOF {
		err = fmt.Errorf("%w: %s is too short", backends.ErrCorrupt, path)
	}
	return f.withEncoding(describe(name, info)), body, err
}
