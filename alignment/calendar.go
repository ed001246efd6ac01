package alignment

import (
	"cmp"
	"math"

	"github.com/varve-io/varve/hlc"
)

// interval counts whole Settings.Interval periods since 1970.
type interval uint64

// slot names one sub-interval. When SubIntervals does not divide the interval,
// the remainder forms further slots, with numbers from SubIntervals up.
type slot struct {
	interval interval
	sub      uint64
}

// lastMilli is the last millisecond that an hlc.Time rounds to.
const lastMilli = (math.MaxUint32 + 1) * 1000

// SubIntervalStart returns the first instant of the sub-interval that holds t.
func (s Settings) SubIntervalStart(t hlc.Time) hlc.Time {
	whole, part := s.millis()
	ms := milliOf(t)
	return milliStart(ms - ms%whole%part)
}

// millis returns the lengths of an interval and a sub-interval.
func (s Settings) millis() (whole, part uint64) {
	whole = uint64(s.Interval.Milliseconds())
	return whole, whole / uint64(s.SubIntervals)
}

func (s Settings) slotOf(t hlc.Time) slot {
	whole, part := s.millis()
	ms := milliOf(t)
	return slot{interval(ms / whole), ms % whole / part}
}

func milliOf(t hlc.Time) uint64 { return uint64(t.UnixNano()) / 1e6 }

// milliStart returns the first instant that milliOf maps to ms. Nanoseconds
// round up, so that instant lies just over one nanosecond before the boundary.
func milliStart(ms uint64) hlc.Time {
	if ms == 0 {
		return 0
	}
	before := min(ms, lastMilli)*1e6 - 1
	return hlc.Time(before/1e9<<32|before%1e9<<32/1e9) + 1
}

// beforeMilli returns the last instant before ms.
func beforeMilli(ms uint64) hlc.Time {
	if ms > lastMilli {
		return hlc.MaxTime
	}
	return milliStart(ms) - 1
}

// intervalSpan returns the first and last instant of a run of intervals, and
// whether any timestamp can lie in it.
func (s Settings) intervalSpan(first, last interval) (from, to hlc.Time, ok bool) {
	whole, _ := s.millis()
	end := interval(lastMilli / whole)
	return milliStart(uint64(first) * whole), beforeMilli(uint64(min(last, end)+1) * whole), first <= min(last, end)
}

// slotSpan is intervalSpan for one sub-interval.
func (s Settings) slotSpan(at slot) (from, to hlc.Time, ok bool) {
	whole, part := s.millis()
	if uint64(at.interval) > lastMilli/whole || at.sub > (whole-1)/part {
		return 0, 0, false
	}
	start := uint64(at.interval) * whole
	first := start + at.sub*part
	return milliStart(first), beforeMilli(min(first+part, start+whole)), first <= lastMilli
}

// eras holds the first interval of the warm and hot eras, and the interval in
// progress, which is the last of the hot. All before the warm era is cold.
type eras struct{ warm, hot, present interval }

func (s Settings) erasAt(now hlc.Time) eras {
	present := s.slotOf(now).interval
	hot := present + 1 - min(present+1, interval(s.Hot))
	return eras{warm: hot - min(hot, interval(s.Warm)), hot: hot, present: present}
}

func (a slot) compare(b slot) int {
	return cmp.Or(cmp.Compare(a.interval, b.interval), cmp.Compare(a.sub, b.sub))
}
