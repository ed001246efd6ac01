package ledger

import (
	"cmp"
	"iter"
	"slices"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

// A key's history holds its original events only. Its newest purge, if it
// still has one, is its first event. Below the horizon it has at most one, once
// pruning has caught up: the state at the horizon.

// maxSkip is how many stored events a search walks past before it seeks.
const maxSkip = 512

// first returns a copy of the first event of a walk, or nil.
func first(events iter.Seq2[*backends.Event, error]) (*backends.Event, error) {
	for e, err := range events {
		if err != nil {
			return nil, err
		}
		return new(e.Clone()), nil
	}
	return nil, nil
}

// newestBefore returns the head of key's newest event before t, or nil.
func newestBefore(r backends.Reader, key string, t hlc.Time) (*backends.Event, error) {
	if t == 0 {
		return nil, nil
	}
	return first(r.History(key, backends.Span{To: t - 1}, backends.NewestFirst, backends.Heads))
}

// justAfter returns the least timestamp above t.
func justAfter(t hlc.Timestamp) hlc.Timestamp {
	for i := len(t.ID) - 1; i >= 0; i-- {
		if t.ID[i]++; t.ID[i] != 0 {
			return t
		}
	}
	t.Time++
	return t
}

// mergeHistory adds to a key's history those of its events that belong there.
func (l *Ledger) mergeHistory(record *backends.Event, events []*backends.Event) error {
	key := events[0].Key
	edit, replaced, err := l.planHistory(l.tx, record, events)
	if err != nil || len(edit.Add) == 0 {
		return err
	}
	if _, err := l.uncountHistory(key, edit.EraseBefore, false); err != nil {
		return err
	}
	for _, e := range replaced {
		l.countHistory(e, -1)
	}
	for _, e := range edit.Add {
		l.countHistory(e, 1)
	}
	l.tx.EditHistory(key, edit)
	return nil
}

// planHistory works out the edit that one key's events call for, and the stored
// events that it replaces. It reorders and overwrites the slice.
func (l *Ledger) planHistory(r backends.Reader, record *backends.Event, events []*backends.Event) (edit backends.HistoryEdit, replaced []*backends.Event, err error) {
	key := events[0].Key
	events = slices.DeleteFunc(events, func(e *backends.Event) bool { return !e.Base.IsZero() })
	slices.SortStableFunc(events, func(a, b *backends.Event) int {
		return cmp.Or(a.Timestamp.Compare(b.Timestamp), cmp.Compare(b.Kind, a.Kind))
	})
	events = slices.CompactFunc(events, func(a, b *backends.Event) bool { return a.Timestamp == b.Timestamp })
	if len(events) > 0 {
		events = after(events, l.wildcards.PurgedUpTo(key, events[0].Timestamp.Time))
	}
	horizon := l.horizons.Load().History
	for i, e := range slices.Backward(events) {
		if e.Kind == backends.Purge || e.Timestamp.Time < horizon {
			events = events[i:]
			break
		}
	}
	edit.Append = len(events) > 0 && (record == nil || record.Origin().Before(events[0].Timestamp))
	if len(events) > 0 && !edit.Append {
		if events, replaced, err = lateEvents(r, key, events, horizon); err != nil {
			return edit, nil, err
		}
	}
	if len(events) > 0 && record != nil && (events[0].Kind == backends.Purge || events[0].Timestamp.Time < horizon) {
		edit.EraseBefore = events[0].Timestamp
	}
	edit.Add = events
	return edit, replaced, nil
}

// after returns the sorted events that are later than t.
func after(events []*backends.Event, t hlc.Timestamp) []*backends.Event {
	for len(events) > 0 && !t.Before(events[0].Timestamp) {
		events = events[1:]
	}
	return events
}

// lateEvents keeps those of the sorted events that the stored history lacks and
// has room for.
func lateEvents(r backends.Reader, key string, events []*backends.Event, horizon hlc.Time) (fresh, replaced []*backends.Event, err error) {
	oldest, err := first(r.History(key, backends.AllTime, backends.OldestFirst, backends.Heads))
	if oldest == nil {
		return events, nil, err
	}
	if oldest.Kind == backends.Purge {
		events = after(events, oldest.Timestamp)
	}
	if len(events) > 0 && events[0].Timestamp.Time < horizon {
		baseline, err := newestBefore(r, key, horizon)
		if err != nil {
			return nil, nil, err
		}
		if baseline != nil && events[0].Timestamp.Before(baseline.Timestamp) {
			events = events[1:]
		}
	}
	fresh = events[:0]
	for seekAgain := true; seekAgain && len(events) > 0; {
		seekAgain = false
		skipped := 0
		span := backends.Span{From: events[0].Timestamp.Time, To: events[len(events)-1].Timestamp.Time}
		for stored, err := range r.History(key, span, backends.OldestFirst, backends.Heads) {
			if err != nil {
				return nil, nil, err
			}
			for len(events) > 0 && !stored.Timestamp.Before(events[0].Timestamp) {
				e := events[0]
				if e.Timestamp != stored.Timestamp || e.Kind > stored.Kind {
					fresh = append(fresh, e)
				}
				if e.Timestamp == stored.Timestamp && e.Kind > stored.Kind {
					replaced = append(replaced, &backends.Event{Key: key, Kind: stored.Kind, Timestamp: stored.Timestamp})
				}
				events, skipped = events[1:], 0
			}
			skipped++
			if seekAgain = len(events) > 0 && skipped > maxSkip && stored.Timestamp.Time < events[0].Timestamp.Time; seekAgain || len(events) == 0 {
				break
			}
		}
	}
	return append(fresh, events...), replaced, nil
}

// uncountHistory takes key's events before t out of the fingerprints, and
// returns the timestamp before which it did. If bounded, that is short of t
// when the transaction fills up first.
func (l *Ledger) uncountHistory(key string, t hlc.Timestamp, bounded bool) (hlc.Timestamp, error) {
	span := backends.Span{From: l.horizons.Load().History, To: t.Time}
	if t == (hlc.Timestamp{}) || span.From > span.To {
		return t, nil
	}
	for e, err := range l.tx.History(key, span, backends.OldestFirst, backends.Heads) {
		switch {
		case err != nil || !e.Timestamp.Before(t):
			return t, err
		case bounded && l.full():
			return e.Timestamp, nil
		}
		l.countHistory(e, -1)
	}
	return t, nil
}

// eraseHistory erases key's events before t, or one step's worth of them.
func (l *Ledger) eraseHistory(key string, t hlc.Timestamp) (done bool, err error) {
	reached, err := l.uncountHistory(key, t, true)
	l.tx.EditHistory(key, backends.HistoryEdit{EraseBefore: reached})
	return reached == t, err
}

// shortenHistory erases, ahead of a purge, all that would make its one commit
// too large. A crash in between leaves a write that took part of its effect.
func (l *Ledger) shortenHistory(purge *backends.Event) error {
	long := false
	err := l.Read(func(s *Snapshot) error {
		n := 0
		for _, err := range s.History(purge.Key, backends.Span{To: purge.Timestamp.Time}, backends.OldestFirst, backends.Heads) {
			if n++; err != nil || n > stepEvents {
				long = true
				return err
			}
		}
		return nil
	})
	if err != nil || !long {
		return err
	}
	return l.writeSteps(func() (bool, error) { return l.eraseHistory(purge.Key, purge.Timestamp) })
}
