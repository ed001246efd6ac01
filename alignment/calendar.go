package alignment

import (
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
