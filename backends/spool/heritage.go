package spool

import (
	"sync"

	"github.com/varve-io/varve/backends"
)

// heritage holds what SetHeritage was given, until the lease may show it.
type heritage struct {
	mu sync.Mutex
	// ready came after uploaded commits only. Of those that wait, the oldest is
	// kept beside the newest, or a spool that always lags would release none.
	ready   []byte
	waiting []bequest
}

type bequest struct {
	text     []byte
	position uint64
}

// SetHeritage leaves a few bytes in the place for whoever rebuilds from it. They
// get there with the lease, after all earlier commits.
func (s *Store) SetHeritage(text []byte) {
	next, h := bequest{text, s.progress().end.position}, &s.heritage
	h.mu.Lock()
	defer h.mu.Unlock()
	h.waiting = append(h.waiting[:min(len(h.waiting), 1)], next)
}

func (h *heritage) uploaded(position uint64) []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	for ; len(h.waiting) > 0 && h.waiting[0].position <= position; h.waiting = h.waiting[1:] {
		h.ready = h.waiting[0].text
	}
	return h.ready
}

// Heritage returns what an earlier owner had left when the index was built.
func (s *Store) Heritage() (text []byte, err error) {
	err = s.read(func(r backends.Reader) error {
		text, err = r.Lookup(nil, []byte{heritageSpace})
		return err
	})
	return text, err
}
