package pebble

import (
	"context"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/varve-io/varve/backends"
)

const (
	// logReserve is the free space that compactions leave to flushes, the log and
	// the manifest. Pebble retries a failed compaction, but cannot go on after
	// failing to write either of the last two.
	logReserve = 2 * memTableBytes
	// reserveCheckBytes is how much of a table is written between two checks.
	reserveCheckBytes = 4 << 20
	// retryPause keeps Pebble, which retries at once, from spinning.
	retryPause = 250 * time.Millisecond
	// damagedPause does the same for a compaction that keeps meeting damage.
	damagedPause = time.Second
)

// reservingFS fails compactions before the disk is quite full.
type reservingFS struct {
	vfs.FS
	dir     string
	damaged context.Context
}

func (f reservingFS) Unwrap() vfs.FS { return f.FS }

func (f reservingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := f.FS.Create(name, category)
	return f.wrap(file, category), err
}

func (f reservingFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := f.FS.ReuseForWrite(old, name, category)
	return f.wrap(file, category), err
}

func (f reservingFS) wrap(file vfs.File, category vfs.DiskWriteCategory) vfs.File {
	switch {
	case file == nil:
	case category == "pebble-compaction" || category == "pebble-blob-file-rewrite":
		if f.damaged.Err() != nil {
			time.Sleep(damagedPause)
		}
		return &reservingFile{File: file, fs: f}
	case category == "pebble-wal":
		return logFile{file}
	}
	return file
}

// logFile takes no space ahead of need. Pebble would give each of its five logs
// the size of a full memtable, even in a store of ten keys.
type logFile struct{ vfs.File }

func (logFile) Preallocate(_, _ int64) error { return nil }

type reservingFile struct {
	vfs.File
	fs        reservingFS
	unchecked int
}

func (f *reservingFile) Write(b []byte) (int, error) {
	if f.unchecked += len(b); f.unchecked >= reserveCheckBytes {
		f.unchecked = 0
		if usage, err := f.fs.GetDiskUsage(f.fs.dir); err == nil && usage.AvailBytes < min(logReserve, usage.TotalBytes/8) {
			time.Sleep(retryPause)
			return 0, fmt.Errorf("%w: no room to compact %s", backends.ErrFull, f.fs.dir)
		}
	}
	return f.File.Write(b)
}
