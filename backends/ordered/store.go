package ordered

import (
	"sync/atomic"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

// New returns a store that keeps its data in m, and closes m with itself.
func New(m Map) backends.Store { return &store{m: m} }

type store struct {
	m      Map
	closed atomic.Bool
	tx     tx // there is one at a time, so its buffers are reused
}

func (s *store) Get(key string, _ backends.Detail, scratch *backends.Scratch) (*backends.Event, error) {
	if s.closed.Load() {
		return nil, backends.ErrClosed
	}
	name := appendKey(scratch.Bytes[:0], recordSpace, key)
	both, err := s.m.Get(name, name)
	if err != nil {
		return nil, err
	}
	scratch.Bytes = both
	if len(both) == len(name) {
		return nil, nil
	}
	scratch.Event.Key = key
	if _, err := scratch.Event.Decode(both[len(name):], hlc.Timestamp{}); err != nil {
		return nil, err
	}
	return &scratch.Event, nil
}

func (s *store) View() (backends.View, error) {
	if s.closed.Load() {
		return nil, backends.ErrClosed
	}
	snapshot, err := s.m.Snapshot()
	if err != nil {
		return nil, err
	}
	return &reader{snapshot: snapshot}, nil
}

func (s *store) Begin() (backends.Tx, error) {
	if s.closed.Load() {
		return nil, backends.ErrClosed
	}
	batch, err := s.m.Begin()
	if err != nil {
		return nil, err
	}
	s.tx.snapshot, s.tx.batch, s.tx.err = batch, batch, nil
	return &s.tx, nil
}

func (s *store) Sync() error {
	if s.closed.Load() {
		return backends.ErrClosed
	}
	return s.m.Sync()
}

func (s *store) Admit(e *backends.Event) error { return s.m.Admit(e) }

func (s *store) Close() error {
	if s.closed.Swap(true) {
		return backends.ErrClosed
	}
	return s.m.Close()
}
