package server

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/varve-io/varve/internal/must"
)

func TestARebuildFindsAStoreBehindTwoLinks(t *testing.T) {
	disk, data := must.Get(filepath.EvalSymlinks(t.TempDir())), t.TempDir()
	must.Pass(t, os.Mkdir(filepath.Join(disk, "storages"), 0o700))
	must.Pass(t, os.Symlink(filepath.Join(disk, "storages"), filepath.Join(data, "storages")))
	must.Pass(t, os.Symlink("../store", filepath.Join(disk, "storages", "s")))
	if got, want := swapOf(filepath.Join(data, "storages", "s")).dir, filepath.Join(disk, "store"); got != want {
		t.Errorf("the store is taken to be at %s, want %s", got, want)
	}
}
