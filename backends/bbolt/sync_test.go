package bbolt

import (
	"errors"
	"syscall"
	"testing"

	"github.com/varve-io/varve/internal/must"
)

// bbolt has no seam at which to fail a sync, so the test only claims the failures.
func TestACommitThatFailedAndShowsEndsAllWriting(t *testing.T) {
	f := new(file)
	must.Pass(t, f.open(t.TempDir()))
	defer f.Close()
	tx := must.Get(f.db.Begin(true))
	id := tx.ID()
	must.Pass(t, tx.Rollback())
	f.failed(id, syscall.ENOSPC)
	must.Pass(t, errors.Join(f.Sync(), must.Get(f.Begin()).Commit()))

	f.failed(id, syscall.EIO)
	if _, err := f.Begin(); !errors.Is(err, syscall.EIO) || !errors.Is(f.Sync(), syscall.EIO) {
		t.Errorf("a write gave %v, and a sync %v", err, f.Sync())
	}
}
