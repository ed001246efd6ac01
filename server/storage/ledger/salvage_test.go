package ledger_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/backends/ordered"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/soak"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/ledger/ledgertest"
)

func TestARecordThatVanishesIsNoticed(t *testing.T) {
	store := memory.Open()
	l := must.Get(ledger.Open(store, settings(false)))
	apply(l, manyKeys(10, 1)...)
	tx := must.Get(store.Begin())
	tx.DropRecord("r/5")
	must.Pass(t, tx.Commit())
	if err := l.Read(func(s *ledger.Snapshot) error { return s.CheckSums(t.Context()) }); !errors.Is(err, backends.ErrCorrupt) {
		t.Errorf("the check gave %v", err)
	}
}

// A bit flips anywhere in Pebble's tables: in data, indexes, filters or footers.
// Whatever is salvaged has right fingerprints, and a replica's events make it whole.
func TestASalvagedLedgerIsRestoredByItsEvents(t *testing.T) {
	options := pebble.Options{Logger: slog.New(slog.DiscardHandler)}
	partial := 0
	for seed := range uint64(soak.Size(4, 200)) {
		rng, dir, s := rand.New(rand.NewPCG(seed, 3)), t.TempDir(), settings(seed%2 == 0)
		events := randomEvents(rng)
		for i := range 3000 {
			e := event(backends.Kind(i%9/8), fmt.Sprint("r/n/", rng.IntN(1000)), 300000+float64(i))
			if e.Kind == backends.Put {
				e.Payload = fmt.Append(nil, rng.Uint64(), rng.Uint64())
			}
			events = append(events, e)
		}
		store := must.Get(pebble.Open(dir, options))
		l := must.Get(ledger.Open(store, s))
		apply(l, events...)
		want, wantSums := values(t, l), sums(t, l, backends.AllTime)
		must.Pass(t, errors.Join(store.Close(), must.Get(pebble.Open(dir, options)).Close()))
		tables := must.Get(filepath.Glob(filepath.Join(dir, "*.sst")))
		table := tables[rng.IntN(len(tables))]
		file := must.Get(os.ReadFile(table))
		file[len(file)-1-rng.IntN(min(len(file), []int{200, 4000, len(file), len(file)}[seed%4]))] ^= 1 << rng.IntN(8)
		must.Pass(t, os.WriteFile(table, file, 0o600))

		store, err := pebble.Open(dir, options)
		if errors.Is(err, backends.ErrCorrupt) {
			continue
		}
		must.Pass(t, err)
		var damage []error
		l, err = ledger.Salvage(store, memory.Open(), s, func(visit func(*backends.Event) error) (err error) {
			damage, err = ordered.Salvage(t.Context(), store, visit)
			return err
		})
		if err = errors.Join(err, ledgertest.Audit(l), store.Close()); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if apply(l, events...) > 0 {
			if partial++; len(damage) == 0 {
				t.Errorf("seed %d: events were lost, and no damage was named", seed)
			}
		}
		same(t, fmt.Sprint("seed ", seed, ": values"), values(t, l), want)
		if got := sums(t, l, backends.AllTime); got != wantSums {
			t.Errorf("seed %d: the sums are %v, want %v", seed, got, wantSums)
		}
	}
	if partial == 0 {
		t.Error("no flip lost an event")
	}
}
