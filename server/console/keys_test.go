package console

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/storage"
)

var (
	clock = hlc.NewClock(hlc.ID{7}, hlc.Options{})
	quiet = slog.New(slog.DiscardHandler)
)

func openStorage(t testing.TB, store backends.Store, ttl time.Duration) *storage.Storage {
	t.Helper()
	s, err := storage.Open(storage.Config{Name: "test", KeyExpr: "**", TTL: ttl}, store, clock, quiet)
	must.Pass(t, err)
	t.Cleanup(func() { must.Pass(t, s.Close()) })
	return s
}

func fillStorage(t testing.TB, s *storage.Storage, count int, key func(i int) string) {
	t.Helper()
	events := make([]backends.Event, count)
	for i := range events {
		events[i] = backends.Event{Key: key(i), Timestamp: clock.Now()}
	}
	for batch := range slices.Chunk(events, 10_000) {
		must.Pass(t, s.Write(t.Context(), batch...))
	}
}

func anyKey(string) bool { return true }

func TestListingAgreesWithAScan(t *testing.T) {
	// These sort on both sides of the slash.
	chunks := []string{"a", "a-", "a.b", "a0", "ab", "hidden", "é"}
	mayRead := func(key string) bool { return !strings.Contains(key, "hidden") }
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		randomKey := func() string {
			parts := make([]string, 1+random.IntN(3))
			for i := range parts {
				parts[i] = chunks[random.IntN(len(chunks))]
			}
			return strings.Join(parts, "/")
		}
		var storages []*storage.Storage
		var visible []string
		for range 2 {
			s, alive := openStorage(t, memory.Open(), 0), map[string]bool{}
			for range 60 {
				e := backends.Event{Key: randomKey(), Kind: backends.Kind(random.IntN(2)), Timestamp: clock.Now()}
				alive[e.Key] = e.Kind == backends.Put
				must.Pass(t, s.Write(t.Context(), e))
			}
			for key := range alive {
				if alive[key] && mayRead(key) {
					visible = append(visible, key)
				}
			}
			storages = append(storages, s)
		}
		for range 40 {
			prefix := randomKey() + "/"
			prefix = prefix[:random.IntN(len(prefix)+1)]
			var want, got []string
			for _, key := range visible {
				if rest, ok := strings.CutPrefix(key, prefix); ok {
					want = append(want, prefix+strings.SplitAfter(rest, "/")[0])
				}
			}
			slices.Sort(want)
			l := listing{prefix: prefix, limit: 1 + random.IntN(4), mayRead: mayRead}
			for more := true; more; more = l.from != "" {
				found, err := l.run(t.Context(), storages)
				must.Pass(t, err)
				for _, e := range found.Entries {
					got = append(got, e.Name)
				}
				l.from = found.Next
			}
			if want = slices.Compact(want); !slices.Equal(got, want) {
				t.Fatalf("seed %d, prefix %q: got %q, want %q", seed, prefix, got, want)
			}
		}
	}
}

func TestListingSeeksPastFolders(t *testing.T) {
	s := openStorage(t, memory.Open(), time.Hour)
	fillStorage(t, s, 30_000, func(i int) string { return fmt.Sprintf("top/%d/%d", i%3, i) })
	storages, looked := []*storage.Storage{s}, 0
	l := listing{prefix: "top/", limit: 10, now: clock.Physical(), mayRead: func(string) bool { looked++; return true }}
	if found, err := l.run(t.Context(), storages); err != nil || len(found.Entries) != 3 || looked != 3 {
		t.Errorf("looked at %d keys to find %v, %v", looked, found.Entries, err)
	}
	l.now = l.now.Add(2 * time.Hour)
	if found, err := l.run(t.Context(), storages); err != nil || len(found.Entries) > 0 {
		t.Errorf("expired keys gave %v, %v", found.Entries, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := l.run(ctx, storages); !errors.Is(err, context.Canceled) {
		t.Errorf("a listing that nobody waits for gave %v", err)
	}
}

func BenchmarkListingOfAMillionKeys(b *testing.B) {
	store, err := pebble.Open(b.TempDir(), pebble.Options{Logger: quiet})
	must.Pass(b, err)
	s := openStorage(b, store, 0)
	fillStorage(b, s, 1_000_000, func(i int) string { return fmt.Sprintf("site/%03d/%03d", i/1000, i%1000) })
	for name, prefix := range map[string]string{"root": "", "folders": "site/", "keys": "site/500/"} {
		b.Run(name, func(b *testing.B) {
			l := listing{prefix: prefix, limit: defaultEntries, mayRead: anyKey}
			for b.Loop() {
				_, err := l.run(b.Context(), []*storage.Storage{s})
				must.Pass(b, err)
			}
		})
	}
}
