package selector

import (
	"errors"
	"time"

	"github.com/varve-io/varve/hlc"
)

// Options are the parameters of one selector that varve acts on. The zero
// value asks for current values.
type Options struct {
	// HasTime says that _time was given; Time is its span.
	HasTime bool
	Time    Span
	// Deletes asks for deletes as well as puts (_deletes).
	Deletes bool
	// HasAt says that _at was given; At is the last instant that counts.
	HasAt bool
	At    hlc.Time
	// Last keeps the newest samples of each key (_last); 0 means no bound.
	Last int

	// Limit bounds the replies (_limit); 0 means no bound.
	Limit int
	// After is the key after which replies resume (_after). With AfterTime
	// they resume inside that key's history instead.
	After string
	// AfterTime is the timestamp after which replies resume (_after_time), in
	// the key After or, without one, in every key. It is zero if not given.
	AfterTime hlc.Timestamp

	// Agg reduces each key's samples to a number (_agg), per window of length
	// Every (_every) if that is not 0, reading the member at Field (_field)
	// if that is not nil.
	Agg   Aggregate
	Every time.Duration
	Field []string

	// Filters must all hold for a sample to be kept.
	Filters []Filter

	// Complete is the N of a Complete(N) read (_complete), or 0.
	Complete int

	// Op makes the query a write (_op), to be on the disks of Acks replicas
	// (_acks, by default 1), with Timestamp (_ts) unless that is zero.
	Op        Operation
	Acks      int
	Timestamp hlc.Timestamp
}

// Aggregate is a function of _agg.
type Aggregate uint8

// The aggregates.
const (
	NoAggregate Aggregate = iota
	Count
	Min
	Max
	Sum
	Mean
	First
	Last
)

var aggregates = []string{"", "count", "min", "max", "sum", "mean", "first", "last"}

// String returns the name that _agg takes.
func (a Aggregate) String() string { return aggregates[a] }

// Operation is a kind of acknowledged write.
type Operation uint8

// The operations. Read is the absence of _op.
const (
	Read Operation = iota
	Put
	Delete
	Purge
)

var operations = []string{"", "put", "delete", "purge"}

// String returns the name that _op takes.
func (op Operation) String() string { return operations[op] }

// ManyPerKey reports whether one key may get several replies, which Latest
// consolidation would collapse.
func (o *Options) ManyPerKey() bool {
	switch {
	case o.Last == 1:
		return false
	case o.Agg != NoAggregate:
		return o.Every > 0
	}
	return o.HasTime || o.Last > 1
}

// NeedsHistory reports whether a storage with history would answer better
// than one without.
func (o *Options) NeedsHistory() bool {
	return o.HasTime || o.HasAt || o.Last > 0 || o.Agg != NoAggregate
}

// Selects reports whether any parameter shapes the replies of a read.
func (o *Options) Selects() bool {
	return o.NeedsHistory() || o.Limit > 0 || o.After != "" || !o.AfterTime.IsZero() ||
		len(o.Filters) > 0
}

// check refuses parameters that contradict each other or lack their partner.
func (o *Options) check(hasAcks bool) error {
	switch {
	case o.Op != Read && (o.Selects() || o.Complete > 0):
		return errors.New("_op makes a write, which takes only _acks and _ts")
	case o.Op == Read && (hasAcks || !o.Timestamp.IsZero()):
		return errors.New("_acks and _ts belong to a write: add _op=put, _op=delete or _op=purge")
	case o.HasAt && o.HasTime:
		return errors.New("_at and _time exclude each other: _at gives the state at an instant, _time the samples of a range")
	case o.Deletes && !o.HasTime:
		return errors.New("_deletes needs _time, such as _time=[..]")
	case o.Deletes && o.Agg != NoAggregate:
		return errors.New("_deletes and _agg exclude each other: a delete has no value")
	case o.Agg == NoAggregate && (o.Every > 0 || o.Field != nil):
		return errors.New("_every and _field need _agg, such as _agg=mean")
	}
	return nil
}
