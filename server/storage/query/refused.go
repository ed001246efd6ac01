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
func (x *execution) passUnrecorded(before string) {
	span := x.span()
	for r := &x.refused; len(r.concrete) > 0 && (before == "" || r.concrete[0].Key < before); {
		key := r.concrete[0].Key
		if slices.ContainsFunc(r.take(key), func(put backends.Event) bool { return span.Contains(put.Timestamp.Time) }) && x.covers(key) {
			r.leaveOut(key)
		}
	}
}

// leavesOut reports whether the answer for a record's key would lack a refused put.
func (x *execution) leavesOut(record *backends.Event) (bool, error) {
	if len(x.refused.concrete) == 0 && len(x.refused.wild) == 0 {
		return false, nil
	}
	x.passUnrecorded(record.Key)
	puts := x.refused.take(record.Key)
	for _, put := range x.refused.wild {
		if keyexpr.Intersects(put.Key, record.Key) {
			puts = append(puts, put)
		}
	}
	if len(puts) == 0 || !x.covers(record.Key) {
		return false, nil
	}
	matters := func(put backends.Event) bool { return ledger.Outdates(&put, record) }
	if x.NeedsHistory() && x.source.Settings().History {
		span := x.span()
		oldest, err := x.oldestRead(record, span)
		if err != nil {
			return false, err
		}
		matters = func(put backends.Event) bool {
			return span.Contains(put.Timestamp.Time) && oldest.Before(put.Timestamp)
		}
	}
	if !slices.ContainsFunc(puts, matters) {
		return false, nil
	}
	x.refused.leaveOut(record.Key)
	return true, nil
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
