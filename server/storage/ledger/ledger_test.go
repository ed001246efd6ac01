package ledger_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/ledger/ledgertest"
)

func maintain(l *ledger.Ledger, now hlc.Time) {
	for must.Get(l.Maintain(now)) {
	}
}

func manyKeys(n int, seconds float64) (events []backends.Event) {
	for i := range n {
		events = append(events, event(backends.Put, fmt.Sprint("r/", i), seconds))
	}
	return events
}

func stream(key string, n int) (events []backends.Event) {
	for i := range n {
		events = append(events, event(backends.Put, key, float64(i)))
	}
	return events
}

func totals(t *testing.T, l *ledger.Ledger) (all ledger.Totals) {
	read(t, l, func(s *ledger.Snapshot) { all = must.Get(s.Totals()) })
	return all
}

func stored(t *testing.T, l *ledger.Ledger, key string) (all []string) {
	read(t, l, func(s *ledger.Snapshot) {
		all = describeAll(s.History(key, backends.AllTime, backends.OldestFirst, backends.Values))
	})
	return all
}

func indexBytes(t *testing.T, l *ledger.Ledger) (n int) {
	read(t, l, func(s *ledger.Snapshot) {
		for entry, err := range s.Index(nil, nil) {
			n += len(must.Get(entry, err).Value)
		}
	})
	return n
}

func TestSweepResumesAfterACrash(t *testing.T) {
	store := memory.Open()
	l := must.Get(ledger.Open(store, settings(false)))
	apply(l, manyKeys(10000, 1)...)
	must.Get(l.Merge([]backends.Event{event(backends.Delete, "r/**", 3)}))
	must.Pass(t, l.Sweep())
	if left := len(values(t, l)); left == 0 || left == 10000 {
		t.Fatalf("one step left %d values", left)
	}
	l = must.Get(ledger.Open(store, settings(false)))
	apply(l, event(backends.Put, "r/late", 2))
	same(t, "values", values(t, l), nil)
	sums(t, l, backends.AllTime)
}

func TestLongHistoryTakesLateEventsAndPurges(t *testing.T) {
	for _, purged := range []string{"r/a", "r/*"} {
		l, events := open(settings(true)), stream("r/a", 12000)
		late := []backends.Event{events[5], events[3000], events[11000]}
		apply(l, slices.DeleteFunc(slices.Clone(events), func(e backends.Event) bool {
			return slices.ContainsFunc(late, func(x backends.Event) bool { return x.Timestamp == e.Timestamp })
		})...)
		apply(l, append(late, events[7000])...)
		if n := len(stored(t, l, "r/a")); n != 12000 || totals(t, l).HistoryEvents != 12000 {
			t.Fatalf("%d events are stored", n)
		}
		apply(l, event(backends.Purge, purged, 11997.5))
		apply(l, events[:50]...)
		got := slices.DeleteFunc(stored(t, l, "r/a"), func(s string) bool { return strings.Contains(s, "gone") })
		same(t, "history", got, []string{describe(&events[11998]), describe(&events[11999])})
		sums(t, l, backends.AllTime)
	}
}

func TestRetentionKeepsWhatIsAboveTheHorizon(t *testing.T) {
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 1))
		events := randomEvents(rng)
		if len(events) == 0 {
			continue
		}
		horizon := events[0].Timestamp.Time &^ (hlc.Second - 1)
		s := settings(true)
		s.MaxAge = time.Hour
		l, all := open(s), open(settings(true))
		apply(l, events...)
		apply(all, events...)
		maintain(l, horizon.Add(time.Hour))
		apply(l, events...) // nothing flows back
		same(t, "values", values(t, l), values(t, all))
		above := backends.Span{From: horizon, To: hlc.MaxTime}
		if sums(t, l, backends.AllTime)[ledger.History] != sums(t, all, above)[ledger.History] {
			t.Fatalf("seed %d: the histories differ above the horizon", seed)
		}
		read(t, l, func(s *ledger.Snapshot) {
			for record, err := range s.Scan("**", "", backends.Values) {
				must.Pass(t, err)
				compareHistory(t, s, record, timeline(events, record.Key), above)
				compareHistory(t, s, record, timeline(events, record.Key), backends.Span{From: horizon, To: horizon})
				if old := describeAll(s.History(record.Key, backends.Span{To: horizon - 1}, backends.OldestFirst, backends.Values)); len(old) > 1 {
					t.Fatalf("seed %d: %q are kept below the horizon", seed, old)
				}
			}
		})
	}
}

func TestMaxSizeDropsTheOldestButNoCurrentValue(t *testing.T) {
	s := settings(true)
	s.MaxSize = 10_000
	l := open(s)
	apply(l, append(stream("r/a", 1000), event(backends.Put, "r/quiet", 0))...)
	maintain(l, at(2000))
	history := stored(t, l, "r/a")
	if size := totals(t, l).HistoryBytes; size > 10_000 || size < 9000 || len(history) > 300 || history[len(history)-1] != "r/a=r/a@999@999" {
		t.Errorf("%d bytes in %d events", size, len(history))
	}
	same(t, "values", values(t, l), []string{"r/a=r/a@999@999", "r/quiet=r/quiet@0@0"})
}

func TestTTLLeavesNothingBehind(t *testing.T) {
	for _, history := range []bool{false, true} {
		s := settings(history)
		s.TTL = 100 * time.Second
		l := open(s)
		empty := indexBytes(t, l)
		old := append(stream("r/a", 20), event(backends.Delete, "r/b", 3), event(backends.Put, "r/*", 30))
		apply(l, append(old, event(backends.Put, "r/c", 60))...)
		maintain(l, at(150))
		apply(l, old...)
		same(t, "values", values(t, l), []string{"r/c=r/c@60@60"})
		maintain(l, at(200))
		if got := totals(t, l); got != (ledger.Totals{}) || stored(t, l, "r/a") != nil || indexBytes(t, l) > empty+48 {
			t.Errorf("history=%v: %+v and %d index bytes are left", history, got, indexBytes(t, l))
		}
	}
}

func TestCollectedTombstonesReviveNothing(t *testing.T) {
	l := open(settings(false))
	put := event(backends.Put, "r/a", 1)
	apply(l, put, event(backends.Delete, "r/a", 2), event(backends.Delete, "r/x/*", 2), event(backends.Put, "r/b", 1), event(backends.Delete, "r/c", 20))
	must.Pass(t, l.Collect(at(10)))
	maintain(l, at(30))
	apply(l, put)
	same(t, "values", values(t, l), []string{"r/b=r/b@1@1"})
	if got := totals(t, l); got.Tombstones != 1 || !errors.Is(l.Admit(&put, at(30)), ledger.ErrBelowHorizon) {
		t.Errorf("got %+v, %v", got, l.Admit(&put, at(30)))
	}
	sums(t, l, backends.AllTime)
}

func TestTheLogDoesNotGrowWithRewrites(t *testing.T) {
	l := open(settings(false))
	for round := range 30 {
		// One key stays behind in each second, and keeps its log alive.
		apply(l, append(manyKeys(1000, float64(round)), event(backends.Put, fmt.Sprint("r/stays/", round), float64(round)))...)
	}
	before := indexBytes(t, l)
	maintain(l, epoch)
	if after := indexBytes(t, l); after > before/8 {
		t.Errorf("tidying took the index from %d to %d bytes", before, after)
	}
	if got := sums(t, l, backends.AllTime)[ledger.Current].Count; got != 1030 {
		t.Errorf("%d keys are listed", got)
	}
}

func TestChangedSettingsAreRightOrRefused(t *testing.T) {
	store := memory.Open()
	first := must.Get(ledger.Open(store, ledger.Settings{KeyExpr: "r/**"}))
	apply(first, event(backends.Put, "r/a", 1), event(backends.Put, "r/b/x", 2))
	if _, err := ledger.Open(store, ledger.Settings{KeyExpr: "r/*"}); err == nil || !strings.Contains(err.Error(), "r/b/x") {
		t.Errorf("a narrower key_expr gave %v", err)
	}
	l := must.Get(ledger.Open(store, settings(true)))
	apply(l, event(backends.Put, "r/a", 3))
	same(t, "history", stored(t, l, "r/a"), []string{"r/a=r/a@1@1", "r/a=r/a@3@3"})
	sums(t, l, backends.AllTime)
	l = must.Get(ledger.Open(store, settings(true)))
	apply(l, event(backends.Put, "r/new", 4))
	read(t, l, func(s *ledger.Snapshot) {
		for key, unknown := range map[string]bool{"r/a": true, "r/new": false} {
			if state, err := s.At(must.Get(l.Get(key, backends.Values, new(backends.Scratch))), at(0.5)); state != nil || (err != nil) != unknown {
				t.Errorf("%s before history was turned on: %v, %v", key, state, err)
			}
		}
	})
	if l.ReplicaID() != first.ReplicaID() {
		t.Error("the replica id changed")
	}
	if _, err := ledger.Open(store, settings(false)); err == nil || !strings.Contains(err.Error(), "history") {
		t.Errorf("dropping history gave %v", err)
	}
}

func TestPruningTakesSmallStepsAndResumesAfterACrash(t *testing.T) {
	store, config := memory.Open(), settings(true)
	config.MaxAge = time.Minute
	l := must.Get(ledger.Open(store, config))
	apply(l, slices.Concat(manyKeys(1000, 1), manyKeys(1000, 1.5), manyKeys(1000, 500))...)
	unpruned := func() (n int) {
		for _, e := range manyKeys(1000, 0) {
			n += len(stored(t, l, e.Key)) - 2
		}
		return n
	}
	for unpruned() == 1000 {
		must.Get(l.Maintain(at(510)))
	}
	if n := unpruned(); n < 500 {
		t.Errorf("one step left only %d keys", n)
	}
	l = must.Get(ledger.Open(store, config))
	if maintain(l, at(510)); unpruned() != 0 {
		t.Errorf("%d keys kept an old version", unpruned())
	}
	must.Pass(t, ledgertest.Audit(l))
}

func TestACrowdedSecondIsListedOnceInKeyOrder(t *testing.T) {
	const keys = 300_000 // more than one pass takes
	l := must.Get(ledger.Open(memory.Open(), settings(false)))
	apply(l, manyKeys(keys, 1)...)
	apply(l, manyKeys(keys/2, 1.5)...)
	listed, last := 0, ""
	read(t, l, func(s *ledger.Snapshot) {
		for e, err := range s.Events(ledger.Current, backends.AllTime, backends.Heads) {
			if must.Pass(t, err); e.Key <= last {
				t.Fatalf("%s follows %s", e.Key, last)
			}
			listed, last = listed+1, strings.Clone(e.Key)
		}
	})
	if listed != keys {
		t.Errorf("%d keys are listed", listed)
	}
}
