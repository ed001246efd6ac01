package replica

import (
	"errors"
	"fmt"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/server/storage/ledger"
)

// A replica's heritage goes wherever its data does without the index: into a
// backup, a folder, a bucket or a database. Without it a group that drops
// tombstones could not tell that data from a stranger's. It is a roster, or the
// byte withGaps, the gaps of the history and then a roster.
const withGaps = 0

// rosterState names the ledger's entry for the list of replicas.
const rosterState = "replicas"

// Place is a volume from which a node with an empty disk rebuilds a storage.
type Place interface {
	// Heritage returns what the place held when the index was rebuilt from it.
	Heritage() ([]byte, error)
	// SetHeritage stores it in the place, some time after every earlier commit.
	SetHeritage([]byte)
}

// Heritage returns a replica's heritage, if it has one. Take it before the data,
// since it says which tombstones that has.
func Heritage(l *ledger.Ledger) (heritage []byte, err error) {
	stored, err := l.State(rosterState)
	if len(stored) == 0 {
		return nil, err
	}
	roster, err := membership.Decode(stored)
	if err != nil {
		return nil, err
	}
	err = l.Read(func(s *ledger.Snapshot) error {
		gaps, err := s.Gaps()
		heritage = roster.Bequest().Append(gaps.Append([]byte{withGaps}))
		return err
	})
	return heritage, err
}

// Inherit gives a ledger the heritage of the data that it was made from.
func Inherit(l *ledger.Ledger, heritage []byte) error {
	in := binenc.Reader{Rest: heritage}
	if len(heritage) > 0 && heritage[0] == withGaps {
		in.Byte()
		gaps := alignment.ReadSpans(&in)
		if in.Failed {
			return fmt.Errorf("%w: the replica's heritage does not decode", backends.ErrCorrupt)
		}
		if err := l.SetGaps(gaps); err != nil {
			return err
		}
	}
	return l.SetState(rosterState, in.Rest)
}

func (s *store) LoadRoster() ([]byte, error) {
	stored, err := s.ledger.State(rosterState)
	if len(stored) > 0 || err != nil || s.place == nil {
		return stored, err
	}
	heritage, err := s.place.Heritage()
	if err == nil && len(heritage) > 0 {
		err = s.write(func(l *ledger.Ledger) error { return Inherit(l, heritage) })
	}
	if err != nil {
		return nil, err
	}
	return s.ledger.State(rosterState)
}

// SaveRoster comes every few rounds, which suits tidying the refusals too.
func (s *store) SaveRoster(roster []byte) error {
	overruled, unread := s.ledger.OverruledRefusals()
	err := s.write(func(l *ledger.Ledger) error {
		return errors.Join(l.DropRefusals(overruled), l.SetState(rosterState, roster))
	})
	if err == nil && s.place != nil {
		var heritage []byte
		if heritage, err = Heritage(s.ledger); err == nil {
			s.place.SetHeritage(heritage)
		}
	}
	return errors.Join(unread, err)
}
