package ledger

import (
	"errors"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

// maxListedKeys bounds the keys that a listing holds in memory. A second with
// more is read in several passes, of about that size by a sample of its keys.
const (
	maxListedKeys  = 1 << 18
	samplesPerPass = 256
)

// errStopped unwinds a walk whose caller wants no more.
var errStopped = errors.New("stopped")

// events makes an iterator of a walk that calls emit until that fails.
func events(walk func(emit func(*backends.Event) error) error) iter.Seq2[*backends.Event, error] {
	return func(yield func(*backends.Event, error) bool) {
		err := walk(func(e *backends.Event) error {
			if !yield(e, nil) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

// Events yields the members of a set within span: the wildcard events first,
// then the rest in runs of whole seconds, each run in key order. A member of
// Current or View is a whole record, so a wildcard may have rewritten it.
func (s *Snapshot) Events(set Set, span backends.Span, detail backends.Detail) iter.Seq2[*backends.Event, error] {
	return events(func(emit func(*backends.Event) error) error {
		span, err := s.clamp(set, span)
		if err != nil || span.From > span.To || set == History && !s.ledger.settings.History {
			return err
		}
		horizons, err := s.Horizons()
		if err != nil {
			return err
		}
		for e, err := range s.Wildcards(span, detail) {
			if err == nil && set.holdsWildcard(e.Kind, e.Timestamp, s.ledger.wildcards.Newest(e.Key, hlc.MaxTime), horizons.Tombstones) {
				err = emit(e)
			}
			if err != nil {
				return err
			}
		}
		for from, end := secondOf(span.From), secondOf(span.To)+1; from < end; {
			to, logged, err := s.nextRun(from, end)
			if err != nil {
				return err
			}
			run := backends.Span{From: max(span.From, cell{Seconds, from}.start()), To: min(span.To, cell{Seconds, to}.start()-1)}
			for keys, err := range s.loggedKeys(from, to, logged) {
				if err == nil {
					err = s.emitMembers(set, keys, run, detail, emit)
				}
				if err != nil {
					return err
				}
			}
			from = to
		}
		return nil
	})
}

// nextRun returns the end of a run of seconds whose keys fit in memory, or of
// one second, and how many keys it logs.
func (s *Snapshot) nextRun(from, end uint64) (to uint64, logged int64, err error) {
	to = end
	err = eachTally(s.View, Seconds, from, end, func(c cell, t *tally) bool {
		if logged > 0 && logged+t.logged > maxListedKeys {
			to = c.place
			return false
		}
		logged += t.logged
		return true
	})
	return to, logged, err
}

// loggedKeys yields the keys logged in some seconds, sorted, in passes. Each pass
// takes a range of keys, so that no two read the same block of records.
func (s *Snapshot) loggedKeys(from, to uint64, logged int64) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		var sample []string
		if logged > maxListedKeys {
			var err error
			random := rand.NewPCG(from, to)
			if sample, err = s.pickLogged(from, to, func(string) bool { return random.Uint64()%(maxListedKeys/samplesPerPass) == 0 }); err != nil {
				yield(nil, err)
				return
			}
		}
		for low, more := "", logged > 0; more; {
			var high string
			if more = len(sample) > samplesPerPass; more {
				high, sample = sample[samplesPerPass], sample[samplesPerPass:]
			}
			keys, err := s.pickLogged(from, to, func(key string) bool { return low <= key && (!more || key < high) })
			if !yield(slices.Compact(keys), err) || err != nil {
				return
			}
			low = high
		}
	}
}

// pickLogged returns, sorted, the wanted keys among those logged in some seconds.
func (s *Snapshot) pickLogged(from, to uint64, wanted func(key string) bool) (keys []string, err error) {
	for entry, err := range s.Index(logPlace{second: from}.key(), logPlace{second: to}.key()) {
		if err == nil {
			err = eachLoggedKey(entry.Value, func(key string) {
				if wanted(key) {
					keys = append(keys, strings.Clone(key))
				}
			})
		}
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(keys)
	return keys, nil
}

// announce yields bare heads of keys whose histories are read next. A Fetcher
// that sees them coming reads those ahead, as it does for a scan.
func (s *Snapshot) announce(keys []string, detail backends.Detail) iter.Seq2[*backends.Event, error] {
	heads := func(yield func(*backends.Event, error) bool) {
		var head backends.Event
		for _, head.Key = range keys {
			if !yield(&head, nil) {
				return
			}
		}
	}
	if far, ok := s.View.(backends.Fetcher); ok && detail == backends.Values {
		return far.Fetch(heads)
	}
	return heads
}

func (s *Snapshot) emitMembers(set Set, keys []string, span backends.Span, detail backends.Detail, emit func(*backends.Event) error) error {
	if set == History {
		for head, err := range s.announce(keys, detail) {
			if err != nil {
				return err
			}
			for e, err := range s.History(head.Key, span, backends.OldestFirst, detail) {
				if err == nil {
					err = emit(e)
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	}
	for record, err := range backends.Walk(s.View, detail, func(records backends.Cursor, yield func(*backends.Event, error) bool) bool {
		for _, key := range keys {
			if record := records.Find(key); record != nil && span.Contains(set.time(record)) && !yield(record, nil) {
				return false
			}
		}
		return true
	}) {
		if err == nil {
			err = emit(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
