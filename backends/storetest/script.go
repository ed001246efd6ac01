package storetest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
)

// model is the obvious store.
type model struct {
	rng       *rand.Rand
	records   map[string]backends.Event
	history   map[string][]backends.Event
	wildcards []backends.Event
	index     map[string]string
	horizons  backends.Horizons
}

var scriptKeys = []string{"a", "a/b", "a/b/c", "a-", "b", "c/1", "c/2"}

// scriptTimes is how many instants the script draws from. Neighbours share a
// nanosecond, which InfluxDB cannot tell apart.
const scriptTimes = 2000

func (m *model) time() hlc.Time {
	n := hlc.Time(m.rng.IntN(scriptTimes))
	return n/2*hlc.Second/10 + n%2
}

func (m *model) event(key string) backends.Event {
	e := put(key, m.time(), strings.Repeat(fmt.Sprint(m.rng.IntN(10)), m.rng.IntN(300)))
	e.Timestamp.ID[0] += byte(m.rng.IntN(2))
	if m.rng.IntN(8) == 0 {
		e.Kind, e.Payload = backends.Delete+backends.Kind(m.rng.IntN(2)), nil
	}
	return e
}

func byTime(a, b backends.Event) int { return a.Timestamp.Compare(b.Timestamp) }

func (m *model) editHistory(tx backends.Tx, key string) {
	var edit backends.HistoryEdit
	if m.rng.IntN(6) == 0 {
		edit.EraseBefore = m.event(key).Timestamp
	}
	added := map[hlc.Timestamp]backends.Event{}
	for range m.rng.IntN(1 << m.rng.IntN(10)) {
		if e := m.event(key); !e.Timestamp.Before(edit.EraseBefore) {
			added[e.Timestamp] = e
		}
	}
	events, stored := slices.SortedFunc(maps.Values(added), byTime), m.history[key]
	for i := range events {
		edit.Add = append(edit.Add, &events[i])
	}
	edit.Append = len(events) > 0 && (len(stored) == 0 || byTime(stored[len(stored)-1], events[0]) < 0)
	tx.EditHistory(key, edit)
	stored = slices.DeleteFunc(stored, func(e backends.Event) bool {
		_, replaced := added[e.Timestamp]
		return replaced || e.Timestamp.Before(edit.EraseBefore)
	})
	m.history[key] = slices.SortedFunc(slices.Values(append(stored, events...)), byTime)
}

func (m *model) step(tx backends.Tx) {
	for _, key := range scriptKeys {
		switch m.rng.IntN(6) {
		case 0:
			e := m.event(key)
			if m.rng.IntN(3) == 0 {
				e.Base = hlc.Timestamp{Time: e.Timestamp.Time - 5, ID: hlc.ID{9}}
			}
			tx.SetRecord(&e)
			m.records[key] = e
		case 1:
			tx.DropRecord(key)
			tx.DropIndex([]byte(key))
			delete(m.records, key)
			delete(m.index, key)
		case 2:
			m.index[key] = fmt.Sprint(m.rng.Int())
			tx.SetIndex([]byte(key), []byte(m.index[key]))
		case 3, 4:
			m.editHistory(tx, key)
		}
	}
	e := m.event("a/**")
	switch at, found := slices.BinarySearchFunc(m.wildcards, e, byTime); {
	case len(m.wildcards) > 5:
		tx.DropWildcard(&m.wildcards[2])
		m.wildcards = slices.Delete(m.wildcards, 2, 3)
	case !found:
		tx.AddWildcard(&e)
		m.wildcards = slices.Insert(m.wildcards, at, e)
	}
	// Horizons stay below the events, which a volume may drop by them alone.
	m.horizons = backends.Horizons{History: m.horizons.History + 3, Expiry: m.horizons.Expiry + 2, Tombstones: m.horizons.Tombstones + 1}
	tx.SetHorizons(m.horizons)
}

func within(events []backends.Event, span backends.Span) []backends.Event {
	return slices.DeleteFunc(slices.Clone(events), func(e backends.Event) bool { return !span.Contains(e.Timestamp.Time) })
}

func (m *model) compare(s *subject, r backends.Reader) {
	from := scriptKeys[m.rng.IntN(len(scriptKeys))]
	var records []backends.Event
	var entries, gotEntries []string
	for _, key := range slices.Sorted(slices.Values(scriptKeys)) {
		if e, ok := m.records[key]; ok && key >= from {
			records = append(records, e)
		}
		if value, ok := m.index[key]; ok && key >= from && key < "c/2" {
			entries = append(entries, key+"="+value)
		}
		if got := string(must.Get(r.Lookup(nil, []byte(key)))); got != m.index[key] {
			s.Fatalf("index entry %q is %q, want %q", key, got, m.index[key])
		}
	}
	s.same("records from "+from, s.records(r, from), records)
	for entry, err := range r.Index([]byte(from), []byte("c/2")) {
		gotEntries = append(gotEntries, string(must.Get(entry, err).Key)+"="+string(entry.Value))
	}
	if !slices.Equal(gotEntries, entries) || must.Get(r.Horizons()) != m.horizons {
		s.Fatalf("index %v and horizons %v, want %v and %v", gotEntries, must.Get(r.Horizons()), entries, m.horizons)
	}
	cursor := must.Get(r.Records(backends.Heads))
	for _, key := range scriptKeys {
		if e, want := cursor.Find(key), m.records[key]; (e == nil) != want.Timestamp.IsZero() || e != nil && e.Timestamp != want.Timestamp {
			s.Fatalf("found %v for %q, want %v", e, key, want)
		}
	}
	s.check(cursor.Close())
	for _, span := range []backends.Span{backends.AllTime, {From: epoch + m.time(), To: epoch + m.time()}} {
		s.same("wildcards", collect(r.Wildcards(span, backends.Values)), within(m.wildcards, span))
		want := within(m.history[from], span)
		s.same("history of "+from, collect(r.History(from, span, backends.OldestFirst, backends.Values)), want)
		slices.Reverse(want)
		s.same("reversed history of "+from, collect(r.History(from, span, backends.NewestFirst, backends.Values)), want)
	}
}

func testScript(s *subject) {
	m := &model{
		rng:     rand.New(rand.NewPCG(1, 2)),
		records: map[string]backends.Event{}, history: map[string][]backends.Event{}, index: map[string]string{},
	}
	for step := range 80 {
		s.write(func(tx backends.Tx) {
			m.compare(s, tx)
			m.step(tx)
		})
		if step%20 == 19 {
			s.reopen()
		}
		s.read(func(view backends.View) { m.compare(s, view) })
	}
}
