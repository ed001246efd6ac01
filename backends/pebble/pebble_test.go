package pebble_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/backends/storetest"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
)

func TestContract(t *testing.T) {
	storetest.Run(t, storetest.Volume{Durable: true, New: func(t *testing.T) func() (backends.Store, error) {
		dir := t.TempDir()
		return func() (backends.Store, error) { return pebble.Open(dir, pebble.Options{}) }
	}})
}

var sample = backends.Event{Key: "k", Timestamp: hlc.Timestamp{ID: hlc.ID{1}}}

func TestSyncedCommitSurvivesPowerLoss(t *testing.T) {
	disk := vfs.NewCrashableMem()
	store, err := pebble.Open("/a/b", pebble.Options{Files: disk})
	must.Pass(t, err)
	tx, err := store.Begin()
	must.Pass(t, err)
	tx.SetRecord(&sample)
	must.Pass(t, errors.Join(tx.Commit(), store.Sync()))
	after, err := pebble.Open("/a/b", pebble.Options{Files: disk.CrashClone(vfs.CrashCloneCfg{})})
	must.Pass(t, err)
	if e, err := after.Get("k", backends.Values, new(backends.Scratch)); e == nil {
		t.Errorf("the record is gone: %v", err)
	}
	must.Pass(t, errors.Join(store.Close(), after.Close()))
}

func TestOtherDirectoriesAreRefusedUntouched(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"varve export":  {"CURRENT": "MANIFEST-000005\n", "IDENTITY": "x"},
		"notes.txt":     {"notes.txt": ""},
		"a newer varve": {"VARVE-STORE": "varve pebble store, format 99\n"},
		"bbolt volume":  {"VARVE-STORE": "varve bbolt store, format 1\n"},
	} {
		dir := t.TempDir()
		for name, text := range files {
			must.Pass(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
		_, err := pebble.Open(dir, pebble.Options{})
		for _, err := range []error{err, pebble.Check(dir)} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q in it", err, want)
			}
		}
		if after, _ := os.ReadDir(dir); len(after) != len(files) {
			t.Errorf("%s: the directory now holds %v", want, after)
		}
	}
}

func TestSecondOpenIsRefused(t *testing.T) {
	dir := t.TempDir()
	store, err := pebble.Open(dir, pebble.Options{})
	must.Pass(t, err)
	if _, err := pebble.Open(dir, pebble.Options{}); err == nil || !strings.Contains(err.Error(), "locked") {
		t.Errorf("got %v", err)
	}
	must.Pass(t, store.Close())
}

type shrinkingDisk struct {
	vfs.FS
	free atomic.Uint64
}

func (d *shrinkingDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.free.Load(), TotalBytes: 100 << 30}, nil
}

func TestFullDiskRefusesPutsUntilSpaceReturns(t *testing.T) {
	disk := &shrinkingDisk{FS: vfs.NewMem()}
	disk.free.Store(300 << 20)
	store, err := pebble.Open("/a", pebble.Options{Files: disk})
	must.Pass(t, err)
	if err := store.Admit(&sample); !errors.Is(err, backends.ErrFull) {
		t.Errorf("a put gave %v", err)
	}
	must.Pass(t, store.Admit(&backends.Event{Key: "k", Kind: backends.Delete}))
	disk.free.Store(10 << 30)
	must.Pass(t, errors.Join(store.Admit(&sample), store.Close()))
}
