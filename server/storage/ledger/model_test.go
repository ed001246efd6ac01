package ledger_test

import (
	"cmp"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/storage/ledger"
)

const epoch = 1_790_000_000 * hlc.Second

var (
	modelKeys  = []string{"r", "r/a", "r/a/x", "r/b", "r/b/x"}
	modelExprs = []string{"r/**", "r/*", "r/a/**", "r/*/x"}
)

func at(seconds float64) hlc.Time { return epoch + hlc.Time(seconds*float64(hlc.Second)) }

func event(kind backends.Kind, key string, seconds float64) backends.Event {
	e := backends.Event{Key: key, Kind: kind, Timestamp: hlc.Timestamp{Time: at(seconds), ID: hlc.ID{1}}}
	if kind == backends.Put {
		e.Payload = fmt.Appendf(nil, "%s@%v", key, seconds)
	}
	return e
}

func settings(history bool) ledger.Settings {
	return ledger.Settings{KeyExpr: "r/**", StripPrefix: "r", History: history, Replication: new(alignment.DefaultSettings())}
}

func open(s ledger.Settings) *ledger.Ledger { return must.Get(ledger.Open(memory.Open(), s)) }

func apply(l *ledger.Ledger, events ...backends.Event) int {
	return must.Get(l.Apply(slices.Clone(events)))
}

func read(t testing.TB, l *ledger.Ledger, look func(*ledger.Snapshot)) {
	t.Helper()
	must.Pass(t, l.Read(func(s *ledger.Snapshot) error { look(s); return nil }))
}

func describe(e *backends.Event) string {
	seconds := float64(e.Timestamp.Time-epoch) / float64(hlc.Second)
	if e.Kind != backends.Put {
		return fmt.Sprintf("%s gone@%v", e.Key, seconds)
	}
	return fmt.Sprintf("%s=%s@%v", e.Key, e.Payload, seconds)
}

func describeAll(events iter.Seq2[*backends.Event, error]) (all []string) {
	for e, err := range events {
		all = append(all, describe(must.Get(e, err)))
	}
	return all
}

func values(t testing.TB, l *ledger.Ledger) (all []string) {
	read(t, l, func(s *ledger.Snapshot) {
		for e, err := range s.Scan("**", "", backends.Values) {
			if must.Get(e, err).Kind == backends.Put {
				all = append(all, describe(e))
			}
		}
	})
	return all
}

func same(t testing.TB, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %q\nwant %q", what, got, want)
	}
}

// randomEvents spreads events over all levels of the tree. A key's own events
// may share a timestamp with each other and with a wildcard.
func randomEvents(rng *rand.Rand) (events []backends.Event) {
	scale := []float64{0.25, 40, 9000}[rng.IntN(3)]
	for _, slot := range rng.Perm(30)[:rng.IntN(8)] {
		events = append(events, event([]backends.Kind{0, 0, 0, 1, 1, 2}[rng.IntN(6)], modelExprs[rng.IntN(len(modelExprs))], float64(slot)*scale))
	}
	for range rng.IntN(30) {
		events = append(events, event([]backends.Kind{0, 0, 0, 0, 0, 1, 1, 2}[rng.IntN(8)], modelKeys[rng.IntN(len(modelKeys))], float64(rng.IntN(30))*scale))
	}
	return events
}

// timeline is the obvious model: all that happens to key, in timestamp order.
func timeline(events []backends.Event, key string) (past []backends.Event) {
	wild := func(e backends.Event) int { return map[bool]int{true: 1}[e.IsWildcard()] }
	for _, e := range slices.SortedFunc(slices.Values(events), func(a, b backends.Event) int {
		return cmp.Or(a.Timestamp.Compare(b.Timestamp), wild(a)-wild(b), cmp.Compare(a.Kind, b.Kind))
	}) {
		if !keyexpr.Intersects(e.Key, key) {
			continue
		}
		holds := len(past) > 0 && past[len(past)-1].Kind == backends.Put
		if e.Kind == backends.Purge {
			past = nil
		}
		if e.IsWildcard() && (!holds || e.Kind == backends.Purge) {
			continue
		}
		if e.Key = key; len(past) > 0 && past[len(past)-1].Timestamp == e.Timestamp {
			past = past[:len(past)-1]
		}
		past = append(past, e)
	}
	return past
}

func deliver(rng *rand.Rand, l *ledger.Ledger, events []backends.Event) {
	events = append(slices.Clone(events), events[:len(events)/3]...)
	rng.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	for batch := range slices.Chunk(events, 1+rng.IntN(8)) {
		must.Get(l.Merge(batch))
		if rng.IntN(2) == 0 {
			must.Get(l.Maintain(epoch))
		}
	}
	apply(l)
}

func puts(events []backends.Event, span backends.Span) (all []string) {
	for _, e := range events {
		if e.Kind == backends.Put && span.Contains(e.Timestamp.Time) {
			all = append(all, describe(&e))
		}
	}
	return all
}

func compareHistory(t *testing.T, s *ledger.Snapshot, record *backends.Event, past []backends.Event, span backends.Span) {
	for _, order := range []backends.Order{backends.OldestFirst, backends.NewestFirst} {
		var got []backends.Event
		for e, err := range s.Timeline(record, span, order, backends.Values) {
			got = append(got, must.Get(e, err).Clone())
		}
		if order == backends.NewestFirst {
			slices.Reverse(got)
		}
		same(t, "timeline of "+record.Key, puts(got, backends.AllTime), puts(past, span))
		for _, e := range past {
			if span.Contains(e.Timestamp.Time) && !slices.ContainsFunc(got, func(g backends.Event) bool { return describe(&g) == describe(&e) }) {
				t.Fatalf("the timeline lacks %s", describe(&e))
			}
		}
	}
	then := slices.DeleteFunc(slices.Clone(past), func(e backends.Event) bool { return e.Timestamp.Time > span.To })
	var got []backends.Event
	if state := must.Get(s.At(record, span.To)); state != nil {
		got = append(got, *state)
	}
	same(t, "state of "+record.Key, puts(got, backends.AllTime), puts(then[max(0, len(then)-1):], backends.AllTime))
}

// sums checks the stored fingerprints against the events that are listed, and
// returns them.
func sums(t testing.TB, l *ledger.Ledger, span backends.Span) (stored [3]ledger.Sum) {
	t.Helper()
	span.From, span.To = span.From&^(hlc.Second-1), span.To|(hlc.Second-1)
	read(t, l, func(s *ledger.Snapshot) {
		for _, set := range []ledger.Set{ledger.Current, ledger.History, ledger.View} {
			var listed ledger.Sum
			for e, err := range s.Events(set, span, backends.Heads) {
				must.Pass(t, err)
				if listed.Count++; set == ledger.View {
					listed.Fingerprint ^= l.ViewFingerprint(e)
				} else {
					listed.Fingerprint ^= set.Fingerprint(e)
				}
			}
			if stored[set] = must.Get(s.Sum(set, span)); stored[set] != listed {
				t.Fatalf("set %d sums to %v, and its events to %v", set, stored[set], listed)
			}
		}
		var buckets uint64
		must.Pass(t, s.Cells(ledger.View, ledger.SubIntervals, backends.AllTime, func(_ hlc.Time, sum ledger.Sum) bool {
			buckets ^= sum.Fingerprint
			return true
		}))
		if total := must.Get(s.Sum(ledger.View, backends.AllTime)); buckets != total.Fingerprint {
			t.Fatal("the sub-intervals do not add up")
		}
	})
	return stored
}

func TestAnyOrderGivesTheModel(t *testing.T) {
	for seed := range uint64(1500) {
		rng := rand.New(rand.NewPCG(seed, 0))
		events, history := randomEvents(rng), seed%2 == 0
		if len(events) == 0 {
			continue
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			store := memory.Open()
			a, b := must.Get(ledger.Open(store, settings(history))), open(settings(history))
			deliver(rng, a, events)
			deliver(rng, b, events)
			var want []string
			for _, key := range modelKeys {
				past := timeline(events, key)
				want = append(want, puts(past[max(0, len(past)-1):], backends.AllTime)...)
			}
			same(t, "values", values(t, a), want)
			span := backends.Span{From: events[rng.IntN(len(events))].Timestamp.Time, To: events[rng.IntN(len(events))].Timestamp.Time}
			sums(t, a, span)
			ours, theirs := sums(t, a, backends.AllTime), sums(t, b, backends.AllTime)
			if ours[ledger.Current] != theirs[ledger.Current] || ours[ledger.History] != theirs[ledger.History] {
				t.Fatalf("two orders give %v and %v", ours, theirs)
			}
			read(t, a, func(s *ledger.Snapshot) {
				for _, e := range events {
					if must.Get(s.Wants(&e)) {
						t.Fatalf("%s is still wanted", describe(&e))
					}
				}
				for record, err := range s.Scan("**", "", backends.Values) {
					if must.Pass(t, err); history {
						compareHistory(t, s, record, timeline(events, record.Key), backends.AllTime)
						compareHistory(t, s, record, timeline(events, record.Key), span)
					}
				}
			})
			// Other settings and back again rebuild the index twice.
			other := settings(history)
			other.StripPrefix = ""
			must.Get(ledger.Open(store, other))
			if rebuilt := sums(t, must.Get(ledger.Open(store, settings(history))), backends.AllTime); rebuilt != ours {
				t.Fatalf("rebuilt %v, kept %v", rebuilt, ours)
			}
		})
	}
}

func TestScanMatchesAFilter(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	path := func(chunks ...string) string {
		p := chunks[rng.IntN(len(chunks))]
		for range rng.IntN(4) {
			p += "/" + chunks[rng.IntN(len(chunks))]
		}
		return p
	}
	l := open(ledger.Settings{KeyExpr: "**"})
	var keys []string
	for range 1500 {
		keys = append(keys, path("a", "a!", "a0", "ab", "a.b", "b", "0", "@t", "é"))
		apply(l, event(backends.Put, keys[len(keys)-1], 1))
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	read(t, l, func(s *ledger.Snapshot) {
		for range 2000 {
			expr, from := must.Get(keyexpr.Canonize(path("a", "a!", "ab", "b", "@t", "*", "*", "**", "a$*", "$*b", "c"))), ""
			if rng.IntN(2) == 0 {
				from = keys[rng.IntN(len(keys))]
			}
			var got []string
			for e, err := range s.Scan(expr, from, backends.Heads) {
				got = append(got, must.Get(e, err).Clone().Key)
			}
			same(t, expr, got, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key < from || !keyexpr.Intersects(expr, key) }))
		}
	})
}
