package replica

import (
	"errors"
	"iter"
	"slices"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

// aheadRecords is how many listed records are offered to a Fetcher at once.
const aheadRecords = 1024

func (s *snapshot) Records(r alignment.Range, skip []uint64, inline int) iter.Seq2[*alignment.Record, error] {
	return func(yield func(*alignment.Record, error) bool) {
		out := recordWriter{snapshot: s, set: r.Set, inline: inline, yield: yield}
		// History is packed by key, so a walk through time reads it once, in bulk.
		bodies := r.Set == alignment.History && r.From != r.To
		ahead, more := r.Set == alignment.Current && s.far(), true
		err := s.walk(r, bodies, func(in *index, at *place) bool {
			if _, known := slices.BinarySearch(skip, at.Hash); known {
				return true
			}
			listed := alignment.Record{Position: at.Position, Key: in.key(at), Body: in.body(at)}
			if ahead && !(&backends.Event{Key: listed.Key}).IsWildcard() {
				out.waiting = append(out.waiting, listed)
				more = len(out.waiting) < aheadRecords || out.flush()
			} else {
				more = out.flush() && out.read(listed)
			}
			return more
		})
		if more && err == nil {
			out.flush()
		}
		if err = errors.Join(err, out.err); err != nil {
			yield(nil, err)
		}
	}
}

// far reports whether values may lie far away.
func (s *snapshot) far() bool {
	_, far := s.data.View.(backends.Fetcher)
	return far
}

// recordWriter yields the events that an index lists, with their values. Its
// methods return whether to go on.
type recordWriter struct {
	*snapshot
	set    alignment.Set
	inline int
	yield  func(*alignment.Record, error) bool
	// waiting holds current events whose values are to be fetched together.
	waiting []alignment.Record
	record  alignment.Record
	body    []byte
	err     error
}

func (w *recordWriter) read(listed alignment.Record) bool {
	if w.record = listed; len(listed.Body) > 0 {
		return w.yield(&w.record, nil)
	}
	var e *backends.Event
	if e, w.err = w.eventAt(w.set, &w.record); e == nil {
		return w.err == nil
	}
	return w.write(e, listed.Position)
}

func (w *recordWriter) flush() bool {
	waiting, set := w.waiting, ledgerSet(w.set)
	if w.waiting = waiting[:0]; len(waiting) == 0 {
		return true
	}
	for e, err := range backends.Walk(w.data.View, backends.Values, func(records backends.Cursor, yield func(*backends.Event, error) bool) bool {
		for _, listed := range waiting {
			if e := records.Find(listed.Key); e != nil && set.Fingerprint(e) == listed.Position.Hash && !yield(e, nil) {
				return false
			}
		}
		return true
	}) {
		if w.err = err; err != nil || !w.write(e, positionOf(set, e)) {
			return false
		}
	}
	return true
}

func (w *recordWriter) write(e *backends.Event, at alignment.Position) bool {
	w.record = alignment.Record{Position: at, Key: e.Key, Partial: e.Size()-len(e.Key) > w.inline}
	if w.record.Partial {
		e = &backends.Event{Kind: e.Kind, Timestamp: e.Timestamp, Base: e.Base}
	}
	w.body = e.Append(w.body[:0], hlc.Timestamp{})
	w.record.Body = w.body
	return w.yield(&w.record, nil)
}

// eventAt reads the event that an index listed, or nil if it has since gone.
func (s *snapshot) eventAt(set alignment.Set, at *alignment.Record) (*backends.Event, error) {
	listed := func(e *backends.Event) bool { return ledgerSet(set).Fingerprint(e) == at.Position.Hash }
	switch {
	case (&backends.Event{Key: at.Key}).IsWildcard():
		return firstMatch(s.data.Wildcards(instant(at.Position.Time), backends.Values), listed)
	case set == alignment.History:
		return firstMatch(s.data.History(at.Key, instant(at.Position.Time), backends.OldestFirst, backends.Values), listed)
	}
	e, err := s.record(at.Key)
	if e == nil || !listed(e) {
		return nil, err
	}
	return e, nil
}
