package ledger

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/server/storage/merge"
)

// A gap is a time above the history horizon from which events are missing,
// because the replicas that had them dropped them first.

// GapsState names the state that holds them.
const GapsState = "gaps"

// Gaps returns the gaps.
func (s *Snapshot) Gaps() (alignment.Spans, error) {
	state, err := s.state(GapsState)
	if len(state) == 0 {
		return nil, err
	}
	in := binenc.Reader{Rest: state}
	gaps := alignment.ReadSpans(&in)
	if in.Failed {
		return nil, fmt.Errorf("%w: the gaps of the history do not decode", backends.ErrCorrupt)
	}
	return gaps, nil
}

// SetGaps replaces the gaps. It is a write.
func (l *Ledger) SetGaps(gaps alignment.Spans) error { return l.SetState(GapsState, gaps.Append(nil)) }

// Reach returns the first time from t on whose state the history can tell.
func (s *Snapshot) Reach(t hlc.Time) (hlc.Time, error) {
	horizons, horizonsErr := s.Horizons()
	gaps, err := s.Gaps()
	return gaps.Skip(max(t, horizons.History)), errors.Join(horizonsErr, err)
}

// NoteGaps runs a write that merges events from a source whose history is
// incomplete in some spans. Where that adds to the history, events were missed,
// and others may have been dropped: each such span becomes a gap.
func (l *Ledger) NoteGaps(sparse alignment.Spans, write func() error) error {
	if len(sparse) == 0 {
		return write()
	}
	var known alignment.Spans
	sum := func() (sums []Sum, err error) {
		err = l.Read(func(s *Snapshot) error {
			for _, span := range sparse {
				sum, err := s.Sum(History, backends.Span{From: span.From, To: span.Until - 1})
				if sums = append(sums, sum); err != nil {
					return err
				}
			}
			known, err = s.Gaps()
			return err
		})
		return sums, err
	}
	before, err := sum()
	if err != nil {
		return err
	}
	failure := write()
	after, err := sum()
	gaps := known
	for i := 0; err == nil && i < len(sparse); i++ {
		if before[i] != after[i] {
			gaps = gaps.Union(sparse[i])
		}
	}
	if !slices.Equal(gaps, known) {
		err = l.SetGaps(gaps)
	}
	return errors.Join(failure, err)
}

// Baselines yields the original events that make the state just before t, in
// the order of their keys and after a key: each expression's last wildcard event
// of each kind, and each key's last own event unless that is still its record.
func (s *Snapshot) Baselines(t hlc.Time, after string) iter.Seq2[*backends.Event, error] {
	return events(func(emit func(*backends.Event) error) error {
		if t == 0 {
			return nil
		}
		marks, err := s.lastMarks(t, after)
		if err != nil {
			return err
		}
		emitMarks := func(before string) error {
			for ; len(marks) > 0 && (before == "" || marks[0].Key < before); marks = marks[1:] {
				e, err := findWildcard(s.View, marks[0])
				if e != nil {
					err = emit(e)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}
		for record, err := range s.Scan(s.Settings().KeyExpr, after+"\x00", backends.Heads) {
			var own *backends.Event
			if err == nil && (record.Timestamp.Time >= t || !record.Base.IsZero()) {
				own, err = first(s.History(record.Key, backends.Span{To: t - 1}, backends.NewestFirst, backends.Values))
			}
			if own != nil {
				if err = emitMarks(own.Key); err == nil {
					err = emit(own)
				}
			}
			if err != nil {
				return err
			}
		}
		return emitMarks("")
	})
}

func (s *Snapshot) lastMarks(before hlc.Time, after string) (marks []merge.Mark, _ error) {
	last := map[merge.Mark]hlc.Timestamp{}
	for e, err := range s.Wildcards(backends.Span{To: before - 1}, backends.Heads) {
		if err != nil {
			return nil, err
		}
		if e.Key > after {
			last[merge.Mark{Key: strings.Clone(e.Key), Kind: e.Kind}] = e.Timestamp
		}
	}
	for mark, t := range last {
		mark.Timestamp = t
		marks = append(marks, mark)
	}
	slices.SortFunc(marks, func(a, b merge.Mark) int {
		if a.Key != b.Key {
			return strings.Compare(a.Key, b.Key)
		}
		return a.Compare(b)
	})
	return marks, nil
}
