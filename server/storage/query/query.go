// Package query runs a selector over a storage's data. It is the one executor
// for every volume, and for the merged answers of a quorum.
package query

import (
	"errors"
	"iter"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/storage/ledger"
)

// Source is the data that a query reads. A ledger.Snapshot is one, and
// describes the methods.
type Source interface {
	Settings() *ledger.Settings
	Reach(t hlc.Time) (hlc.Time, error)
	Expiry(now hlc.Time) hlc.Time
	Scan(expr, from string, detail backends.Detail) iter.Seq2[*backends.Event, error]
	Timeline(record *backends.Event, span backends.Span, order backends.Order, detail backends.Detail) iter.Seq2[*backends.Event, error]
	At(record *backends.Event, t hlc.Time) (*backends.Event, error)
	Missing(expr string) ([]backends.Event, error)
	Shows(put *backends.Event, span backends.Span) (bool, error)
}

// Query is one read.
type Query struct {
	KeyExpr string
	selector.Options
	// Now is the time against which values expire.
	Now hlc.Time
	// Visible, if set, says which keys exist for the asker. The others must not
	// fill its page or cause its error, which would tell of their values.
	Visible func(key string) bool
	// Emit takes each reply, in key order and then oldest first. The event is
	// borrowed. An error ends the query.
	Emit func(*backends.Event) error
	// Abandoned, if set, is asked now and then whether to stop, so that a query
	// that finds nothing to emit still notices that its asker has gone.
	Abandoned func() error
}

// eventsPerCheck is how many events are read between two calls of Abandoned.
const eventsPerCheck = 1024

var errPageFull = errors.New("the page is full")

// execution is a query under way.
type execution struct {
	Query
	source    Source
	expiry    hlc.Time
	filters   []filter
	aggregate *aggregator
	resume    hlc.Timestamp // the current key's replies come after this
	refused   refused
	read      int
	replies   int
}

// Run executes q. It holds no more than one value, whatever the answer's size.
func Run(source Source, q Query) error {
	x := &execution{Query: q, source: source, expiry: source.Expiry(q.Now), filters: compileFilters(q.Filters)}
	if q.Agg != selector.NoAggregate {
		x.aggregate = newAggregator(&x.Options, x.reply)
	}
	if err := x.checkReach(); err != nil {
		return err
	}
	if err := x.loadRefused(); err != nil {
		return err
	}
	for record, err := range source.Scan(q.KeyExpr, q.After, backends.Values) {
		if err == nil {
			err = x.runKey(record)
		}
		if err != nil {
			if errors.Is(err, errPageFull) {
				return x.refused.err()
			}
			return err
		}
	}
	if err := x.passUnrecorded(""); err != nil {
		return err
	}
	return x.refused.err()
}

// checkReach refuses to tell a state that was not kept.
func (x *execution) checkReach() error {
	if !x.HasAt {
		return nil
	}
	if !x.source.Settings().History {
		return fault.Invalid.Errorf(`_at needs history, and this storage keeps only the latest values (history: "all" keeps it)`)
	}
	reach, err := x.source.Reach(max(x.At, x.expiry))
	if err == nil && x.At < reach {
		return fault.Invalid.Errorf("_at is %s, and the history reaches back only to %s",
			x.At.UTC().Format(time.RFC3339Nano), reach.UTC().Format(time.RFC3339Nano))
	}
	return err
}

// covers reports whether the query asks about a key that its expression matches.
func (x *execution) covers(key string) bool {
	return (key > x.After || key == x.After && !x.AfterTime.IsZero()) && (x.Visible == nil || x.Visible(key))
}

// span returns the time whose events can shape the answer.
func (x *execution) span() backends.Span {
	span := backends.AllTime
	if x.HasTime {
		span = backends.Span(x.Time)
	} else if x.HasAt {
		span.To = x.At
	}
	span.From = max(span.From, x.expiry)
	return span
}

func (x *execution) runKey(record *backends.Event) error {
	leftOut, err := x.leavesOut(record)
	if err != nil {
		return err
	}
	x.resume = hlc.Timestamp{}
	if x.After == "" || x.After == record.Key {
		x.resume = x.AfterTime
	}
	if leftOut || record.Origin().Time < x.expiry || !x.covers(record.Key) {
		return x.count()
	}
	switch {
	case x.HasAt && x.Last == 0:
		var state *backends.Event
		if state, err = x.source.At(record, x.At); state != nil {
			err = x.take(state)
		}
	case x.NeedsHistory():
		err = x.runTimeline(record)
	default:
		err = x.take(record)
	}
	if err == nil && x.aggregate != nil {
		err = x.aggregate.flush()
	}
	if err == nil {
		err = x.count()
	}
	return err
}

func (x *execution) runTimeline(record *backends.Event) error {
	span := x.span()
	start, err := x.startOfLast(record, span)
	if err != nil {
		return err
	}
	if start == record.Timestamp {
		return x.take(record)
	}
	span.From = max(span.From, start.Time)
	if x.aggregate == nil || x.Every > 0 {
		span.From = max(span.From, x.resume.Time)
	}
	for e, err := range x.source.Timeline(record, span, backends.OldestFirst, backends.Values) {
		if err == nil && !e.Timestamp.Before(start) {
			err = x.take(e)
		}
		if err == nil {
			err = x.count()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// startOfLast returns the timestamp of the oldest event that _last keeps, or
// zero if it keeps all. Walking there and back needs no memory.
func (x *execution) startOfLast(record *backends.Event, span backends.Span) (hlc.Timestamp, error) {
	if x.Last == 0 {
		return hlc.Timestamp{}, nil
	}
	left := x.Last
	for e, err := range x.source.Timeline(record, span, backends.NewestFirst, len(x.filters) > 0) {
		if err == nil {
			err = x.count()
		}
		if err != nil {
			return hlc.Timestamp{}, err
		}
		if x.keeps(e) {
			if left--; left == 0 {
				return e.Timestamp, nil
			}
		}
	}
	return hlc.Timestamp{}, nil
}

func (x *execution) count() error {
	if x.read++; x.read%eventsPerCheck == 0 && x.Abandoned != nil {
		return x.Abandoned()
	}
	return nil
}

// keeps reports whether e belongs in the answer. A delete has no fields, and so
// passes every filter.
func (x *execution) keeps(e *backends.Event) bool {
	if e.Kind != backends.Put {
		return x.Deletes
	}
	for i := range x.filters {
		if !x.filters[i].holds(e.Payload) {
			return false
		}
	}
	return e.Origin().Time >= x.expiry
}

func (x *execution) take(e *backends.Event) error {
	switch {
	case !x.keeps(e):
		return nil
	case x.aggregate != nil:
		return x.aggregate.add(e)
	}
	return x.reply(e)
}

func (x *execution) reply(e *backends.Event) error {
	if !x.resume.Before(e.Timestamp) {
		return nil
	}
	if err := x.Emit(e); err != nil {
		return err
	}
	if x.replies++; x.replies == x.Limit {
		return errPageFull
	}
	return nil
}
