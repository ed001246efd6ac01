// Package pebble is the default volume: an LSM tree on a local disk.
//
// A commit is visible before it is synced, and until then does not even
// survive a kill.
package pebble

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/folder"
	"github.com/varve-io/varve/backends/ordered"
)

const volumeName = "pebble"

// Options adjust a store. The zero value is the usual one.
type Options struct {
	// Logger hears of background failures; nil means slog's default.
	Logger *slog.Logger
	// Files is the file system; nil means the real one.
	Files vfs.FS
	// LatestOnly says that the store will get no history. It affects only speed and size.
	LatestOnly bool
}

// Check reports why Open would refuse dir's contents. It changes nothing.
func Check(dir string) error { return folder.Check(vfs.Default, dir, volumeName) }

// Open opens the store in dir, and creates it if dir is missing or empty.
func Open(dir string, opts Options) (backends.Store, error) {
	if opts.Files == nil {
		opts.Files = vfs.Default
	}
	if opts.Logger == nil {
		opts.Logger = slog.Default()
	}
	if err := folder.Claim(opts.Files, dir, volumeName); err != nil {
		return nil, err
	}
	lock, err := pebble.LockDirectory(dir, opts.Files)
	if err != nil {
		return nil, fmt.Errorf("%s is locked, probably by another varve or storage: %w", dir, err)
	}
	damaged, alarm := context.WithCancelCause(context.Background())
	db, err := pebble.Open(dir, tuning(dir, opts, lock, damaged, alarm))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", dir, classify(err)), lock.Close())
	}
	return ordered.New(&lsm{db: db, reclaimer: newReclaimer(db, opts.Logger), damaged: damaged, lock: lock, settler: settler{db: db, stop: make(chan struct{})}, space: folder.Space{Files: opts.Files, Dir: dir}}), nil
}

// classify gives Pebble's errors the contract's names.
func classify(err error) error {
	if err != nil && pebble.IsCorruptionError(err) {
		cause, _, _ := strings.Cut(err.Error(), "\n") // the rest is a placeholder for details
		return fmt.Errorf("%w: %s", backends.ErrCorrupt, cause)
	}
	return err
}

// lsm is an ordered.Map.
type lsm struct {
	db        *pebble.DB
	lock      *pebble.Lock
	damaged   context.Context
	space     folder.Space
	settler   settler
	reclaimer *reclaimer
	deleted   atomic.Bool // a delete was admitted, whose tombstone will replace a value
	pacer     pacer
}

func (m *lsm) Get(dst, key []byte) ([]byte, error) {
	value, closer, err := m.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return dst, nil
	} else if err != nil {
		return dst, classify(err)
	}
	return append(dst, value...), closer.Close()
}

func (m *lsm) Snapshot() (ordered.Snapshot, error) { return snapshot{m.db.NewSnapshot()}, nil }

func (m *lsm) Begin() (ordered.Batch, error) {
	return &batch{m: m, writes: m.db.NewBatch(pebble.WithMaxRetainedSizeBytes(retainedBatchBytes))}, nil
}

func (m *lsm) Damaged() context.Context { return m.damaged }

func (m *lsm) Sync() error { return m.db.LogData(nil, pebble.Sync) }

func (m *lsm) Admit(e *backends.Event) error {
	if err := ordered.CheckSize(e); err != nil {
		return err
	}
	err := m.space.Admit(e)
	if errors.Is(err, backends.ErrFull) {
		m.reclaimer.start()
	} else if e.Kind != backends.Put {
		m.deleted.Store(true)
	}
	return err
}

func (m *lsm) Close() error {
	m.settler.close()
	m.reclaimer.close()
	return errors.Join(m.db.Close(), m.lock.Close())
}

type snapshot struct{ *pebble.Snapshot }

func (s snapshot) Iterator() (ordered.Iterator, error) { return newIterator(s.Snapshot, nil) }

// batch reads the live tree, which only its own commit changes.
type batch struct {
	m       *lsm
	writes  *pebble.Batch
	room    int // what reserve last made room for
	deletes bool
	err     error
}

// Iterator asks for the last level's Bloom filters, which Pebble leaves out as if
// every key sought were there. A writer looks for each new key in vain.
func (b *batch) Iterator() (ordered.Iterator, error) {
	return newIterator(b.m.db, &pebble.IterOptions{UseL6Filters: true})
}

func (b *batch) Close() error { return b.writes.Close() }

func (b *batch) Delete(key []byte) {
	b.deletes = true
	b.note(b.writes.Delete(key, nil))
}

func (b *batch) Set(key, value, tail []byte) {
	size := len(value) + len(tail)
	if size >= retainedBatchBytes {
		b.reserve(key, size)
	}
	op := b.writes.SetDeferred(len(key), size)
	copy(op.Key, key)
	copy(op.Value[copy(op.Value, value):], tail)
	b.note(op.Finish())
}

// reserve makes room for a large value at once, where Pebble would double its
// buffer and copy. One that enters the history is about to become a record too.
func (b *batch) reserve(key []byte, size int) {
	const slack = 1 << 20 // for the small writes that follow
	need := b.writes.Len() + size
	if need <= b.room {
		return
	}
	if key[0] == ordered.HistorySpace {
		need += size
	}
	b.room = max(need+slack, 2*b.writes.Len())
	b.note(b.writes.SetRepr(append(make([]byte, 0, b.room), b.writes.Repr()...)))
}

func (b *batch) note(err error) {
	if b.err == nil {
		b.err = err
	}
}

func (b *batch) Commit() error {
	if b.err != nil {
		return b.err
	}
	b.m.pacer.wait(b.m.db, b.writes.Len())
	b.m.settler.wrote(b.writes.Len())
	err := b.writes.Commit(pebble.NoSync)
	if b.m.deleted.Swap(false) || b.deletes {
		b.m.reclaimer.clean.Store(false)
	}
	return err
}
