package bbolt_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/bbolt"
	"github.com/varve-io/varve/backends/ordered"
	"github.com/varve-io/varve/backends/storetest"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
)

func TestContract(t *testing.T) {
	storetest.Run(t, storetest.Volume{Durable: true, New: func(t *testing.T) func() (backends.Store, error) {
		dir := t.TempDir()
		return func() (backends.Store, error) { return bbolt.Open(dir) }
	}})
}

func TestDamagedRecordIsNamedAndTheRestIsServed(t *testing.T) {
	dir := t.TempDir()
	store, err := bbolt.Open(dir)
	must.Pass(t, err)
	if _, err := bbolt.Open(dir); err == nil || !strings.Contains(err.Error(), "locked") {
		t.Errorf("a second open gave %v", err)
	}
	tx, err := store.Begin()
	must.Pass(t, err)
	for _, key := range []string{"bad", "good"} {
		tx.SetRecord(&backends.Event{Key: key, Timestamp: hlc.Timestamp{ID: hlc.ID{1}}, Value: backends.Value{Payload: []byte(key + " value")}})
	}
	must.Pass(t, errors.Join(tx.Commit(), store.Close()))

	path := filepath.Join(dir, "data.db")
	file, err := os.ReadFile(path)
	must.Pass(t, err)
	must.Pass(t, os.WriteFile(path, bytes.ReplaceAll(file, []byte("bad value"), []byte("bad valve")), 0o600))

	store, err = bbolt.Open(dir)
	must.Pass(t, err)
	if _, err := store.Get("bad", backends.Values, new(backends.Scratch)); !errors.Is(err, backends.ErrCorrupt) || !strings.Contains(err.Error(), "bad") {
		t.Errorf("the damaged record gave %v", err)
	}
	if e, err := store.Get("good", backends.Values, new(backends.Scratch)); err != nil || string(e.Payload) != "good value" {
		t.Errorf("the intact record gave %v, %v", e, err)
	}
	must.Pass(t, store.Close())
}

func TestDamagedKeyIsNotAbsence(t *testing.T) {
	for _, damaged := range []string{"rkey-a", "rkey-z"} {
		dir := t.TempDir()
		store, err := bbolt.Open(dir)
		must.Pass(t, err)
		tx, err := store.Begin()
		must.Pass(t, err)
		tx.SetRecord(&backends.Event{Key: "key-m", Timestamp: hlc.Timestamp{ID: hlc.ID{1}}})
		must.Pass(t, errors.Join(tx.Commit(), store.Close()))

		path := filepath.Join(dir, "data.db")
		file, err := os.ReadFile(path)
		must.Pass(t, err)
		must.Pass(t, os.WriteFile(path, bytes.ReplaceAll(file, []byte("rkey-m"), []byte(damaged)), 0o600))

		store, err = bbolt.Open(dir)
		must.Pass(t, err)
		if _, err := store.Get("key-m", backends.Values, new(backends.Scratch)); !errors.Is(err, backends.ErrCorrupt) {
			t.Errorf("a get of the key that became %q gave %v", damaged, err)
		}
		view, err := store.View()
		must.Pass(t, err)
		records, err := view.Records(backends.Values)
		must.Pass(t, err)
		if records.Seek("key-m"); !errors.Is(records.Close(), backends.ErrCorrupt) {
			t.Errorf("a scan passed over the key that became %q", damaged)
		}
		// Its neighbours in other spaces, which a start reads, are not affected.
		_, horizonsErr := view.Horizons()
		_, indexErr := view.Lookup(nil, []byte("absent"))
		must.Pass(t, errors.Join(horizonsErr, indexErr))
		must.Pass(t, errors.Join(view.Close(), store.Close()))
	}
}

// Random bytes of the leaf pages are overwritten: element offsets and sizes,
// keys and values alike.
func TestDamagedPagesGiveErrorsAndTheRestIsSalvaged(t *testing.T) {
	const keys = 2000
	name := func(i int) string { return fmt.Sprintf("key/%04d", i) }
	dir := t.TempDir()
	store := must.Get(bbolt.Open(dir))
	tx := must.Get(store.Begin())
	for i := range keys {
		tx.SetRecord(&backends.Event{Key: name(i), Timestamp: hlc.Timestamp{ID: hlc.ID{1}}, Value: backends.Value{Payload: []byte(name(i))}})
	}
	must.Pass(t, errors.Join(tx.Commit(), store.Close()))
	path, pageSize := filepath.Join(dir, "data.db"), os.Getpagesize()
	whole := must.Get(os.ReadFile(path))
	for seed := range uint64(40) {
		rng, file := rand.New(rand.NewPCG(seed, 0)), bytes.Clone(whole)
		for range 2 {
			const pageHeader = 16
			page := bytes.Index(whole, []byte("\x08"+name(rng.IntN(keys)))) / pageSize * pageSize
			at := page + pageHeader + rng.IntN(pageSize/2-pageHeader)
			for i := range 1 + rng.IntN(16) {
				file[at+i] = byte(rng.Uint32())
			}
		}
		must.Pass(t, os.WriteFile(path, file, 0o600))
		store := must.Get(bbolt.Open(dir))
		failed := 0
		for i := range keys {
			if e, err := store.Get(name(i), backends.Values, new(backends.Scratch)); errors.Is(err, backends.ErrCorrupt) {
				failed++
			} else if e == nil || string(e.Payload) != name(i) {
				t.Fatalf("seed %d: %s gave %v, %v", seed, name(i), e, err)
			}
		}
		kept := map[string]bool{}
		damage := must.Get(ordered.Salvage(t.Context(), store, func(e *backends.Event) error {
			if kept[strings.Clone(e.Key)] = true; string(e.Payload) != e.Key {
				t.Errorf("seed %d: %q was salvaged as %q", seed, e.Key, e.Payload)
			}
			return nil
		}))
		if len(kept) < keys && len(damage) == 0 || len(kept) < keys-failed-200 {
			t.Errorf("seed %d: %d keys failed, %d were salvaged, and the damage is %v", seed, failed, len(kept), damage)
		}
		must.Pass(t, store.Close())
	}
}
