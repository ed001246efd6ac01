package alignment

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// Span is the time from From up to, but without, Until.
type Span struct{ From, Until hlc.Time }

// Spans is a set of times, as spans that are in order and apart.
type Spans []Span

// maxSpans bounds a set. Beyond it, the time between the oldest two joins it.
const maxSpans = 64

// Union returns the times that are in s or in one of more.
func (s Spans) Union(more ...Span) (all Spans) {
	spans := slices.Concat(s, more)
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.From, b.From) })
	for _, span := range spans {
		switch last := len(all) - 1; {
		case span.From >= span.Until:
		case last >= 0 && span.From <= all[last].Until:
			all[last].Until = max(all[last].Until, span.Until)
		default:
			all = append(all, span)
		}
	}
	if extra := len(all) - maxSpans; extra > 0 {
		all[extra].From = all[0].From
		return all[extra:]
	}
	return all
}

// Within returns the times of s that are in one of other too.
func (s Spans) Within(other ...Span) Spans {
	var shared []Span
	for _, a := range s {
		for _, b := range other {
			if span := (Span{max(a.From, b.From), min(a.Until, b.Until)}); span.From < span.Until {
				shared = append(shared, span)
			}
		}
	}
	return Spans{}.Union(shared...)
}

// Skip returns the first time from t on that is not in s.
func (s Spans) Skip(t hlc.Time) hlc.Time {
	for _, span := range s {
		if span.From <= t && t < span.Until {
			return span.Until
		}
	}
	return t
}

// Append appends the encoding of s to b.
func (s Spans) Append(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(s)))
	for _, span := range s {
		b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(span.From)), uint64(span.Until))
	}
	return b
}

// ReadSpans reads what Append wrote.
func ReadSpans(in *binenc.Reader) (s Spans) {
	n := in.Uvarint()
	if n > maxSpans {
		in.Fail()
	}
	for ; n > 0 && !in.Failed; n-- {
		s = append(s, Span{hlc.Time(in.Uvarint()), hlc.Time(in.Uvarint())})
	}
	return s.Union()
}
