package ledger_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/soak"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/ledger/ledgertest"
)

func openOn(disk vfs.FS, s ledger.Settings) (backends.Store, *ledger.Ledger) {
	store := must.Get(pebble.Open("/s", pebble.Options{Files: disk, Logger: slog.New(slog.DiscardHandler)}))
	return store, must.Get(ledger.Open(store, s))
}

// The power fails between any two commits of merging, sweeping and retention,
// and the disk keeps a random part of what was not synced.
func TestPowerLossKeepsWhatWasSynced(t *testing.T) {
	for seed := range uint64(soak.Size(20, 2000)) {
		rng := rand.New(rand.NewPCG(seed, 2))
		s := settings(seed%3 != 0)
		s.MaxAge = time.Hour
		disk := vfs.NewCrashableMem()
		store, l := openOn(disk, s)
		var synced []backends.Event
		for range 5 {
			events := randomEvents(rng)
			cut := rng.IntN(len(events) + 1)
			must.Get(l.Merge(slices.Clone(events[:cut])))
			must.Pass(t, store.Sync())
			synced = append(synced, events[:cut]...)
			must.Get(l.Merge(events[cut:]))
			for range rng.IntN(6) {
				must.Get(l.Maintain(at(3600 + float64(rng.IntN(600)))))
			}
			disk = disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: rng.IntN(101), RNG: rng})
			must.Pass(t, store.Close())
			store, l = openOn(disk, s)
			if err := ledgertest.Audit(l); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			before := values(t, l)
			apply(l, synced...)
			same(t, fmt.Sprint("seed ", seed, ": values after a repeat of all that was synced"), values(t, l), before)
		}
		must.Pass(t, store.Close())
	}
}

func TestReadErrorsAreNeverAbsence(t *testing.T) {
	var failing atomic.Bool
	disk := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if failing.Load() && op.Kind == errorfs.OpFileReadAt {
			return errorfs.ErrInjected
		}
		return nil
	}))
	store, l := openOn(disk, settings(true))
	apply(l, manyKeys(20000, 5)...)
	must.Pass(t, store.Close())
	store, l = openOn(disk, settings(true))
	failing.Store(true)
	_, getErr := l.Get("r/15000", backends.Values, new(backends.Scratch))
	_, applyErr := l.Apply([]backends.Event{event(backends.Put, "r/15000", 1)})
	for what, err := range map[string]error{"get": getErr, "older put": applyErr, "scan": ledgertest.Audit(l)} {
		if !errors.Is(err, errorfs.ErrInjected) {
			t.Errorf("%s gave %v", what, err)
		}
	}
	failing.Store(false)
	apply(l, event(backends.Put, "r/15000", 1))
	if record := must.Get(l.Get("r/15000", backends.Values, new(backends.Scratch))); record.Timestamp.Time != at(5) {
		t.Errorf("the record is now %s", describe(record))
	}
	must.Pass(t, errors.Join(ledgertest.Audit(l), store.Close()))
}
