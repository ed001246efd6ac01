// Package bbolt is a volume in one B+tree file. It reads faster than Pebble,
// and writes scattered keys more slowly.
//
// Every commit is synced before it is visible. bbolt does not check its own
// pages, so each value here ends with a CRC-32C of its key and itself.
package bbolt

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/folder"
	"github.com/varve-io/varve/backends/ordered"
)

const volumeName = "bbolt"

var bucketName = []byte("varve")

// Check reports why Open would refuse dir's contents. It changes nothing.
func Check(dir string) error { return folder.Check(vfs.Default, dir, volumeName) }

// Open opens the store in dir, and creates it if dir is missing or empty.
func Open(dir string) (backends.Store, error) {
	if err := folder.Claim(vfs.Default, dir, volumeName); err != nil {
		return nil, err
	}
	f := &file{space: folder.Space{Files: vfs.Default, Dir: dir}}
	f.space.Reusable = f.reusable
	f.damaged, f.alarm = context.WithCancelCause(context.Background())
	err := f.open(dir)
	switch {
	case err == nil:
		return ordered.New(f), nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%s is locked, probably by another varve or storage", dir)
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum):
		err = fmt.Errorf("%w: %w", backends.ErrCorrupt, err)
	}
	if f.db != nil {
		err = errors.Join(err, f.db.Close())
	}
	return nil, fmt.Errorf("open %s: %w", dir, err)
}

func (f *file) open(dir string) (err error) {
	defer f.survive(&err, debug.SetPanicOnFault(true))
	f.db, err = bbolt.Open(filepath.Join(dir, "data.db"), 0o600, &bbolt.Options{
		Timeout:         time.Millisecond,
		InitialMmapSize: mapSize(),
		FreelistType:    bbolt.FreelistMapType,
	})
	if err != nil {
		return err
	}
	err = f.db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucketIfNotExists(bucketName)
		return err
	})
	return errors.Join(err, folder.Sync(vfs.Default, dir))
}

// mapSize is the address space that is reserved for the file. Growing the map
// waits for every open view, so it is made large where that is free: Windows
// would grow the file to match.
func mapSize() int {
	if runtime.GOOS == "windows" {
		return 0
	}
	return 1 << min(bits.UintSize-4, 36)
}

// file is an ordered.Map.
type file struct {
	db      *bbolt.DB
	space   folder.Space
	damaged context.Context
	alarm   func(cause error)
	// unsynced is set once a commit has become visible although it failed.
	unsynced atomic.Pointer[error]
}

func (f *file) Damaged() context.Context { return f.damaged }

// survive turns into an error the panic with which bbolt meets a damaged page,
// and the fault of a damaged offset that leads out of the mapped file. Defer it
// with the result of debug.SetPanicOnFault(true).
func (f *file) survive(err *error, panicOnFault bool) {
	debug.SetPanicOnFault(panicOnFault)
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v", backends.ErrCorrupt, cause)
		f.alarm(*err)
	}
}

func (f *file) Get(dst, key []byte) ([]byte, error) {
	err := f.db.View(func(tx *bbolt.Tx) (err error) {
		defer f.survive(&err, debug.SetPanicOnFault(true))
		it := iterator{file: f, cursor: tx.Bucket(bucketName).Cursor(), space: key[0]}
		dst = append(dst, it.Find(key).Value...)
		return it.err
	})
	return dst, err
}

func (f *file) Snapshot() (ordered.Snapshot, error) {
	tx, err := f.db.Begin(false)
	return snapshot{f, tx}, err
}

func (f *file) Begin() (ordered.Batch, error) {
	if err := f.Sync(); err != nil {
		return nil, err
	}
	tx, err := f.db.Begin(true)
	return &batch{snapshot: snapshot{f, tx}}, err
}

// reusable counts the free pages. The file never shrinks, so they are all that
// deletes and retention give back.
func (f *file) reusable() int64 {
	stats := f.db.Stats()
	return int64(stats.FreePageN+stats.PendingPageN) * int64(os.Getpagesize())
}

func (f *file) Admit(e *backends.Event) error {
	if err := ordered.CheckSize(e); err != nil {
		return err
	}
	return f.space.Admit(e)
}

func (f *file) Sync() error {
	if err := f.unsynced.Load(); err != nil {
		return *err
	}
	return nil
}

// failed follows a commit that failed. If only its last sync did, bbolt shows it
// all the same, and would write over pages that the disk's last commit needs.
func (f *file) failed(commit int, cause error) {
	_ = f.db.View(func(tx *bbolt.Tx) error { // a file that cannot be read takes no writes either
		if tx.ID() >= commit {
			f.unsynced.Store(new(fmt.Errorf("the disk failed to sync, so nothing more is written until a restart: %w", cause)))
		}
		return nil
	})
}

func (f *file) Close() error { return f.db.Close() }

type snapshot struct {
	file *file
	tx   *bbolt.Tx
}

func (s snapshot) Iterator() (_ ordered.Iterator, err error) {
	defer s.file.survive(&err, debug.SetPanicOnFault(true))
	return &iterator{file: s.file, cursor: s.tx.Bucket(bucketName).Cursor()}, nil
}

func (s snapshot) Close() error {
	if err := s.tx.Rollback(); !errors.Is(err, bolterrors.ErrTxClosed) {
		return err
	}
	return nil
}

// batch holds its writes back, because bbolt's would move open cursors.
type batch struct {
	snapshot
	ordered.Pending
}

func (b *batch) Set(key, value, tail []byte) {
	sum := seal(key, value, tail)
	b.Add(key, value, tail, sum[:])
}

func (b *batch) Commit() (err error) {
	defer b.file.survive(&err, debug.SetPanicOnFault(true))
	bucket := b.tx.Bucket(bucketName)
	b.Sort() // bbolt inserts in key order far faster
	for _, w := range b.Writes {
		if len(w.Value()) > 0 {
			err = bucket.Put(w.Key(), w.Value())
		} else {
			err = bucket.Delete(w.Key())
		}
		if err != nil {
			return err
		}
	}
	id := b.tx.ID()
	if err = b.tx.Commit(); err != nil {
		b.file.failed(id, err)
	}
	return err
}
