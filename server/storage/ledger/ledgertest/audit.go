// Package ledgertest checks a ledger against itself.
package ledgertest

import (
	"context"
	"fmt"
	"iter"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage/ledger"
)

// Audit checks that the stored fingerprints are those of the data, and that the
// log lists all of it. Nothing may write meanwhile.
func Audit(l *ledger.Ledger) error {
	return l.Read(func(s *ledger.Snapshot) error {
		a := auditor{ledger: l}
		if err := a.addData(s); err != nil {
			return err
		}
		fromData := a.sums
		a.sums = [3]ledger.Sum{}
		for set := range ledger.Set(len(a.sums)) {
			stored, err := s.Sum(set, backends.AllTime)
			if err == nil {
				err = each(s.Events(set, backends.AllTime, backends.Heads), func(e *backends.Event) error {
					if a.add(set, e); e.IsWildcard() {
						a.fold(&fromData[set], set, e)
					}
					return nil
				})
			}
			if err != nil {
				return err
			}
			if stored != fromData[set] || stored != a.sums[set] {
				return fmt.Errorf("set %d: stored %v, recomputed %v, listed %v", set, stored, fromData[set], a.sums[set])
			}
		}
		return s.CheckSums(context.Background())
	})
}

type auditor struct {
	ledger *ledger.Ledger
	sums   [3]ledger.Sum
}

func (a *auditor) add(set ledger.Set, e *backends.Event) { a.fold(&a.sums[set], set, e) }

func (a *auditor) fold(sum *ledger.Sum, set ledger.Set, e *backends.Event) {
	if sum.Count++; set != ledger.View {
		sum.Fingerprint ^= set.Fingerprint(e)
	} else if a.ledger.Settings().Replication != nil {
		sum.Fingerprint ^= a.ledger.ViewFingerprint(e)
	}
}

// addData adds every record and its history, without the help of the index.
func (a *auditor) addData(s *ledger.Snapshot) error {
	kept := backends.Span{From: a.ledger.Horizons().History, To: hlc.MaxTime}
	return each(s.Scan(a.ledger.Settings().KeyExpr, "", backends.Heads), func(record *backends.Event) error {
		if record.Timestamp.Time > a.ledger.Ceiling() {
			return fmt.Errorf("%s at %v is above the ceiling %v", record.Key, record.Timestamp, a.ledger.Ceiling())
		}
		a.add(ledger.View, record)
		a.add(ledger.Current, record)
		return each(s.History(record.Key, kept, backends.OldestFirst, backends.Heads), func(e *backends.Event) error {
			a.add(ledger.History, e)
			return nil
		})
	})
}

func each(events iter.Seq2[*backends.Event, error], visit func(*backends.Event) error) error {
	for e, err := range events {
		if err == nil {
			err = visit(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
