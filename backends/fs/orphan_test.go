package fs

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/objects"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/backends/spool/spooltest"
	"github.com/varve-io/varve/internal/testkit"
)

// stubborn removes nothing until it has relented.
type stubborn struct {
	*files
	relented atomic.Bool
}

func (s *stubborn) Delete(ctx context.Context, name string) error {
	if !s.relented.Load() {
		return backends.ErrUnavailable
	}
	return s.files.Delete(ctx, name)
}

func TestASegmentThatTakesAnOrphansNameStays(t *testing.T) {
	bucket := &stubborn{files: &files{Settings: Settings{Dir: t.TempDir()}}}
	_, err := bucket.Put(t.Context(), objects.Object{Name: ".varve/history/0000000000000001-0000000000000001-1.seg"}, []byte("orphan"))
	spooltest.Check(t, err)
	n := spooltest.Start(t, spooltest.Place{Remote: func(s spool.Storage) spool.Remote {
		return objects.New(bucket, spool.Traits{Volume: "fs"}, s, rootName)
	}}, spooltest.Storage(true))
	testkit.EventuallyEqual(t, true, func() bool { return n.Store.Status().Failures > 0 })

	n.Write(spooltest.Put(1, "s/k", "1"), spooltest.Put(2, "s/k", "2"))
	testkit.EventuallyEqual(t, 0, func() uint64 { return n.Store.Status().PendingEvents })
	bucket.relented.Store(true)
	testkit.EventuallyEqual(t, "", func() string { return n.Store.Status().Error })
	n.Expect("s/k?_time=[..]", "[s/k=1 s/k=2]")
}
