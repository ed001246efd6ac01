package alignment

import (
	"cmp"
	"math"

	"github.com/varve-io/varve/hlc"
)

// Set names one of the two sets of original events that varve nodes compare.
type Set uint8

const (
	// Current holds each key's newest event, and the wildcard events.
	Current Set = iota
	// History holds every event from the history horizon on.
	History
	setCount
)

// Position places an event in the order that ranges are cut in. The hash, which
// is the event's fingerprint, spreads out events that share a time.
type Position struct {
	Time hlc.Time
	Hash uint64
}

// Compare orders positions by time, then by hash.
func (p Position) Compare(q Position) int {
	if p.Time != q.Time {
		return cmp.Compare(p.Time, q.Time)
	}
	return cmp.Compare(p.Hash, q.Hash)
}

// Next returns the position after p. The last is followed by the first.
func (p Position) Next() Position {
	if p.Hash == math.MaxUint64 {
		return Position{Time: p.Time + 1}
	}
	return Position{p.Time, p.Hash + 1}
}

func (p Position) previous() Position {
	if p.Hash == 0 {
		return Position{p.Time - 1, math.MaxUint64}
	}
	return Position{p.Time, p.Hash - 1}
}

// Range is the part of a set between two positions, both included.
type Range struct {
	Set      Set
	From, To Position
}

// TimeRange returns the range of all events from one time to another.
func TimeRange(set Set, from, to hlc.Time) Range {
	return Range{set, Position{Time: from}, Position{to, math.MaxUint64}}
}

// fraction masks the part of a time that is less than a second.
const fraction = hlc.Second - 1

// wholeSeconds reports whether Snapshot.Sum can summarize r.
func (r Range) wholeSeconds() bool {
	return r == TimeRange(r.Set, r.From.Time&^fraction, r.To.Time|fraction)
}

func (r Range) severalSeconds() bool { return r.From.Time|fraction < r.To.Time }

func (r Range) covers(inner Range) bool {
	return r.Set == inner.Set && r.From.Compare(inner.From) <= 0 && inner.To.Compare(r.To) <= 0
}

// Summary stands for the events of a range: their number, and the XOR of their
// fingerprints.
type Summary struct {
	Count       uint64
	Fingerprint uint64
}

func (s *Summary) add(p Position) {
	s.Count++
	s.Fingerprint ^= p.Hash
}

// summarized is a range with what one replica holds in it.
type summarized struct {
	Range
	Summary
}

func summarize(data Snapshot, r Range) (Summary, error) {
	if r.wholeSeconds() {
		return data.Sum(r.Set, r.From.Time, r.To.Time)
	}
	var sum Summary
	for p, err := range data.Positions(r) {
		if err != nil {
			return Summary{}, err
		}
		sum.add(p)
	}
	return sum, nil
}

// firstSecond returns the first whole second in which a set is complete.
func firstSecond(data Snapshot, set Set) hlc.Time {
	return (min(data.Horizon(set), hlc.MaxTime-fraction) + fraction) &^ fraction
}
