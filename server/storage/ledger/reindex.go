package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// stored is what a store remembers of the settings that it was opened with.
type stored struct {
	ReplicaID hlc.ID `json:"replica_id"`
	KeyExpr   string `json:"key_expr"`
	History   bool   `json:"history"`
	// LatestUntil is the end of the data from before history was turned on.
	LatestUntil hlc.Time `json:"latest_until,omitzero"`
	// Index names all that the index depends on. It is empty during a rebuild.
	Index string `json:"index"`
}

func (s *Settings) indexName() string {
	name := fmt.Sprintf("history=%t", s.History)
	if r := s.Replication; r != nil {
		name += fmt.Sprintf(" interval=%dms/%d strip_prefix=%s", r.Interval.Milliseconds(), r.SubIntervals, s.StripPrefix)
	}
	return name
}

// adoptSettings makes the store right for the ledger's settings, or refuses.
// Keys are stored whole, so a new strip_prefix renames nothing.
func (l *Ledger) adoptSettings() error {
	var was stored
	err := l.Read(func(s *Snapshot) error {
		text, err := s.Lookup(nil, []byte{settingsSpace})
		if len(text) > 0 {
			err = json.Unmarshal(text, &was)
		}
		if err != nil {
			return fmt.Errorf("read the stored settings: %w", err)
		}
		if err := l.checkSettings(s, was); err != nil {
			return err
		}
		if l.latestUntil = was.LatestUntil; was.KeyExpr == "" || was.History == l.settings.History {
			return nil
		}
		return s.Cells(View, Seconds, backends.AllTime, func(start hlc.Time, _ Sum) bool {
			l.latestUntil = start | (hlc.Second - 1)
			return true
		})
	})
	if err != nil {
		return err
	}
	if l.replicaID = was.ReplicaID; l.replicaID.IsZero() {
		l.replicaID = hlc.NewID()
	}
	now := stored{l.replicaID, l.settings.KeyExpr, l.settings.History, l.latestUntil, l.settings.indexName()}
	if now == was {
		return nil
	}
	if now.Index != was.Index {
		rebuilding := now
		rebuilding.Index = ""
		if err := l.storeSettings(rebuilding); err != nil {
			return err
		}
		if err := l.reindex(); err != nil {
			return fmt.Errorf("rebuild the index: %w", err)
		}
	}
	return l.storeSettings(now)
}

func (l *Ledger) checkSettings(s *Snapshot, was stored) error {
	if was.History && !l.settings.History {
		return errors.New(`the stored data has history, which history: "latest" would hide; ` +
			`keep history: "all" (a retention shortens it), or export the data and import it into a new storage`)
	}
	if was.KeyExpr != "" && keyexpr.Includes(l.settings.KeyExpr, was.KeyExpr) {
		return nil
	}
	records, err := s.Records(backends.Heads)
	if err != nil {
		return err
	}
	for record := records.Seek(""); record != nil && err == nil; record = records.Next() {
		if !keyexpr.Intersects(l.settings.KeyExpr, record.Key) {
			err = outside(record.Key, l.settings.KeyExpr)
		}
	}
	return errors.Join(err, records.Close())
}

func outside(key, keyExpr string) error {
	return fmt.Errorf("the stored key %q lies outside key_expr %q, which would hide it; widen key_expr, or use a new storage", key, keyExpr)
}

func (l *Ledger) storeSettings(s stored) error {
	return l.writeDurably(func() error {
		text, err := json.Marshal(s)
		l.tx.SetIndex([]byte{settingsSpace}, text)
		return err
	})
}

// reindex recomputes fingerprints and log from the user's data alone.
func (l *Ledger) reindex() error {
	for _, space := range []byte{logSpace, progressSpace, tallySpace} {
		if err := l.clearSpace(space); err != nil {
			return err
		}
	}
	clear(l.cache)
	l.pruned = [passCount]logPlace{}
	var at reindexPlace
	if err := l.writeSteps(func() (bool, error) { return l.reindexRecords(&at) }); err != nil {
		return err
	}
	return l.write(func() error {
		counted := map[string]bool{}
		for e, err := range l.tx.Wildcards(backends.AllTime, backends.Heads) {
			if err != nil {
				return err
			}
			l.countHistory(e, 1)
			if !counted[e.Key] {
				counted[strings.Clone(e.Key)] = true
				l.countWildcards(e.Key, 1)
				l.queueSweep(e.Key) // the records may have been copied in mid-sweep
			}
		}
		return nil
	})
}

func (l *Ledger) clearSpace(space byte) error {
	from := []byte{space}
	return l.writeSteps(func() (done bool, err error) {
		for entry, err := range l.tx.Index(from, []byte{space + 1}) {
			if l.events++; err != nil || l.full() {
				from = append(from[:0:0], entry.Key...)
				return false, err
			}
			l.tx.DropIndex(entry.Key)
		}
		return true, nil
	})
}

// reindexPlace is the next key to count, and the next event of its history.
type reindexPlace struct {
	key  string
	from hlc.Timestamp
}

// reindexFull allows steps of many events, since nobody waits for one. Each writes every
// second that it touches, and one key's history may touch them all.
func (l *Ledger) reindexFull() bool { return l.events >= 16*stepEvents || l.bytes >= stepBytes }

func (l *Ledger) reindexRecords(at *reindexPlace) (done bool, err error) {
	records, err := l.tx.Records(backends.Heads)
	if err != nil {
		return false, err
	}
	record := records.Seek(at.key)
	for keys := 0; record != nil && err == nil && keys < stepEvents && !l.reindexFull(); record, keys = records.Next(), keys+1 {
		if l.settings.History {
			var whole bool
			if whole, err = l.reindexHistory(record, at); !whole {
				break
			}
		}
		l.events++
		l.countRecord(nil, record)
		at.from = hlc.Timestamp{}
	}
	if record != nil {
		at.key = strings.Clone(record.Key)
	}
	return record == nil, errors.Join(err, records.Close())
}

func (l *Ledger) reindexHistory(record *backends.Event, at *reindexPlace) (whole bool, err error) {
	var newest hlc.Timestamp
	span := backends.Span{From: at.from.Time, To: hlc.MaxTime}
	for e, err := range l.tx.History(record.Key, span, backends.OldestFirst, backends.Heads) {
		if err != nil {
			return false, err
		}
		if newest = e.Timestamp; newest.Before(at.from) {
			continue
		}
		if l.reindexFull() {
			at.from = newest
			return false, nil
		}
		l.countHistory(e, 1)
	}
	if t := record.Timestamp; record.Base.IsZero() && newest.Before(t) && l.wildcards.PurgedUpTo(record.Key, t.Time).Before(t) {
		if record.Withheld > 0 {
			if record, err = l.store.Get(record.Key, backends.Values, new(backends.Scratch)); record == nil {
				return false, err
			}
		}
		l.bytes += record.Size()
		l.countHistory(record, 1)
		l.tx.EditHistory(record.Key, backends.HistoryEdit{Add: []*backends.Event{record}, Append: true})
	}
	return true, nil
}
