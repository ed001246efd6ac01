package ledger

import (
	"errors"
	"iter"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage/merge"
)

// Snapshot is one state of a ledger, for one goroutine. It embeds the store's
// raw reads: History and Wildcards yield original events. All events that it
// yields are borrowed.
type Snapshot struct {
	backends.View
	ledger   *Ledger
	horizons *backends.Horizons // once read
	wildcard *backends.Event    // the wildcard event that was read last
	removals uint64             // the ledger's, from before the view was opened
	ownMarks *merge.Wildcards   // read from the view, once the ledger's will not do
}

// Snapshot opens a snapshot, which the caller closes.
func (l *Ledger) Snapshot() (*Snapshot, error) {
	removals := l.removals.Load()
	view, err := l.store.View()
	if err != nil {
		return nil, err
	}
	return &Snapshot{View: view, ledger: l, removals: removals}, nil
}

// Read calls read with a snapshot that is closed afterwards.
func (l *Ledger) Read(read func(*Snapshot) error) error {
	s, err := l.Snapshot()
	if err != nil {
		return err
	}
	return errors.Join(read(s), s.Close())
}

// Horizons returns the times below which data was dropped.
func (s *Snapshot) Horizons() (backends.Horizons, error) {
	if s.horizons == nil {
		horizons, err := s.View.Horizons()
		if err != nil {
			return horizons, err
		}
		s.horizons = &horizons
	}
	return *s.horizons, nil
}

func (s *Snapshot) state(name string) ([]byte, error) {
	return s.Lookup(nil, append([]byte{stateSpace}, name...))
}

// Settings returns the ledger's settings.
func (s *Snapshot) Settings() *Settings { return s.ledger.Settings() }

// Expiry returns the time before which everything has expired at now.
func (s *Snapshot) Expiry(now hlc.Time) hlc.Time { return s.ledger.Expiry(now) }

// Scan yields the records that expr matches, tombstones too, in key order,
// starting at key "from".
func (s *Snapshot) Scan(expr, from string, detail backends.Detail) iter.Seq2[*backends.Event, error] {
	return scan(s.View, expr, from, detail)
}

// Wants reports whether merging an event with this head would change anything.
func (s *Snapshot) Wants(head *backends.Event) (bool, error) {
	l := s.ledger
	e := *head
	e.Kind = l.kindOf(head)
	if e.Origin().Time < l.floor() {
		return false, nil
	}
	if e.IsWildcard() {
		return l.wantsWildcard(merge.MarkOf(&e)), nil
	}
	records, err := s.Records(backends.Heads)
	if err != nil {
		return false, err
	}
	record := records.Find(e.Key)
	wanted := record == nil || merge.Compare(&e, record) > 0
	if !wanted && l.settings.History {
		var edit backends.HistoryEdit
		edit, _, err = l.planHistory(s.View, record, []*backends.Event{&e})
		wanted = len(edit.Add) > 0
	}
	return wanted, errors.Join(err, records.Close())
}

// clamp narrows span to the time that the set covers.
func (s *Snapshot) clamp(set Set, span backends.Span) (backends.Span, error) {
	if set != History {
		return span, nil
	}
	horizons, err := s.Horizons()
	span.From = max(span.From, horizons.History)
	return span, err
}

// Sum returns the sum of a set over the whole seconds that span touches. It
// reads at most about a thousand cells, and one per 18 hours with data.
func (s *Snapshot) Sum(set Set, span backends.Span) (Sum, error) {
	span, err := s.clamp(set, span)
	if err != nil {
		return Sum{}, err
	}
	total, err := sumTallies(s.View, span)
	return total.sums[set], err
}

// Cells visits, in order and until visit returns false, the cells of a level
// that start within span and hold some of the set. For History, a cell that
// starts below the horizon is not to be trusted.
func (s *Snapshot) Cells(set Set, level Level, span backends.Span, visit func(start hlc.Time, sum Sum) bool) error {
	from, to := uint64(span.From>>level.shift()), uint64(min(span.To, hlc.MaxTime-1)>>level.shift())+1
	return eachTally(s.View, level, from, to, func(c cell, t *tally) bool {
		return t.sums[set].Count == 0 || c.start() < span.From || visit(c.start(), t.sums[set])
	})
}

// Totals are the sizes of a ledger.
type Totals struct {
	// Values counts the keys that hold a value. Tombstones counts deleted keys,
	// and the wildcard events that zenohd would keep.
	Values, Tombstones int64
	// HistoryEvents and HistoryBytes are what retention counts, before compression.
	HistoryEvents, HistoryBytes int64
}

// Totals returns the ledger's sizes.
func (s *Snapshot) Totals() (Totals, error) {
	span, spanErr := s.clamp(History, backends.AllTime)
	kept, keptErr := sumTallies(s.View, span)
	all, err := sumTallies(s.View, backends.AllTime)
	return Totals{
		Values: all.values, Tombstones: all.sums[View].Count - all.values,
		HistoryEvents: kept.sums[History].Count, HistoryBytes: kept.bytes,
	}, errors.Join(spanErr, keptErr, err)
}
