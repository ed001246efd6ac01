package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage/merge"
)

// CheckSums recomputes the Current and History fingerprints from the data, and
// returns an ErrCorrupt unless they are the stored ones. That finds an entry
// that has vanished whole, which no checksum of its own can.
func (s *Snapshot) CheckSums(ctx context.Context) error {
	horizons, err := s.Horizons()
	if err != nil {
		return err
	}
	var sums [setCount]Sum
	add := func(set Set, e *backends.Event) { sums[set].add(Sum{set.Fingerprint(e), 1}) }
	history, kept := s.Settings().History, backends.Span{From: horizons.History, To: hlc.MaxTime}
	var marks merge.Wildcards
	if err := loadMarks(s, &marks); err != nil {
		return err
	}
	for e, err := range s.Wildcards(backends.AllTime, backends.Heads) {
		if err != nil {
			return err
		}
		if Current.holdsWildcard(e.Kind, e.Timestamp, marks.Newest(e.Key, hlc.MaxTime), horizons.Tombstones) {
			add(Current, e)
		}
		if history && kept.Contains(e.Timestamp.Time) {
			add(History, e)
		}
	}
	err = s.eachRecord(ctx, "", backends.Heads, func(record *backends.Event) error {
		if add(Current, record); !history {
			return nil
		}
		for e, err := range s.History(record.Key, kept, backends.OldestFirst, backends.Heads) {
			if err != nil {
				return err
			}
			add(History, e)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for set, name := range [...]string{Current: "current", History: "history"} {
		stored, err := s.Sum(Set(set), backends.AllTime)
		if err != nil {
			return err
		}
		if stored != sums[set] {
			return fmt.Errorf("%w: the %d %s events that can be found do not match the fingerprint of the %d that were stored",
				backends.ErrCorrupt, sums[set].Count, name, stored.Count)
		}
	}
	return nil
}

// CheckValues reads every value, for a volume that keeps them apart from their
// heads, and passes an ErrCorrupt to damaged for each key that has a damaged one.
func (s *Snapshot) CheckValues(ctx context.Context, damaged func(error) error) error {
	var from string
	for {
		err := s.eachRecord(ctx, from, backends.Values, func(record *backends.Event) error {
			err := s.readHistory(record.Key)
			if err == nil {
				from = record.Key + "\x00"
			}
			return err
		})
		if !errors.Is(err, backends.ErrCorrupt) {
			return err
		}
		// A read of many values fails whole, so the next keys are read one by one.
		left := suspectKeys
		err = s.eachRecord(ctx, from, backends.Heads, func(head *backends.Event) error {
			if left--; left < 0 {
				return errStopped
			}
			from = head.Key + "\x00"
			err := drain(s.Scan(head.Key, "", backends.Values))
			if err == nil {
				err = s.readHistory(head.Key)
			}
			if errors.Is(err, backends.ErrCorrupt) {
				return damaged(fmt.Errorf("a value of %q cannot be read: %w", head.Key, err))
			}
			return err
		})
		if !errors.Is(err, errStopped) {
			return err
		}
	}
}

// suspectKeys is about as many as a Fetcher reads at once.
const suspectKeys = 256

func (s *Snapshot) readHistory(key string) error {
	if !s.Settings().History {
		return nil
	}
	return drain(s.History(key, backends.AllTime, backends.OldestFirst, backends.Values))
}

func drain(events func(func(*backends.Event, error) bool)) error {
	for _, err := range events {
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Snapshot) eachRecord(ctx context.Context, from string, detail backends.Detail, visit func(*backends.Event) error) error {
	for record, err := range backends.Walk(s.View, detail, func(records backends.Cursor, yield func(*backends.Event, error) bool) bool {
		for record := records.Seek(from); record != nil; record = records.Next() {
			if !yield(record, nil) {
				return false
			}
		}
		return true
	}) {
		if err == nil {
			err = context.Cause(ctx)
		}
		if err == nil {
			err = visit(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
