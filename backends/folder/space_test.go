package folder

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/varve-io/varve/backends"
)

type sizedDisk struct {
	vfs.FS
	usage vfs.DiskUsage
}

func (d sizedDisk) GetDiskUsage(string) (vfs.DiskUsage, error) { return d.usage, nil }

func TestWritesAreRefusedAtTheFloor(t *testing.T) {
	for total, floor := range map[uint64]uint64{1 << 40: 512 << 20, 300 << 20: 100 << 20} {
		refused := func(kind backends.Kind, free uint64) bool {
			s := Space{Files: sizedDisk{usage: vfs.DiskUsage{TotalBytes: total, AvailBytes: free}}}
			return errors.Is(s.Admit(&backends.Event{Key: "k", Kind: kind}), backends.ErrFull)
		}
		if refused(backends.Put, floor+1<<10) || !refused(backends.Put, floor) {
			t.Errorf("on a disk of %d bytes, puts do not end at %d", total, floor)
		}
		if refused(backends.Delete, floor/4) || !refused(backends.Delete, floor/4-1) {
			t.Errorf("on a disk of %d bytes, deletes do not end at %d", total, floor/4)
		}
	}
}
