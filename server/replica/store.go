package replica

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/storage/ledger"
)

// store is a ledger as alignment sees it.
type store struct {
	ledger *ledger.Ledger
	// write runs a job as the ledger's writer, and returns once it is on disk.
	write func(job func(*ledger.Ledger) error) error
	// admit reports why the storage would refuse an event.
	admit func(*backends.Event) error
	// observe tells the node's clock of a timestamp that is being stored.
	observe func(hlc.Timestamp)
	place   Place
	log     *slog.Logger
	index   indexCache
}

func (s *store) Snapshot() (alignment.Snapshot, error) {
	epoch := s.index.epoch.Load()
	data, err := s.ledger.Snapshot()
	if err != nil {
		return nil, err
	}
	horizons, err := data.Horizons()
	if err != nil {
		return nil, errors.Join(err, data.Close())
	}
	if _, far := data.View.(backends.Fetcher); far {
		data.View = readable{data.View}
	}
	return &snapshot{data: data, store: s, horizons: horizons, epoch: epoch}, nil
}

func (s *store) Refresh() { s.index.epoch.Add(1) }

func (s *store) MergeStates(states []alignment.State, terms alignment.Terms) (int, error) {
	events := make([]backends.Event, len(states))
	for i := range states {
		events[i] = eventOfState(&states[i])
	}
	return s.merge(events, terms)
}

func (s *store) MergeRecords(records []alignment.Record, terms alignment.Terms) (int, error) {
	events, err := decodeRecords(records)
	if err != nil {
		return 0, err
	}
	return s.merge(events, terms)
}

func (s *store) merge(events []backends.Event, terms alignment.Terms) (int, error) {
	if terms.From > 0 {
		events = slices.DeleteFunc(events, func(e backends.Event) bool { return e.Origin().Time < terms.From })
	}
	events, err := s.admitted(events)
	if err != nil || len(events) == 0 {
		return 0, err
	}
	return s.change(terms.Sparse, func(l *ledger.Ledger) (int, error) { return mergeCounting(l, events) })
}

// change runs a job that merges events of a source with a sparse history.
func (s *store) change(sparse alignment.Spans, job func(*ledger.Ledger) (int, error)) (int, error) {
	var changed int
	if err := s.write(func(l *ledger.Ledger) error {
		return l.NoteGaps(sparse, func() (err error) {
			changed, err = job(l)
			return err
		})
	}); err != nil {
		return 0, err
	}
	return changed, nil
}

// admitted leaves out what this storage can never hold. A value beyond its
// volume's limit becomes a refusal, and shows as an unsettled difference.
func (s *store) admitted(events []backends.Event) ([]backends.Event, error) {
	var refused []backends.Event
	admitted, newest := events[:0], hlc.Timestamp{}
	for i := range events {
		switch err := s.admit(&events[i]); {
		case errors.Is(err, backends.ErrFull), errors.Is(err, backends.ErrUnavailable):
			return nil, err
		case errors.Is(err, backends.ErrTooLarge):
			s.log.Warn("a value of another replica is left out, and this one gives an error for its key", "key", events[i].Key, "error", err)
			refused = append(refused, events[i])
		case err == nil, errors.Is(err, ledger.ErrBelowHorizon): // the fence is not for replicas
			if newest.Before(events[i].Timestamp) {
				newest = events[i].Timestamp
			}
			admitted = append(admitted, events[i])
		}
	}
	if len(admitted) > 0 {
		s.observe(newest)
	}
	if len(refused) == 0 {
		return admitted, nil
	}
	return admitted, s.write(func(l *ledger.Ledger) error { return l.Refuse(refused, true) })
}

func (s *store) Refuse(records []alignment.Record) error {
	heads, err := decodeRecords(records)
	if err != nil {
		return err
	}
	heads = slices.DeleteFunc(heads, func(e backends.Event) bool { return keyexpr.Validate(e.Key) != nil })
	return s.write(func(l *ledger.Ledger) error { return l.Refuse(heads, false) })
}

func (s *store) Review(page alignment.ReviewPage, horizon hlc.Time, sparse alignment.Spans) (int, error) {
	events, err := decodeRecords(page.Records)
	if err != nil {
		return 0, err
	}
	theirs := make(map[string]hlc.Timestamp, len(events))
	for i := range events {
		theirs[events[i].Key] = events[i].Origin()
	}
	if events, err = s.admitted(slices.DeleteFunc(events, func(e backends.Event) bool { return e.Origin().Time >= horizon })); err != nil {
		return 0, err
	}
	return s.change(sparse, func(l *ledger.Ledger) (int, error) {
		return l.Review(page.After, page.Last, horizon, events, func(record *backends.Event) bool {
			origin, held := theirs[record.Key]
			return origin == record.Origin() || page.Spared[record.Key] && (!held || origin.Before(record.Origin()))
		})
	})
}

func (s *store) SetGaps(gaps alignment.Spans) error {
	return s.write(func(l *ledger.Ledger) error { return l.SetGaps(gaps) })
}

// mergeCounting counts the events that a history gains, where Merge counts keys.
func mergeCounting(l *ledger.Ledger, events []backends.Event) (int, error) {
	if !l.Settings().History {
		return l.Merge(events)
	}
	var sums [2]ledger.Sum
	count := func(i int) error {
		return l.Read(func(s *ledger.Snapshot) (err error) {
			sums[i], err = s.Sum(ledger.History, backends.AllTime)
			return err
		})
	}
	if err := count(0); err != nil {
		return 0, err
	}
	keys, err := l.Merge(events)
	err = errors.Join(err, count(1))
	return max(keys, int(sums[1].Count-sums[0].Count)), err
}

func (s *store) Fence(before hlc.Time) error {
	if before < hlc.Second {
		return nil
	}
	return s.write(func(l *ledger.Ledger) error { return l.Fence(before) })
}

func (s *store) DropHistory(before hlc.Time) error {
	return s.write(func(l *ledger.Ledger) error { return l.DropHistory(before) })
}

// Collect first drops the refusals that a tombstone has overruled.
func (s *store) Collect(before hlc.Time) error {
	return s.write(func(l *ledger.Ledger) error {
		overruled, err := l.OverruledRefusals()
		if err == nil {
			err = l.DropRefusals(overruled)
		}
		if err != nil {
			return err
		}
		return l.Collect(before)
	})
}

func (s *store) SetDelivered(t hlc.Time) { s.ledger.SetDelivered(t) }

func eventOfState(s *alignment.State) backends.Event {
	e := backends.Event{Key: s.Key, Kind: backends.Delete, Timestamp: s.Timestamp, Base: s.Base}
	if !s.Deleted {
		e.Kind, e.Payload, e.Encoding = backends.Put, s.Payload, backends.Encoding(s.Encoding)
	}
	return e
}

func stateOfEvent(e *backends.Event) alignment.State {
	return alignment.State{
		Key: e.Key, Deleted: e.Kind != backends.Put, Timestamp: e.Timestamp, Base: e.Base,
		Payload: e.Payload, Encoding: alignment.Encoding(e.Encoding),
	}
}

func decodeRecord(e *backends.Event, r *alignment.Record) error {
	e.Key = r.Key
	_, err := e.Decode(r.Body, hlc.Timestamp{})
	return err
}

func decodeRecords(records []alignment.Record) ([]backends.Event, error) {
	events := make([]backends.Event, len(records))
	for i := range records {
		if err := decodeRecord(&events[i], &records[i]); err != nil {
			return nil, err
		}
	}
	return events, nil
}
