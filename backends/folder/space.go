package folder

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/varve-io/varve/backends"
)

const (
	// maxFloor is the free space below which puts are refused; on a small disk
	// it is a third of the disk. The rest is for compactions, deletes and
	// retention, which need room in order to make room.
	maxFloor = 512 << 20
	// maxCredit is the most that is admitted between two looks at the disk.
	maxCredit = 8 << 20
	// amplification is the disk space that one admitted byte may come to take
	// for a while: in the log, as a record and as history.
	amplification = 4
	// eventOverhead stands for an event's timestamp and index entries.
	eventOverhead = 64
)

// Space refuses writes before the disk is full, since neither Pebble nor a
// half-finished compaction can go on once it is. It is safe for concurrent use.
type Space struct {
	Files vfs.FS
	Dir   string
	// Reusable, if set, returns the bytes that are free inside the volume's files.
	Reusable func() int64
	credit   atomic.Int64
}

// Admit returns backends.ErrFull if e would take the disk below its floor.
func (s *Space) Admit(e *backends.Event) error {
	size := int64(e.Size() + eventOverhead)
	if s.credit.Add(-size) >= 0 {
		return nil
	}
	usage, err := s.Files.GetDiskUsage(s.Dir)
	if errors.Is(err, vfs.ErrUnsupported) {
		return nil // a file system in memory has no size
	} else if err != nil {
		return fmt.Errorf("read the free space of %s: %w", s.Dir, err)
	}
	floor := min(maxFloor, int64(usage.TotalBytes/3))
	free := int64(usage.AvailBytes)
	if s.Reusable != nil && free >= floor/4 {
		free += s.Reusable()
	}
	room := (free-floor)/amplification - size
	s.credit.Store(min(room, maxCredit))
	if room < 0 && (e.Kind == backends.Put || int64(usage.AvailBytes) < floor/4) {
		return fmt.Errorf("%w: %s has %d MiB free, and varve keeps %d MiB in reserve", backends.ErrFull, s.Dir, usage.AvailBytes>>20, floor>>20)
	}
	return nil
}
