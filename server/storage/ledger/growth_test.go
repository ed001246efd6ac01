package ledger_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/query"
)

// growth times the phases of one case.
type growth struct {
	*testing.B
	l *ledger.Ledger
	n int
}

// each reports the time of one of so many calls.
func (g growth) each(unit string, calls int, call func(i int)) {
	start := time.Now()
	for i := range calls {
		call(i)
	}
	g.ReportMetric(float64(time.Since(start).Nanoseconds())/1e3/float64(calls), "µs/"+unit)
}

// once reports the time of one call, for each of the case's items.
func (g growth) once(unit string, call func()) {
	g.each(unit, g.n, func(i int) {
		if i == 0 {
			call()
		}
	})
}

func (g growth) get(expr, parameters string) {
	read(g, g.l, func(s *ledger.Snapshot) {
		must.Pass(g, query.Run(s, query.Query{
			KeyExpr: expr, Options: must.Get(selector.Parse(parameters, 0)), Emit: func(*backends.Event) error { return nil },
		}))
	})
}

// expire moves the history horizon past all n seconds, in a hundred steps.
func (g growth) expire() {
	g.once("retained", func() {
		for step := range 101 {
			maintain(g.l, at(float64(step*g.n/100)).Add(time.Hour))
		}
	})
}

func wildcardsApart(g growth) {
	key := func(i int) string { return fmt.Sprintf("r/%d/x", i*7919%g.n) }
	g.each("update", g.n, func(i int) {
		apply(g.l, event(backends.Put, fmt.Sprintf("r/%d/x", i), float64(i)), event(backends.Delete, fmt.Sprintf("r/%d/*", i), 0.5+float64(i)))
	})
	g.each("late-put", 1000, func(i int) { apply(g.l, event(backends.Put, key(i)+"y", 0)) })
	g.each("stamp", 1000, func(i int) { g.l.NewestWildcard(key(i)) })
	g.each("history-get", 1000, func(i int) { g.get(key(i), "_time=[..]") })
	g.expire()
	g.once("purged", func() { apply(g.l, event(backends.Purge, "r/**", float64(g.n))) })
}

func wildcardsTogether(g growth) {
	g.each("update", g.n, func(i int) {
		apply(g.l, event(backends.Put, "r/x", float64(i)), event(backends.Put, "r/*", 0.5+float64(i)))
	})
	g.each("late-put", 1000, func(i int) { apply(g.l, event(backends.Put, fmt.Sprint("r/late", i), 0)) })
	g.each("last-3", 20, func(int) { g.get("r/x", "_last=3") })
	g.each("page", 20, func(int) { g.get("r/x", "_time=[..];_limit=10") })
	g.once("replayed", func() { g.get("r/x", "_time=[..]") })
	g.expire()
}

func tombstones(g growth) {
	apply(g.l, manyKeys(g.n, 1)...)
	g.once("deleted", func() { apply(g.l, event(backends.Delete, "r/**", 2)) })
	g.once("scanned", func() { g.get("r/**", "") })
	g.once("swept-again", func() { apply(g.l, event(backends.Delete, "r/**", 3)) })
	g.each("put", 1000, func(i int) { apply(g.l, event(backends.Put, fmt.Sprint("r/", i, "x"), 4)) })
	g.each("get", 1000, func(i int) { g.get(fmt.Sprint("r/", i), "") })
	g.once("collected", func() {
		maintain(g.l, at(10).Add(time.Hour))
		must.Pass(g, g.l.Collect(hlc.MaxTime))
		maintain(g.l, epoch)
	})
}

// BenchmarkGrowth gives each figure at two sizes, ten times apart. None should
// grow with the size. Run it with -benchtime 1x.
func BenchmarkGrowth(b *testing.B) {
	for _, c := range []struct {
		name string
		run  func(growth)
	}{{"wildcards apart", wildcardsApart}, {"wildcards together", wildcardsTogether}, {"tombstones", tombstones}} {
		for _, history := range []bool{false, true} {
			for _, n := range []int{10_000, 100_000} {
				b.Run(fmt.Sprintf("%s/history=%v/%d", c.name, history, n), func(b *testing.B) {
					s := settings(history)
					s.MaxAge = time.Hour
					for b.Loop() {
						store, l := openOn(vfs.NewMem(), s)
						g := growth{b, l, n}
						c.run(g)
						g.once("opened", func() { must.Get(ledger.Open(store, s)) })
						must.Pass(b, store.Close())
					}
				})
			}
		}
	}
}

func TestAFewEventsOfATimelineCostFewWildcards(t *testing.T) {
	const n = 5000
	l := must.Get(ledger.Open(memory.Open(), settings(true)))
	var events []backends.Event
	var want []string
	for i := range n {
		e := event(backends.Put, "r/*", float64(i))
		switch i % 7 {
		case 0:
			e = event(backends.Put, "r/x", float64(i))
		case 5:
			e = event(backends.Delete, "r/**", float64(i))
		}
		if events = append(events, e); i%7 != 6 { // which finds the key deleted
			e.Key = "r/x"
			want = append(want, describe(&e))
		}
	}
	apply(l, events...)
	record := must.Get(l.Get("r/x", backends.Values, new(backends.Scratch)))
	read(t, l, func(s *ledger.Snapshot) {
		for _, order := range []backends.Order{backends.OldestFirst, backends.NewestFirst} {
			same(t, "the timeline", describeAll(s.Timeline(record, backends.AllTime, order, backends.Values)), want)
			slices.Reverse(want)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			left := 3
			for range s.Timeline(record, backends.AllTime, order, backends.Values) {
				if left--; left == 0 {
					break
				}
			}
			if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 48*n {
				t.Errorf("three events took %d bytes", after.TotalAlloc-before.TotalAlloc)
			}
		}
	})
}
