package ledger

import (
	"strings"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

// Review is for a ledger that may lack tombstones from before horizon. Of the
// keys after one, up to last or to the end if that is empty, it drops all from
// before horizon but the records that stand. It then merges events, however far
// tombstones were collected here, and returns how many keys changed. It is a write.
func (l *Ledger) Review(after, last string, horizon hlc.Time, events []backends.Event, stands func(record *backends.Event) bool) (changed int, err error) {
	from := after + "\x00"
	err = l.writeSteps(func() (done bool, _ error) {
		for record, err := range scan(l.tx, l.settings.KeyExpr, from, backends.Heads) {
			switch {
			case err != nil:
				return false, err
			case last != "" && record.Key > last:
				return true, nil
			case l.full():
				from = strings.Clone(record.Key)
				return false, nil
			}
			old := record.Origin().Time < horizon
			if l.events++; old && stands(record) {
				continue
			}
			if err := l.eraseBefore(record.Key, horizon); err != nil {
				return false, err
			}
			if old {
				l.setRecord(record, nil)
				changed++
			}
		}
		return true, nil
	})
	if err != nil {
		return changed, err
	}
	merged, err := l.merge(events, l.horizons.Load().Expiry)
	return changed + merged, err
}

func (l *Ledger) eraseBefore(key string, t hlc.Time) error {
	if !l.settings.History {
		return nil
	}
	newest, err := newestBefore(l.tx, key, t)
	if newest == nil {
		return err
	}
	before, err := l.uncountHistory(key, justAfter(newest.Timestamp), false)
	l.tx.EditHistory(key, backends.HistoryEdit{EraseBefore: before})
	return err
}
