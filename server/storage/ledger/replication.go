package ledger

import (
	"errors"
	"sync/atomic"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage/merge"
)

// delivery counts the history that retention drops before replicas have it.
type delivery struct {
	// upTo is nil until SetDelivered is called.
	upTo    atomic.Pointer[hlc.Time]
	dropped atomic.Uint64
}

// SetDelivered says that the other replicas hold the history from before t.
// It is safe at any time.
func (l *Ledger) SetDelivered(t hlc.Time) { l.delivery.upTo.Store(&t) }

// Undelivered returns how many events retention has dropped from the history
// since Open that were not known to be delivered.
func (l *Ledger) Undelivered() uint64 { return l.delivery.dropped.Load() }

// countUndelivered comes before the history horizon moves. It counts whole
// seconds, so it includes all of the one in which delivery ended.
func (l *Ledger) countUndelivered(horizon hlc.Time) error {
	upTo := l.delivery.upTo.Load()
	if upTo == nil || *upTo >= horizon {
		return nil
	}
	span := backends.Span{From: max(wholeSecond(*upTo), l.horizons.Load().History), To: horizon - 1}
	dropped, err := sumTallies(l.tx, span)
	l.delivery.dropped.Add(uint64(dropped.sums[History].Count))
	return err
}

// Repair merges e, and then gives its value to every stored copy of that event,
// which the merge rule alone would never do. No fingerprint covers a value, so
// none changes. It is a write, as Merge is.
func (l *Ledger) Repair(e *backends.Event) error {
	if _, err := l.Merge([]backends.Event{*e}); err != nil {
		return err
	}
	return l.write(func() error {
		if e.IsWildcard() {
			if l.wildcards.Has(merge.MarkOf(e)) {
				l.tx.AddWildcard(e)
			}
			return nil
		}
		records, err := l.tx.Records(backends.Heads)
		if err != nil {
			return err
		}
		record := records.Find(e.Key)
		current := record != nil && merge.Compare(record, e) == 0
		if err := records.Close(); err != nil {
			return err
		}
		if current {
			l.tx.SetRecord(e)
		}
		return l.repairHistory(e)
	})
}

func (l *Ledger) repairHistory(e *backends.Event) error {
	if !l.settings.History || !e.Base.IsZero() {
		return nil
	}
	held := false
	var failure error
	for stored, err := range l.tx.History(e.Key, backends.Span{From: e.Timestamp.Time, To: e.Timestamp.Time}, backends.OldestFirst, backends.Heads) {
		failure = errors.Join(failure, err)
		held = held || err == nil && stored.Timestamp == e.Timestamp && stored.Kind == e.Kind
	}
	if held {
		l.tx.EditHistory(e.Key, backends.HistoryEdit{Add: []*backends.Event{e}})
	}
	return failure
}
