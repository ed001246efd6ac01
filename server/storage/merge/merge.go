// Package merge is the one rule that decides what a key holds.
//
// The rule gives the result of applying all events in timestamp order, from
// any order of arrival. A key's state is its own newest event. If that is a
// put, wildcard events at or after it rewrite it: the earliest delete if there
// is one, else the latest put. A wildcard therefore never creates or revives a
// key. States are totally ordered by Compare, and the greatest is kept, which
// makes merging commutative, associative and idempotent.
package merge

import (
	"cmp"

	"github.com/varve-io/varve/backends"
)

// Compare orders two states of one key. The greater is the one to keep. It
// reads no values.
func Compare(a, b *backends.Event) int {
	if order := a.Origin().Compare(b.Origin()); order != 0 {
		return order
	}
	if order := cmp.Compare(rank(a), rank(b)); order != 0 {
		return order
	}
	if a.Kind == backends.Put {
		return a.Timestamp.Compare(b.Timestamp)
	}
	return b.Timestamp.Compare(a.Timestamp)
}

// rank orders the states that share an origin: the put, then what wildcards
// made of it, then a delete or purge that has the put's own timestamp.
func rank(e *backends.Event) int {
	switch {
	case !e.Base.IsZero():
		return 1 + int(min(e.Kind, backends.Delete))
	case e.Kind == backends.Put:
		return 0
	}
	return 2 + int(e.Kind)
}

// Rewrite returns the head of what mark makes of state, and whether that is
// the state to keep. The caller adds the value of a wildcard put.
func Rewrite(state *backends.Event, mark Mark) (backends.Event, bool) {
	next := backends.Event{
		Key:       state.Key,
		Kind:      min(mark.Kind, backends.Delete),
		Timestamp: mark.Timestamp,
		Base:      state.Origin(),
	}
	return next, state.Kind == backends.Put && Compare(&next, state) > 0
}
