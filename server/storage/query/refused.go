package query

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/storage/ledger"
)

// A key whose answer would lack a refused put is left out. One error after the
// other keys' replies names all such, since clients stop at the first.

// maxNamedKeys is how many keys that error names.
const maxNamedKeys = 10

// refused holds the refused puts that a query has yet to pass.
type refused struct {
	// concrete is in key order.
	concrete, wild []backends.Event
	named          []string
	leftOut        int
}

func (x *execution) loadRefused() error {
	puts, err := x.source.Missing(x.KeyExpr)
	for _, put := range puts {
		if put.IsWildcard() {
			x.refused.wild = append(x.refused.wild, put)
		} else {
			x.refused.concrete = append(x.refused.concrete, put)
		}
	}
	return err
}

// take removes the puts of a key, which must not be after the first one's.
func (r *refused) take(key string) (puts []backends.Event) {
	n := 0
	for n < len(r.concrete) && r.concrete[n].Key == key {
		n++
	}
	puts, r.concrete = r.concrete[:n:n], r.concrete[n:]
	return puts
}

func (r *refused) leaveOut(key string) {
	if r.leftOut++; r.leftOut <= maxNamedKeys {
		r.named = append(r.named, strings.Clone(key))
	}
}

func (r *refused) err() error {
	if r.leftOut == 0 {
		return nil
	}
	keys := strings.Join(r.named, ", ")
	if more := r.leftOut - len(r.named); more > 0 {
		keys += fmt.Sprintf(" and %d more keys", more)
	}
	return ledger.LackOf(keys)
}

// passUnrecorded judges the refused keys that have no record, before a key or,
// if that is empty, to the end.
func (x *execution) passUnrecorded(before string) error {
	for r := &x.refused; len(r.concrete) > 0 && (before == "" || r.concrete[0].Key < before); {
		key := r.concrete[0].Key
		shows, err := x.anyShows(r.take(key), hlc.Timestamp{})
		if err != nil {
			return err
		}
		if shows && x.covers(key) {
			r.leaveOut(key)
		}
	}
	return nil
}

// anyShows reports whether a put that is later than oldest belongs in the query's span.
func (x *execution) anyShows(puts []backends.Event, oldest hlc.Timestamp) (bool, error) {
	for i := range puts {
		if !oldest.Before(puts[i].Timestamp) {
			continue
		}
		if shows, err := x.source.Shows(&puts[i], x.span()); shows || err != nil {
			return shows, err
		}
	}
	return false, nil
}

// leavesOut reports whether the answer for a record's key would lack a refused put.
func (x *execution) leavesOut(record *backends.Event) (bool, error) {
	if len(x.refused.concrete) == 0 && len(x.refused.wild) == 0 {
		return false, nil
	}
	if err := x.passUnrecorded(record.Key); err != nil {
		return false, err
	}
	puts := x.refused.take(record.Key)
	for _, put := range x.refused.wild {
		if keyexpr.Intersects(put.Key, record.Key) {
			puts = append(puts, put)
		}
	}
	if len(puts) == 0 || !x.covers(record.Key) {
		return false, nil
	}
	lacks, err := x.lacks(record, puts)
	if lacks {
		x.refused.leaveOut(record.Key)
	}
	return lacks, err
}

// lacks reports whether one of the refused puts of a record's key would change its answer.
func (x *execution) lacks(record *backends.Event, puts []backends.Event) (bool, error) {
	if !x.NeedsHistory() || !x.source.Settings().History {
		return slices.ContainsFunc(puts, func(put backends.Event) bool { return ledger.Outdates(&put, record) }), nil
	}
	oldest, err := x.oldestRead(record, x.span())
	if err != nil {
		return false, err
	}
	return x.anyShows(puts, oldest)
}

// oldestRead returns the timestamp of the event at which _at or _last stops
// looking back, or zero.
func (x *execution) oldestRead(record *backends.Event, span backends.Span) (hlc.Timestamp, error) {
	if !x.HasAt || x.Last > 0 {
		return x.startOfLast(record, span)
	}
	state, err := x.source.At(record, x.At)
	if state == nil {
		return hlc.Timestamp{}, err
	}
	return state.Timestamp, err
}
