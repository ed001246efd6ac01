package ledger

import (
	"encoding/json"
	"errors"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// StateIn is Ledger.State on a store that need not open as a ledger.
func StateIn(store backends.Store, name string) (state []byte, err error) {
	return (&Ledger{store: store}).State(name)
}

// Salvage opens a ledger in an empty store, and merges into it the events that
// walk can still read of a damaged one. Its fingerprints are therefore those of
// what it holds. It has a new replica id, since it may lack what the old one
// acknowledged; and no tombstone horizon, since it must take that back.
func Salvage(damaged, empty backends.Store, settings Settings, walk func(visit func(*backends.Event) error) error) (*Ledger, error) {
	if err := carryOver(damaged, empty); err != nil {
		return nil, err
	}
	l, err := Open(empty, settings)
	if err != nil {
		return nil, err
	}
	var events []backends.Event
	size := 0
	flush := func() error {
		_, err := l.Apply(events)
		events, size = events[:0], 0
		return err
	}
	err = walk(func(e *backends.Event) error {
		if !e.IsWildcard() && !keyexpr.Intersects(settings.KeyExpr, e.Key) {
			return outside(e.Key, settings.KeyExpr)
		}
		if err := empty.Admit(e); err != nil {
			return err
		}
		if events, size = append(events, e.Clone()), size+e.Size(); len(events) < stepEvents && size < stepBytes {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	return l, errors.Join(err, empty.Sync())
}

// carryOver copies the horizons and the stored settings, as far as they can be read.
func carryOver(from, to backends.Store) error {
	var horizons backends.Horizons
	var was stored
	_ = (&Ledger{store: from}).Read(func(s *Snapshot) error {
		horizons, _ = s.Horizons()
		text, _ := s.Lookup(nil, []byte{settingsSpace})
		return json.Unmarshal(text, &was)
	})
	horizons.Tombstones, was.ReplicaID = 0, hlc.NewID()
	text, err := json.Marshal(was)
	if err != nil {
		return err
	}
	tx, err := to.Begin()
	if err != nil {
		return err
	}
	tx.SetHorizons(horizons)
	tx.SetIndex([]byte{settingsSpace}, text)
	return tx.Commit()
}
