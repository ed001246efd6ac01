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
	"github.com/varve-io/varve/backends/memory"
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

// flaky fails one commit, and counts them all.
type flaky struct {
	backends.Store
	commits, fails int
}

type flakyTx struct {
	backends.Tx
	store *flaky
}

func (f *flaky) Begin() (backends.Tx, error) {
	tx, err := f.Store.Begin()
	return flakyTx{tx, f}, err
}

func (tx flakyTx) Commit() error {
	if tx.store.commits++; tx.store.commits == tx.store.fails {
		return backends.ErrFull
	}
	return tx.Tx.Commit()
}

func TestRetentionEndsTheSameWhicheverCommitFails(t *testing.T) {
	// run returns what is left, and how many commits that took.
	run := func(fails int) (string, int) {
		store, s := &flaky{Store: memory.Open()}, settings(true)
		s.MaxSize = 40_000
		l := must.Get(ledger.Open(store, s))
		apply(l, slices.Concat(manyKeys(600, 1), manyKeys(600, 2), manyKeys(600, 3), []backends.Event{event(backends.Delete, "r/gone", 1)})...)
		store.commits, store.fails = 0, fails
		for range 3 {
			for more := true; more; {
				worked, err := l.Maintain(at(10))
				more = worked || err != nil
			}
			_ = l.Collect(at(10))
		}
		if err := ledgertest.Audit(l); err != nil {
			t.Errorf("commit %d failed: %v", fails, err)
		}
		return fmt.Sprintf("%+v %+v", l.Horizons(), totals(t, l)), store.commits
	}
	want, commits := run(0)
	for fails := 1; fails <= commits; fails++ {
		if got, _ := run(fails); got != want {
			t.Errorf("commit %d failed: got %s, want %s", fails, got, want)
		}
	}
}

func TestAFailedStepOfPruningKeepsThePassesProgress(t *testing.T) {
	store, s := &flaky{Store: memory.Open()}, settings(true)
	s.MaxAge = time.Minute
	l := must.Get(ledger.Open(store, s))
	apply(l, slices.Concat(manyKeys(4000, 1), manyKeys(300, 100))...)
	maintain(l, at(70))
	store.commits, store.fails = 0, 2 // the first moves the horizon
	for more := true; more; {
		worked, err := l.Maintain(at(170))
		more = worked || err != nil
	}
	if store.commits > 4 {
		t.Errorf("300 keys took %d commits", store.commits)
	}
}
