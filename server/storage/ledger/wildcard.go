package ledger

import (
	"slices"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/storage/merge"
)

// Without history a ledger keeps each expression's newest wildcard event of
// each kind, which is all that a late sample needs. With history it keeps them
// all. A purge erases the wildcard events that it includes.

// mergeWildcards stores the events that are new, and queues their sweeps.
func (l *Ledger) mergeWildcards(events []*backends.Event) (changed int) {
	// Newest first, so that none is stored only to be dropped for the next.
	slices.SortStableFunc(events, func(a, b *backends.Event) int {
		if order := b.Timestamp.Compare(a.Timestamp); order != 0 {
			return order
		}
		return int(b.Kind) - int(a.Kind)
	})
	for _, e := range events {
		if !l.wantsWildcard(merge.MarkOf(e)) {
			continue
		}
		// Readers share the index, so the new mark is in before the old ones go.
		displaced := l.displacedBy(merge.MarkOf(e))
		l.recountWildcards(e.Key, func() { l.wildcards.Add(merge.MarkOf(e)) })
		for _, old := range displaced {
			l.dropWildcard(old)
		}
		l.countHistory(e, 1)
		l.tx.AddWildcard(e)
		l.queueSweep(e.Key)
		changed++
	}
	return changed
}

func (l *Ledger) wantsWildcard(m merge.Mark) bool {
	if l.wildcards.Has(m) || !l.wildcards.PurgedUpTo(m.Key, m.Timestamp.Time).Before(m.Timestamp) {
		return false
	}
	until := hlc.MaxTime
	if l.settings.History {
		horizon := l.horizons.Load().History
		if m.Timestamp.Time >= horizon {
			return true
		}
		until = horizon - 1
	}
	return l.wildcards.Newest(m.Key, until)[m.Kind].Before(m.Timestamp)
}

// displacedBy returns the marks that go when m comes.
func (l *Ledger) displacedBy(m merge.Mark) []merge.Mark {
	if m.Kind == backends.Purge {
		return slices.DeleteFunc(l.wildcards.Intersecting(m.Key, backends.Span{To: m.Timestamp.Time}), func(old merge.Mark) bool {
			return m.Timestamp.Before(old.Timestamp) || !keyexpr.Includes(m.Key, old.Key)
		})
	}
	if old := l.wildcards.Newest(m.Key, hlc.MaxTime)[m.Kind]; !l.settings.History && !old.IsZero() {
		return []merge.Mark{{Key: m.Key, Kind: m.Kind, Timestamp: old}}
	}
	return nil
}

func (l *Ledger) dropWildcard(m merge.Mark) {
	l.removals.begin()
	l.recountWildcards(m.Key, func() { l.wildcards.Remove(m) })
	l.countHistory(m.Head(), -1)
	l.tx.DropWildcard(m.Head())
}

// recountWildcards keeps the Current and View sets right across a change to
// the marks on expr.
func (l *Ledger) recountWildcards(expr string, change func()) {
	l.countWildcards(expr, -1)
	change()
	l.countWildcards(expr, 1)
}

func (l *Ledger) countWildcards(expr string, sign int64) {
	newest := l.wildcards.Newest(expr, hlc.MaxTime)
	for kind, t := range newest {
		for _, set := range [...]Set{Current, View} {
			if !t.IsZero() && set.holdsWildcard(backends.Kind(kind), t, newest, l.horizons.Load().Tombstones) {
				l.count(set, &backends.Event{Key: expr, Kind: backends.Kind(kind), Timestamp: t}, sign)
			}
		}
	}
}

// findWildcard returns a copy of the event behind m, or nil if r lacks it.
func findWildcard(r backends.Reader, m merge.Mark) (*backends.Event, error) {
	for e, err := range r.Wildcards(backends.Span{From: m.Timestamp.Time, To: m.Timestamp.Time}, backends.Values) {
		if err != nil {
			return nil, err
		}
		if merge.MarkOf(e) == m {
			return new(e.Clone()), nil
		}
	}
	return nil, nil
}
