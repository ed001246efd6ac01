package ledger

import (
	"cmp"
	"slices"

	"github.com/varve-io/varve/backends"
)

// eventOverhead stands for the bytes that a history event takes besides its
// key and value.
const eventOverhead = 24

// count adds e to a set (sign 1) or takes it out (sign -1).
func (w *writer) count(set Set, e *backends.Event, sign int64) *change {
	l := w.ledger
	c := w.second(set.time(e))
	one := Sum{Count: sign}
	if set != View {
		one.Fingerprint = set.Fingerprint(e)
	} else if l.settings.Replication != nil {
		one.Fingerprint = l.ViewFingerprint(e)
		bucket := l.settings.Replication.SubIntervalStart(e.Timestamp.Time)
		w.change(cell{SubIntervals, uint64(bucket)}).sums[View].add(one)
	}
	c.sums[set].add(one)
	return c
}

// setRecord replaces old with next. Either may be nil.
func (w *writer) setRecord(old, next *backends.Event) {
	w.events++
	w.countRecord(old, next)
	if next == nil {
		w.tx.DropRecord(old.Key)
		w.heads.set(old.Key, nil)
		return
	}
	w.bytes += next.Size()
	w.tx.SetRecord(next)
	w.heads.set(next.Key, next)
}

func (w *writer) countRecord(old, next *backends.Event) {
	var logged [2]*change
	for i, set := range [...]Set{Current, View} {
		if old != nil {
			logged[i] = w.count(set, old, -1)
		}
	}
	for _, set := range [...]Set{Current, View} {
		if next != nil {
			if c := w.count(set, next, 1); c != logged[0] && c != logged[1] {
				c.log.add(next.Key)
			}
		}
	}
	if next != nil {
		w.ledger.raiseCeiling(next.Timestamp.Time)
	}
	if old != nil && old.Kind == backends.Put {
		logged[1].values--
	}
	if next != nil && next.Kind == backends.Put {
		w.second(next.Timestamp.Time).values++
	}
}

// countHistory counts e into history (sign 1) or out of it (sign -1). What lies
// below the horizon is not counted.
func (w *writer) countHistory(e *backends.Event, sign int64) {
	w.events++
	if !w.ledger.settings.History || e.Timestamp.Time < w.ledger.horizons.Load().History {
		return
	}
	c := w.count(History, e, sign)
	if sign < 0 {
		c.erased++
		return
	}
	c.bytes += int64(e.Size()+e.Withheld) + eventOverhead
	if !e.IsWildcard() {
		c.log.add(e.Key)
	}
}

// storeChanges writes the tallies and log blocks of the transaction.
func (w *writer) storeChanges() error {
	for level := range levelCount {
		w.sorted = w.sorted[:0]
		for _, c := range w.changes {
			if c.level == level {
				w.sorted = append(w.sorted, c)
			}
		}
		slices.SortFunc(w.sorted, func(a, b *change) int { return cmp.Compare(a.place, b.place) })
		for _, c := range w.sorted {
			if err := w.storeChange(c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) storeChange(c *change) error {
	stored, err := w.tally(c.cell)
	if err != nil {
		return err
	}
	if c.erased > 0 {
		// Sizes would need the values read back, so each counts as the mean.
		share := float64(c.erased) / float64(max(stored.sums[History].Count, c.erased))
		c.bytes -= int64(float64(stored.bytes) * share)
	}
	if c.level < Days {
		w.change(c.parent()).add(&c.tally)
	}
	next := stored
	next.add(&c.tally)
	if c.level == Seconds {
		w.storeLog(c, &next)
	}
	if next == stored {
		return nil
	}
	if len(w.cache) >= maxCachedTallies {
		clear(w.cache)
	}
	w.cache[c.cell] = next
	w.key, w.value = c.appendKey(w.key[:0]), next.append(w.value[:0])
	w.tx.SetIndex(w.key, w.value)
	return nil
}

func (w *writer) tally(at cell) (t tally, err error) {
	if t, ok := w.cache[at]; ok {
		return t, nil
	}
	w.key = at.appendKey(w.key[:0])
	if w.value, err = w.tx.Lookup(w.value[:0], w.key); err != nil {
		return t, err
	}
	err = t.decode(w.value)
	return t, err
}
