package ledger

import (
	"iter"
	"slices"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/server/storage/merge"
)

// firstMarks and maxMarks bound the wildcard events of one expression and kind
// in the first stretch of a timeline, and in any.
const firstMarks, maxMarks = 64, 1 << 14

// Timeline yields what happened to a record's key within span: its own events,
// and those wildcard events that found it holding a value, under its own key.
// The record is the last of them, whatever history is kept; superseded versions
// start at the history horizon.
func (s *Snapshot) Timeline(record *backends.Event, span backends.Span, order backends.Order, detail backends.Detail) iter.Seq2[*backends.Event, error] {
	return events(func(emit func(*backends.Event) error) error {
		current := span.Contains(record.Timestamp.Time)
		if current && order == backends.NewestFirst {
			if err := emit(record); err != nil {
				return err
			}
		}
		past, err := s.clamp(History, backends.Span{From: span.From, To: min(span.To, record.Timestamp.Time)})
		if err != nil {
			return err
		}
		// It goes in growing stretches, so that a reader who wants only a few events
		// does not pay for every wildcard that ever touched the key.
		for most, more := firstMarks, s.ledger.settings.History && past.From <= past.To; more; most = min(4*most, maxMarks) {
			r := replay{Snapshot: s, record: record, detail: detail, emit: emit}
			if err := s.withMarks(func(marks *merge.Wildcards) {
				r.span = marks.Narrow(record.Key, past, order, most)
				r.marks = marks.Intersecting(record.Key, r.span)
			}); err != nil {
				return err
			}
			walk := r.forwards
			if more = r.span != past; order == backends.NewestFirst {
				walk, past.To = r.backwards, r.span.From-1
			} else {
				past.From = r.span.To + 1
			}
			if err := walk(); err != nil {
				return err
			}
		}
		if current && order == backends.OldestFirst {
			return emit(record)
		}
		return nil
	})
}

// At returns the state that a record's key had at t, which may be a tombstone,
// or nil. The history must reach t.
func (s *Snapshot) At(record *backends.Event, t hlc.Time) (*backends.Event, error) {
	if record.Timestamp.Time <= t {
		return record, nil
	}
	own, err := first(s.History(record.Key, backends.Span{To: t}, backends.NewestFirst, backends.Values))
	if own == nil && err == nil {
		return nil, s.checkAbsence(record.Key, t)
	}
	if own == nil || own.Kind != backends.Put {
		return own, err
	}
	var mark merge.Mark
	var covered bool
	if err := s.withMarks(func(marks *merge.Wildcards) { mark, covered = marks.Cover(own.Key, own.Timestamp, t) }); err != nil {
		return nil, err
	}
	if covered {
		if effect, err := s.effect(own, mark, backends.Values); effect != nil || err != nil {
			return effect, err
		}
	}
	return own, nil
}

// checkAbsence refuses to say that key had no value at t, before its history
// starts, if it had one in the time when only the latest was kept.
func (s *Snapshot) checkAbsence(key string, t hlc.Time) error {
	if t >= s.ledger.latestUntil {
		return nil
	}
	kept, err := first(s.History(key, backends.Span{From: t, To: s.ledger.latestUntil}, backends.OldestFirst, backends.Heads))
	if kept == nil || kept.Kind == backends.Purge {
		return err
	}
	return fault.Invalid.Errorf("the history of %q reaches back only to %s: history was turned on after that",
		key, kept.Timestamp.Time.UTC().Format(time.RFC3339Nano))
}

// effect returns what mark made of a put; nil if the mark is newer than the snapshot.
func (s *Snapshot) effect(put *backends.Event, mark merge.Mark, detail backends.Detail) (_ *backends.Event, err error) {
	effect, _ := merge.Rewrite(put, mark)
	if effect.Kind == backends.Put && detail == backends.Values {
		if s.wildcard == nil || merge.MarkOf(s.wildcard) != mark {
			if s.wildcard, err = findWildcard(s.View, mark); s.wildcard == nil {
				return nil, err
			}
		}
		effect.Value = s.wildcard.Value
	}
	return &effect, nil
}

// replay walks one key's history before its record.
type replay struct {
	*Snapshot
	record *backends.Event
	span   backends.Span
	detail backends.Detail
	emit   func(*backends.Event) error
	marks  []merge.Mark
}

func (r *replay) shows(t hlc.Timestamp) bool {
	return r.span.Contains(t.Time) && t.Before(r.record.Timestamp)
}

// effective returns the marks that changed the key after its own event and
// before "next": the puts up to the first delete, and that delete.
func (r *replay) effective(own *backends.Event, next hlc.Timestamp) (marks []merge.Mark) {
	if len(r.marks) == 0 || own.Kind != backends.Put {
		return nil
	}
	from, _ := slices.BinarySearchFunc(r.marks, own.Timestamp, func(m merge.Mark, t hlc.Timestamp) int { return m.Timestamp.Compare(t) })
	for _, m := range r.marks[from:] {
		if !m.Timestamp.Before(next) {
			break
		}
		if len(marks) == 0 || marks[len(marks)-1].Timestamp != m.Timestamp {
			marks = append(marks, m)
		}
		if m.Kind != backends.Put {
			break
		}
	}
	return marks
}

// emitOwn emits the key's own event, unless a wildcard of the same instant
// took its place.
func (r *replay) emitOwn(own *backends.Event) error {
	if !r.shows(own.Timestamp) || len(r.effective(own, justAfter(own.Timestamp))) > 0 {
		return nil
	}
	return r.emit(own)
}

func (r *replay) emitEffects(own *backends.Event, next hlc.Timestamp, order backends.Order) error {
	marks := r.effective(own, next)
	if order == backends.NewestFirst {
		slices.Reverse(marks)
	}
	for _, mark := range marks {
		if !r.shows(mark.Timestamp) {
			continue
		}
		effect, err := r.effect(own, mark, r.detail)
		if effect != nil {
			err = r.emit(effect)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// opening returns the head of the event in force when the span begins, if that
// matters. Otherwise, and if there is none, it returns a delete.
func (r *replay) opening() (own *backends.Event, err error) {
	if len(r.marks) > 0 {
		own, err = newestBefore(r.View, r.record.Key, r.span.From)
	}
	if own == nil {
		own = &backends.Event{Key: r.record.Key, Kind: backends.Delete}
	}
	return own, err
}

func (r *replay) forwards() error {
	previous, err := r.opening()
	if err != nil {
		return err
	}
	for own, err := range r.History(r.record.Key, r.span, backends.OldestFirst, r.detail) {
		if err == nil {
			err = r.emitEffects(previous, own.Timestamp, backends.OldestFirst)
		}
		if err == nil {
			err = r.emitOwn(own)
		}
		if err != nil {
			return err
		}
		previous.Kind, previous.Timestamp = own.Kind, own.Timestamp
	}
	return r.emitEffects(previous, r.record.Timestamp, backends.OldestFirst)
}

func (r *replay) backwards() error {
	next := r.record.Timestamp
	for own, err := range r.History(r.record.Key, r.span, backends.NewestFirst, r.detail) {
		if err == nil {
			err = r.emitEffects(own, next, backends.NewestFirst)
		}
		if err == nil {
			err = r.emitOwn(own)
		}
		if err != nil {
			return err
		}
		next = own.Timestamp
	}
	opening, err := r.opening()
	if err != nil {
		return err
	}
	return r.emitEffects(opening, next, backends.NewestFirst)
}
