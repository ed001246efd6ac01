package replica

import (
	"errors"
	"fmt"
	"iter"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage/ledger"
)

// snapshot is a ledger's snapshot as alignment sees it.
type snapshot struct {
	data     *ledger.Snapshot
	store    *store
	horizons backends.Horizons
	// epoch counts the calls of Refresh before the snapshot was taken.
	epoch uint64
	// values is opened when it is first needed.
	values backends.Cursor
	state  alignment.State
}

func ledgerSet(set alignment.Set) ledger.Set {
	if set == alignment.History {
		return ledger.History
	}
	return ledger.Current
}

func (s *snapshot) Close() error { return errors.Join(s.closeValues(), s.data.Close()) }

func (s *snapshot) closeValues() (err error) {
	if s.values != nil {
		err = s.values.Close()
	}
	s.values = nil
	return err
}

// record returns key's whole record, or nil. A cursor that fails stays silent
// until it is closed, so each miss closes it.
func (s *snapshot) record(key string) (_ *backends.Event, err error) {
	if s.values == nil {
		if s.values, err = s.data.Records(backends.Values); err != nil {
			return nil, err
		}
	}
	if e := s.values.Find(key); e != nil {
		return e, nil
	}
	return nil, s.closeValues()
}

func (s *snapshot) Horizon(set alignment.Set) hlc.Time {
	if set == alignment.History {
		return s.horizons.History
	}
	return s.horizons.Expiry
}

func (s *snapshot) Collected() hlc.Time { return s.horizons.Tombstones }

func (s *snapshot) Gaps() (alignment.Spans, error) { return s.data.Gaps() }

func (s *snapshot) Total() (uint64, error) {
	sum, err := s.data.Sum(ledger.View, backends.AllTime)
	return sum.Fingerprint, err
}

func (s *snapshot) Buckets(from, to hlc.Time) iter.Seq2[alignment.Bucket, error] {
	return func(yield func(alignment.Bucket, error) bool) {
		more := true
		err := s.data.Cells(ledger.View, ledger.SubIntervals, backends.Span{From: from, To: to}, func(start hlc.Time, sum ledger.Sum) bool {
			more = yield(alignment.Bucket{Start: start, Fingerprint: sum.Fingerprint}, nil)
			return more
		})
		if err != nil && more {
			yield(alignment.Bucket{}, err)
		}
	}
}

func (s *snapshot) States(from, to hlc.Time, values bool) iter.Seq2[*alignment.State, error] {
	return func(yield func(*alignment.State, error) bool) {
		var state alignment.State
		for e, err := range s.data.Events(ledger.View, backends.Span{From: from, To: to}, backends.Detail(values)) {
			if err == nil {
				state = stateOfEvent(e)
			}
			if !yield(&state, err) {
				return
			}
		}
	}
}

func (s *snapshot) Value(head *alignment.State) (*alignment.State, error) {
	var e *backends.Event
	var err error
	if asked := eventOfState(head); asked.IsWildcard() {
		e, err = firstMatch(s.data.Wildcards(instant(asked.Timestamp.Time), backends.Values), func(e *backends.Event) bool {
			return e.Key == asked.Key && e.Kind == backends.Put && e.Timestamp == asked.Timestamp
		})
	} else {
		e, err = s.record(head.Key)
	}
	if e == nil || e.Kind != backends.Put {
		return nil, err
	}
	s.state = stateOfEvent(e)
	return &s.state, nil
}

func instant(t hlc.Time) backends.Span { return backends.Span{From: t, To: t} }

// firstMatch returns a copy of the first event that matches, or nil.
func firstMatch(events iter.Seq2[*backends.Event, error], matches func(*backends.Event) bool) (*backends.Event, error) {
	for e, err := range events {
		if err != nil {
			return nil, err
		}
		if matches(e) {
			return new(e.Clone()), nil
		}
	}
	return nil, nil
}

func (s *snapshot) WantsState(state *alignment.State) (bool, error) {
	return s.wants(new(eventOfState(state)))
}

func (s *snapshot) WantsRecord(r *alignment.Record) (bool, error) {
	var head backends.Event
	if err := decodeRecord(&head, r); err != nil {
		return false, err
	}
	return s.wants(&head)
}

func (s *snapshot) wants(head *backends.Event) (bool, error) {
	if err := s.store.admit(head); errors.Is(err, backends.ErrFull) || errors.Is(err, backends.ErrUnavailable) {
		return false, err
	} else if err != nil && !errors.Is(err, ledger.ErrBelowHorizon) {
		return false, nil
	}
	if refused, err := s.data.HasRefused(head); refused || err != nil {
		return false, err
	}
	return s.data.Wants(head)
}

func (s *snapshot) Sum(set alignment.Set, from, to hlc.Time) (alignment.Summary, error) {
	sum, err := s.data.Sum(ledgerSet(set), backends.Span{From: from, To: to})
	return alignment.Summary{Count: uint64(sum.Count), Fingerprint: sum.Fingerprint}, err
}

func (s *snapshot) Positions(r alignment.Range) iter.Seq2[alignment.Position, error] {
	return func(yield func(alignment.Position, error) bool) {
		if err := s.walk(r, false, func(_ *index, at *place) bool { return yield(at.Position, nil) }); err != nil {
			yield(alignment.Position{}, err)
		}
	}
}

// records encodes events.
func records(events iter.Seq2[*backends.Event, error]) iter.Seq2[*alignment.Record, error] {
	return func(yield func(*alignment.Record, error) bool) {
		var record alignment.Record
		for e, err := range events {
			if err == nil {
				record.Key, record.Body = e.Key, e.Append(record.Body[:0], hlc.Timestamp{})
			}
			if !yield(&record, err) {
				return
			}
		}
	}
}

func (s *snapshot) Copy(after string) iter.Seq2[*alignment.Record, error] {
	return records(s.data.Scan(s.data.Settings().KeyExpr, after+"\x00", backends.Values))
}

func (s *snapshot) Review(horizon hlc.Time, after string) iter.Seq2[*alignment.Record, error] {
	return records(func(yield func(*backends.Event, error) bool) {
		for head, err := range s.data.Scan(s.data.Settings().KeyExpr, after+"\x00", backends.Heads) {
			var e *backends.Event
			if err == nil && head.Origin().Time >= horizon {
				e = &backends.Event{Key: head.Key, Kind: head.Kind, Timestamp: head.Timestamp, Base: head.Base}
			} else if err == nil {
				if e, err = s.record(head.Key); e == nil && err == nil {
					err = fmt.Errorf("%w: the value of %q; 'varve verify --repair' restores it", backends.ErrCorrupt, head.Key)
				}
			}
			if !yield(e, err) {
				return
			}
		}
	})
}

func (s *snapshot) Baselines(at hlc.Time, after string) iter.Seq2[*alignment.Record, error] {
	return records(s.data.Baselines(at, after))
}

func (s *snapshot) Refusals(after string) iter.Seq2[*alignment.Record, error] {
	if !s.store.ledger.Refuses() {
		return func(func(*alignment.Record, error) bool) {}
	}
	return records(s.data.Refusals(after + "\x00"))
}
