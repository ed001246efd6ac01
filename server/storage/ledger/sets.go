package ledger

import (
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// Set is one of the sets of events that a ledger keeps fingerprints of.
type Set uint8

const (
	// Current holds each key's own newest event, at its origin, and each
	// expression's newest wildcard event of each kind. A put that a wildcard
	// rewrote or deleted is still that put: it displaces older events elsewhere.
	Current Set = iota
	// History holds every event at or above the history horizon. It is empty
	// if the storage keeps no history.
	History
	// View is what zenohd compares: each key's state as wildcards rewrote it,
	// and each expression's newest wildcard put and delete.
	View
	setCount
)

// Sum stands for a set of events within some time.
type Sum struct {
	// Fingerprint is the XOR of the events' fingerprints.
	Fingerprint uint64
	Count       int64
}

func (s *Sum) add(other Sum) {
	s.Fingerprint ^= other.Fingerprint
	s.Count += other.Count
}

// time returns the time at which the set files e.
func (set Set) time(e *backends.Event) hlc.Time {
	if set == Current {
		return e.Origin().Time
	}
	return e.Timestamp.Time
}

// Fingerprint hashes e's key, origin and kind for Current or History.
func (set Set) Fingerprint(e *backends.Event) uint64 {
	kind := e.Kind
	if !e.Base.IsZero() {
		kind = backends.Put
	} else if set == Current && kind == backends.Purge && !e.IsWildcard() {
		kind = backends.Delete // they leave the same state, and zenohd has only one
	}
	var stack [256]byte
	return xxh3.Hash(append(binenc.AppendTimestamp(append(stack[:0], e.Key...), e.Origin()), byte(kind)))
}

// ViewFingerprint is zenohd's hash of e.
func (l *Ledger) ViewFingerprint(e *backends.Event) uint64 {
	key := e.Key
	if prefix := l.settings.StripPrefix; prefix != "" && !e.IsWildcard() {
		key = strings.TrimPrefix(strings.TrimPrefix(key, prefix), "/")
	}
	return alignment.EventFingerprint(key, e.Timestamp)
}

// newestMarks holds an expression's newest timestamp of each kind.
type newestMarks = [backends.Purge + 1]hlc.Timestamp

// holdsWildcard reports whether the set holds the wildcard event of this kind
// and timestamp, given the newest on its expression and the tombstone horizon.
func (set Set) holdsWildcard(kind backends.Kind, t hlc.Timestamp, newest newestMarks, collected hlc.Time) bool {
	if t.Time < collected {
		return false // only a history still has it, for the state at its horizon
	}
	if set == View && kind == backends.Purge && !newest[backends.Delete].IsZero() {
		return false // a delete that outlived a purge is the newer one
	}
	return set == History || t == newest[kind]
}
