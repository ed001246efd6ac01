package replica

import (
	"errors"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage/ledger"
)

// rosterState names the ledger's entry for the list of replicas.
const rosterState = "replicas"

// Heritage returns what a backup keeps of a replica's place in its group. Take
// it before the data, since it says which tombstones that has.
func Heritage(l *ledger.Ledger) ([]byte, error) { return l.State(rosterState) }

// Inherit gives a restored ledger its Heritage. Without it a group that drops
// tombstones could not tell the backup from a stranger's old data.
func Inherit(l *ledger.Ledger, heritage []byte) error { return l.SetState(rosterState, heritage) }

// store is a ledger as alignment sees it.
type store struct {
	ledger *ledger.Ledger
	// write runs a job as the ledger's writer, and returns once it is on disk.
	write func(job func(*ledger.Ledger) error) error
	// admit reports why the storage would refuse an event.
	admit func(*backends.Event) error
	// observe tells the node's clock of a timestamp that is being stored.
	observe func(hlc.Timestamp)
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

func (s *store) MergeStates(states []alignment.State, from hlc.Time) (int, error) {
	events := make([]backends.Event, len(states))
	for i := range states {
		events[i] = eventOfState(&states[i])
	}
	return s.merge(events, from)
}

func (s *store) MergeRecords(records []alignment.Record, from hlc.Time) (int, error) {
	events := make([]backends.Event, len(records))
	for i := range records {
		if err := decodeRecord(&events[i], &records[i]); err != nil {
			return 0, err
		}
	}
	return s.merge(events, from)
}

// merge leaves out what this storage can never hold, such as a value beyond its
// volume's limit. That then shows as an unsettled difference.
func (s *store) merge(events []backends.Event, from hlc.Time) (int, error) {
	admitted, newest := events[:0], hlc.Timestamp{}
	for i := range events {
		switch err := s.admit(&events[i]); {
		case errors.Is(err, backends.ErrFull), errors.Is(err, backends.ErrUnavailable):
			return 0, err
		case err == nil && events[i].Origin().Time >= from:
			if newest.Before(events[i].Timestamp) {
				newest = events[i].Timestamp
			}
			admitted = append(admitted, events[i])
		}
	}
	if len(admitted) == 0 {
		return 0, nil
	}
	s.observe(newest)
	var changed int
	if err := s.write(func(l *ledger.Ledger) (err error) {
		changed, err = mergeCounting(l, admitted)
		return err
	}); err != nil {
		return 0, err
	}
	return changed, nil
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

func (s *store) LoadRoster() ([]byte, error) { return s.ledger.State(rosterState) }

func (s *store) SaveRoster(roster []byte) error {
	return s.write(func(l *ledger.Ledger) error { return l.SetState(rosterState, roster) })
}

func (s *store) Collect(before hlc.Time) error {
	return s.write(func(l *ledger.Ledger) error { return l.Collect(before) })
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
