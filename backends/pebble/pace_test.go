package pebble_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/internal/must"
)

// slowFlushes holds up every flush until released.
type slowFlushes struct {
	vfs.FS
	released <-chan struct{}
}

func (f slowFlushes) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == "pebble-memtable-flush" {
		<-f.released
	}
	return f.FS.Create(name, category)
}

func TestCommitsGoOnWhileAFlushIsSlow(t *testing.T) {
	slow, release := context.WithTimeout(t.Context(), time.Minute)
	defer release()
	store := must.Get(pebble.Open(t.TempDir(), pebble.Options{Files: slowFlushes{vfs.Default, slow.Done()}}))
	e := sample
	e.Payload = make([]byte, 14<<20)
	for i := range 9 {
		tx := must.Get(store.Begin())
		e.Key = strconv.Itoa(i)
		tx.SetRecord(&e)
		must.Pass(t, tx.Commit())
	}
	if slow.Err() != nil {
		t.Error("a commit waited for the whole flush")
	}
	release()
	must.Pass(t, store.Close())
}
