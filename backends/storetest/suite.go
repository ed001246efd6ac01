// Package storetest is the test suite that every volume passes.
package storetest

import (
	"errors"
	"iter"
	"reflect"
	"strings"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
)

// Volume makes the stores under test.
type Volume struct {
	// New prepares an empty place, and returns a function that opens the store
	// there. For a durable volume it is called again after each Close.
	New     func(t *testing.T) (open func() (backends.Store, error))
	Durable bool
}

// Run checks a volume against the contract.
func Run(t *testing.T, v Volume) {
	for name, test := range map[string]func(*subject){
		"values come back bit for bit":     testValues,
		"odd keys stay apart":              testKeys,
		"a view does not see later writes": testIsolation,
		"an aborted write leaves nothing":  testAbort,
		"limits are named":                 testLimits,
		"a random script matches a model":  testScript,
	} {
		t.Run(name, func(t *testing.T) {
			s := &subject{T: t, open: v.New(t), durable: v.Durable}
			s.store = must.Get(s.open())
			test(s)
			s.check(s.store.Close())
			if _, err := s.store.View(); !errors.Is(err, backends.ErrClosed) {
				t.Errorf("a view of a closed store gave %v", err)
			}
		})
	}
}

type subject struct {
	*testing.T
	open    func() (backends.Store, error)
	durable bool
	store   backends.Store
}

func (s *subject) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *subject) write(fill func(backends.Tx)) {
	s.Helper()
	tx := must.Get(s.store.Begin())
	fill(tx)
	s.check(tx.Commit())
}

func (s *subject) read(look func(backends.View)) {
	s.Helper()
	view := must.Get(s.store.View())
	defer func() { s.check(view.Close()) }()
	look(view)
}

func (s *subject) reopen() {
	if s.durable {
		s.check(s.store.Close())
		s.store = must.Get(s.open())
	}
}

func (s *subject) get(key string) []backends.Event {
	if e := must.Get(s.store.Get(key, backends.Values, new(backends.Scratch))); e != nil {
		return []backends.Event{e.Clone()}
	}
	return nil
}

func (s *subject) records(r backends.Reader, from string) (events []backends.Event) {
	cursor := must.Get(r.Records(backends.Values))
	for e := cursor.Seek(from); e != nil; e = cursor.Next() {
		events = append(events, e.Clone())
	}
	var skimmed []backends.Event
	for key := cursor.SeekKey(from); key != ""; key = cursor.NextKey() {
		if e := cursor.Record(); e != nil && e.Key == key {
			skimmed = append(skimmed, e.Clone())
		}
	}
	s.check(cursor.Close())
	s.same("the records reached by key", skimmed, events)
	return events
}

func collect(seq iter.Seq2[*backends.Event, error]) (events []backends.Event) {
	for e, err := range seq {
		events = append(events, must.Get(e, err).Clone())
	}
	return events
}

// same compares events. An empty payload equals a missing one.
func (s *subject) same(what string, got, want []backends.Event) {
	s.Helper()
	if len(got) != len(want) {
		s.Fatalf("%s: got %d events, want %d", what, len(got), len(want))
	}
	for i := range got {
		a, b := got[i], want[i]
		a.Payload, b.Payload = append([]byte{}, a.Payload...), append([]byte{}, b.Payload...)
		if !reflect.DeepEqual(a, b) {
			s.Fatalf("%s: event %d is\n%.300v\nwant\n%.300v", what, i, a, b)
		}
	}
}

// epoch is a time in 2026, so that services see plausible dates.
const epoch = 1_790_000_000 * hlc.Second

func put(key string, at hlc.Time, payload string) backends.Event {
	return backends.Event{Key: key, Timestamp: hlc.Timestamp{Time: epoch + at, ID: hlc.ID{1}}, Value: backends.Value{Payload: []byte(payload)}}
}

// keep writes events with distinct keys as both record and history.
func (s *subject) keep(events ...backends.Event) {
	s.Helper()
	s.write(func(tx backends.Tx) {
		for i := range events {
			s.check(s.store.Admit(&events[i]))
			tx.SetRecord(&events[i])
			tx.EditHistory(events[i].Key, backends.HistoryEdit{Add: []*backends.Event{&events[i]}, Append: true})
		}
	})
}

func (s *subject) roundTrip(events ...backends.Event) {
	s.keep(events...)
	s.reopen()
	s.read(func(view backends.View) {
		for i, e := range events {
			s.same("record", s.get(e.Key), events[i:i+1])
			s.same("history", collect(view.History(e.Key, backends.AllTime, backends.OldestFirst, backends.Values)), events[i:i+1])
		}
	})
}

func testValues(s *subject) {
	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	full := put("full", 1, string(everyByte))
	full.Timestamp.ID = hlc.ID{0, 2, 15: 0xff}
	full.Encoding = backends.Encoding{ID: 65535, Schema: string(everyByte[1:])}
	full.Attachment = everyByte
	full.Source = backends.Source{ID: hlc.ID{7}, Entity: 1<<32 - 1, Sequence: 1<<32 - 1}
	empty, gone := put("empty", 2, ""), put("gone", 3, "")
	empty.Attachment = []byte{}
	gone.Kind, gone.Attachment = backends.Delete, []byte("why")
	s.roundTrip(full, empty, gone, put("large", 4, strings.Repeat(string(everyByte), 1000)))
}

func testKeys(s *subject) {
	var events []backends.Event
	for _, key := range []string{
		"a", "a/b", "a/b/c", "a\x00", "a\x00b", "a!", "A", "..", "../x", "a/../b", ".", "a b", "a,b=c", `a"b'\`,
		"a\nb", "é/日本", "@tenant/x", "a%2Fb", "xl.meta", "a/xl.meta", strings.Repeat("long/", 100) + strings.Repeat("x", 300),
	} {
		events = append(events, put(key, 1, key))
	}
	s.roundTrip(events...)
}

func testIsolation(s *subject) {
	first := put("k", 1, "first")
	s.keep(first)
	s.read(func(view backends.View) {
		s.keep(put("k", 2, "second"), put("other", 2, ""))
		s.same("records", s.records(view, ""), []backends.Event{first})
		s.same("history", collect(view.History("k", backends.AllTime, backends.NewestFirst, backends.Values)), []backends.Event{first})
	})
}

func testAbort(s *subject) {
	e := put("k", 1, "v")
	tx := must.Get(s.store.Begin())
	tx.SetRecord(&e)
	tx.Abort()
	s.keep(put("other", 1, ""))
	s.same("record", s.get("k"), nil)
}

func testLimits(s *subject) {
	e := put(strings.Repeat("k", 1<<16-1), 1, "")
	if err := s.store.Admit(&e); !errors.Is(err, backends.ErrTooLarge) || !strings.Contains(err.Error(), "limit") {
		s.Errorf("a huge key gave %v", err)
	}
}
