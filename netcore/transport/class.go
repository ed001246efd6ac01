package transport

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

// A class is a priority and a reliability. Order holds only within one.
type class uint8

const classes = 2 * wire.Priorities

func classOf(p wire.Priority, reliable bool) class {
	if reliable {
		return class(p) * 2 % classes
	}
	return (class(p)*2 + 1) % classes
}

func (c class) priority() wire.Priority { return wire.Priority(c / 2) }
func (c class) reliable() bool          { return c%2 == 0 }

// sequences numbers the frames that a session sends, over all of its links.
type sequences struct {
	mask uint32
	next [classes]atomic.Uint32
}

func (s *sequences) start(initial, mask uint32) {
	s.mask = mask
	for c := range s.next {
		s.next[c].Store(initial)
	}
}

func (s *sequences) take(c class) uint32 { return (s.next[c].Add(1) - 1) & s.mask }
func (s *sequences) peek(c class) uint32 { return s.next[c].Load() & s.mask }

// affinity says which classes a link is meant for. It comes from the metadata
// "prio" and "rel" of the endpoints at both ends.
type affinity struct {
	hasRange    bool
	first, last wire.Priority
	hasKind     bool
	reliable    bool
}

func affinityOf(e link.Endpoint) (a affinity, err error) {
	if text, set := e.Metadata["prio"]; set {
		from, to, isRange := strings.Cut(text, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 3)
		last, lastErr := strconv.ParseUint(to, 10, 3)
		if firstErr != nil || lastErr != nil || first > last {
			return a, fmt.Errorf("prio is %q: want a priority from 0 to 7, or a range such as 1-4", text)
		}
		a.hasRange, a.first, a.last = true, wire.Priority(first), wire.Priority(last)
	}
	_, a.hasKind = e.Metadata["rel"]
	a.reliable, err = e.Metadata.Bool("rel", false)
	return a, err
}

// The layout of INIT's QoS link extension.
const (
	affinityHasRange = 1 << 1
	affinityHasKind  = 1 << 2
	affinityFirst    = 3
	affinityLast     = 11
	affinityReliable = 1 << 19
)

func (a affinity) encode() (v uint64) {
	if a.hasRange {
		v |= affinityHasRange | uint64(a.first)<<affinityFirst | uint64(a.last)<<affinityLast
	}
	if a.hasKind {
		v |= affinityHasKind
		if a.reliable {
			v |= affinityReliable
		}
	}
	return v
}

func decodeAffinity(v uint64) affinity {
	return affinity{
		hasRange: v&affinityHasRange != 0,
		first:    wire.Priority(v >> affinityFirst % wire.Priorities),
		last:     wire.Priority(v >> affinityLast % wire.Priorities),
		hasKind:  v&affinityHasKind != 0,
		reliable: v&affinityReliable != 0,
	}
}

// settle combines the dialer's affinity with the listener's.
func (a affinity) settle(listener affinity) (affinity, error) {
	switch {
	case !a.hasRange:
		a.hasRange, a.first, a.last = listener.hasRange, listener.first, listener.last
	case listener.hasRange && (a.first < listener.first || a.last > listener.last):
		return a, errors.New("the dialer's priorities are not within the listener's")
	}
	switch {
	case !a.hasKind:
		a.hasKind, a.reliable = listener.hasKind, listener.reliable
	case listener.hasKind && a.reliable != listener.reliable:
		return a, errors.New("the two endpoints ask for different reliabilities")
	}
	return a, nil
}

// fit rates a link for a class: the right reliability counts most, then the
// narrowest range that holds the priority, then having no range.
func (a affinity) fit(c class, linkIsReliable bool) (score int) {
	if a.hasKind {
		linkIsReliable = a.reliable
	}
	if linkIsReliable == c.reliable() {
		score = 4 * wire.Priorities
	}
	switch p := c.priority(); {
	case !a.hasRange:
		score++
	case a.first <= p && p <= a.last:
		score += 2*wire.Priorities - int(a.last-a.first)
	}
	return score
}
