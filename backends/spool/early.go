package spool

import (
	"errors"
	"fmt"

	"github.com/varve-io/varve/backends"
)

// earlyFolder holds the writes from before the place was first read. To the
// store that later opens the place it is one more former index.
const earlyFolder = formerPrefix + "early"

var errUnread = errors.New("on_closure: it has not been read, so it is left as it is")

// OpenEarly opens a store that only spools, for use while Open cannot reach the
// place. It holds nothing but its own writes, and never calls the service. Open
// may run beside it; close it before Follow, which merges those writes.
func OpenEarly(remote Remote, options Options) (*Store, error) {
	s, err := newStore(remote, options)
	if err != nil {
		return nil, err
	}
	s.early = true
	if _, err := s.openLocal(); err != nil {
		s.stop()
		if s.local != nil {
			err = errors.Join(err, s.local.Close())
		}
		return nil, err
	}
	return s, nil
}

// Failed shows in Status why the latest Open failed.
func (s *Store) Failed(err error) {
	s.update(func() { s.state.failure = err; s.state.failures++ })
}

func (s *Store) closeEarly() (err error) {
	if s.stop(); s.doomed && !s.options.ReadOnly {
		err = s.wrap(fmt.Errorf("%w: %w", backends.ErrUnavailable, errUnread))
	}
	return errors.Join(err, s.local.Close())
}
