package spooltest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/bbolt"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/storage/ledger"
)

var (
	scriptKeys      = []string{"s", "s/a", "s/a/b", "s/A", "s/b/1", "s/b/2", "s/../x", "s/c d,e"}
	scriptWildcards = []string{"s/**", "s/b/*", "s/a/**"}
	scriptSelectors = []string{
		"s/**", "s/a", "s/**?_time=[..]", "s/**?_time=[..];_deletes", "s/*/*?_last=3", "s/**?_at=now(70s)",
		"s/**?_time=[now(40s)..now(90s)];_limit=7", "s/**?_time=[..];_agg=mean;_field=level;_every=30s", "s/**?level<50",
	}
)

var seed = flag.Uint64("seed", 1, "the seed of the script")

// scriptEvent draws an event about "now" seconds after Epoch. Some are late, and
// some share a nanosecond or a whole timestamp.
func scriptEvent(rng *rand.Rand, now int) backends.Event {
	payload := fmt.Sprintf(`{"level":%d,"pad":"%s"}`, rng.IntN(100), strings.Repeat("x", rng.IntN(2)*rng.IntN(2000)))
	e := Put(max(0, now-rng.IntN(1<<rng.IntN(6))), scriptKeys[rng.IntN(len(scriptKeys))], payload)
	e.Timestamp.Time += hlc.Time(rng.IntN(3))
	e.Timestamp.ID[0] += byte(rng.IntN(2))
	switch e.Encoding.ID = uint16(rng.IntN(6)); rng.IntN(30) {
	case 0, 1, 2:
		e.Kind, e.Value = backends.Delete, backends.Value{}
	case 3:
		e.Kind, e.Value = backends.Purge, backends.Value{}
	case 4, 5, 6:
		e.Attachment, e.Source = []byte("note"), backends.Source{ID: hlc.ID{3}, Sequence: uint32(now)}
	}
	if rng.IntN(25) == 0 {
		e.Key = scriptWildcards[rng.IntN(len(scriptWildcards))]
	}
	return e
}

// answers returns what a ledger tells its readers and its replicas.
func answers(t *testing.T, l *ledger.Ledger) (lines []string) {
	for _, text := range scriptSelectors {
		replies, err := Ask(l, text)
		lines = append(lines, fmt.Sprint(text, " ", len(replies), " ", err))
		for _, e := range replies {
			lines = append(lines, fmt.Sprintf("%s %s %s %s %v %v %q %s", text, e.Key, e.Kind, e.Timestamp, e.Encoding, e.Source, e.Attachment, e.Payload))
		}
	}
	must.Pass(t, l.Read(func(s *ledger.Snapshot) error {
		for _, set := range []ledger.Set{ledger.Current, ledger.History} {
			sum, err := s.Sum(set, backends.AllTime)
			must.Pass(t, err)
			lines = append(lines, fmt.Sprint("sum ", sum, l.Horizons()))
		}
		return nil
	}))
	return lines
}

func localStores(t *testing.T) []backends.Store {
	lsm, err := pebble.Open(t.TempDir(), pebble.Options{})
	must.Pass(t, err)
	tree, err := bbolt.Open(t.TempDir())
	must.Pass(t, err)
	stores := []backends.Store{memory.Open(), lsm, tree}
	for _, store := range stores {
		t.Cleanup(func() { must.Pass(t, store.Close()) })
	}
	return stores
}

// testScript runs one seeded script on the place and on the three local volumes,
// through restarts and rebuilds, and compares their answers.
func testScript(t *testing.T, place Place, history bool) {
	settings := ledger.Settings{KeyExpr: "s/**", History: history, TTL: 100 * time.Second}
	if history {
		settings.MaxAge = 60 * time.Second
	}
	var locals []*ledger.Ledger
	for _, store := range localStores(t) {
		l, err := ledger.Open(store, settings)
		must.Pass(t, err)
		locals = append(locals, l)
	}
	n := NewNode(t, place, Storage(history))
	n.Settings = settings
	must.Pass(t, n.Open())
	rng := rand.New(rand.NewPCG(*seed, 1))
	for step := range 40 {
		now := 4 * step
		var events []backends.Event
		for range 1 + rng.IntN(20) {
			events = append(events, scriptEvent(rng, now))
		}
		for _, l := range append([]*ledger.Ledger{n.Ledger}, locals...) {
			_, err := l.Apply(append([]backends.Event{}, events...))
			must.Pass(t, err)
			if step%7 == 6 {
				must.Pass(t, l.Collect(Epoch+hlc.Time(max(0, now-50))*hlc.Second))
			}
			for worked := true; worked; {
				worked, err = l.Maintain(Epoch + hlc.Time(now)*hlc.Second)
				must.Pass(t, err)
			}
		}
		switch {
		case step%10 == 9:
			n.Rebuild()
		case step%10 == 4:
			n.Close()
			must.Pass(t, n.Open())
		case rng.IntN(2) == 0:
			n.Drain()
		}
		got := answers(t, n.Ledger)
		for _, l := range locals {
			for i, want := range answers(t, l) {
				if got[i] != want {
					t.Fatalf("seed %d, step %d: got\n%.300s\nwant\n%.300s", *seed, step, got[i], want)
				}
			}
		}
	}
}
