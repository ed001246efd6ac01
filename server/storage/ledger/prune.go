package ledger

import (
	"maps"
	"slices"
	"strings"

	"github.com/varve-io/varve/backends"
)

// stepHistories bounds the keys that one commit prunes where each may cost the
// rewrite of a block of history.
const stepHistories = 256

// stretch is the part of the log that a pass is working on. Its progress is
// stored with its last key; after a crash the others are just visited again.
type stretch struct {
	pass    pass
	reached logPlace
	end     uint64   // the second at which the whole pass ends
	keys    []string // those still to do, in order
}

// beginPruning takes the next stretch of a pass, and does its first step.
func (l *Ledger) beginPruning(p pass, end uint64) error {
	reached, keys, logged := logPlace{second: end}, map[string]struct{}{}, 0
	for entry, err := range l.tx.Index(l.pruned[p].key(), reached.key()) {
		if err != nil {
			return err
		}
		if len(keys) >= stepEvents || logged >= 32*stepEvents {
			reached = decodeLogPlace(entry.Key[1:])
			break
		}
		if err := eachLoggedKey(entry.Value, func(key string) {
			logged++
			if _, seen := keys[key]; !seen {
				keys[strings.Clone(key)] = struct{}{}
			}
		}); err != nil {
			return err
		}
	}
	l.pruning = stretch{p, reached, end, slices.Sorted(maps.Keys(keys))}
	return l.prune()
}

// prune does one step of the stretch.
func (l *Ledger) prune() error {
	s, step, drop := &l.pruning, stepEvents, l.pruneRecords
	if l.settings.History {
		step = stepHistories
	}
	if s.pass == historyPass {
		drop = l.pruneHistory
	}
	step = min(step, len(s.keys))
	if err := drop(s.keys[:step]); err != nil {
		return err
	}
	if s.keys = s.keys[step:]; len(s.keys) > 0 {
		return nil
	}
	from := l.pruned[s.pass]
	s.keys, l.pruned[s.pass] = nil, s.reached
	l.tx.SetIndex(s.pass.key(), s.reached.append(nil))
	if s.pass != historyPass {
		return nil
	}
	// The finished seconds leave the History set.
	return eachTally(l.tx, Seconds, from.second, s.reached.second, func(at cell, t *tally) bool {
		c := l.change(at)
		c.sums[History] = Sum{t.sums[History].Fingerprint, -t.sums[History].Count}
		c.bytes = -t.bytes
		return true
	})
}

// pruneHistory leaves each key only its newest event up to the second that the
// stretch reaches.
func (l *Ledger) pruneHistory(keys []string) error {
	until := cell{Seconds, min(l.pruning.reached.second+1, l.pruning.end)}.start()
	for _, key := range keys {
		baseline, err := newestBefore(l.tx, key, until)
		if err != nil {
			return err
		}
		if baseline != nil {
			l.tx.EditHistory(key, backends.HistoryEdit{EraseBefore: baseline.Timestamp})
		}
	}
	return nil
}

func (l *Ledger) pruneRecords(keys []string) error {
	records, err := l.tx.Records(backends.Heads)
	if err != nil {
		return err
	}
	h := l.horizons.Load()
	for _, key := range keys {
		record := records.Find(key)
		if record == nil || record.Origin().Time >= h.Expiry && (record.Kind == backends.Put || record.Timestamp.Time >= h.Tombstones) {
			continue
		}
		if l.settings.History {
			l.tx.EditHistory(key, backends.HistoryEdit{EraseBefore: justAfter(record.Timestamp)})
		}
		l.setRecord(record, nil)
	}
	return records.Close()
}
