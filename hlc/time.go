// Package hlc provides Zenoh's timestamps and a hybrid logical clock that
// issues them.
package hlc

import (
	"math"
	"time"
)

// Time is Zenoh's NTP64: seconds since 1970 in the upper 32 bits and a binary
// fraction of a second in the lower 32. It spans the years 1970 to 2106.
type Time uint64

const (
	// Second is the length of one second.
	Second Time = 1 << 32
	// MaxTime is the last representable instant.
	MaxTime Time = math.MaxUint64

	nanosPerSecond = uint64(time.Second)
)

// FromTime converts t, rounding down. Instants outside the representable
// years become 0 or MaxTime.
func FromTime(t time.Time) Time {
	seconds := t.Unix()
	switch {
	case seconds < 0:
		return 0
	case seconds > math.MaxUint32:
		return MaxTime
	}
	return Time(seconds)<<32 | Time(uint64(t.Nanosecond())<<32/nanosPerSecond)
}

// FromDuration converts d, which is clamped to the representable lengths.
func FromDuration(d time.Duration) Time {
	return FromTime(time.Unix(0, int64(d)))
}

// UnixNano returns the nanoseconds since 1970. It rounds up, as Zenoh does,
// which makes it the inverse of FromTime.
func (t Time) UnixNano() int64 {
	fraction := (uint64(uint32(t))*nanosPerSecond + math.MaxUint32) >> 32
	return int64(uint64(t>>32)*nanosPerSecond + fraction)
}

// UTC returns t as a calendar time.
func (t Time) UTC() time.Time {
	return time.Unix(0, t.UnixNano()).UTC()
}

// Sub returns the duration t-u.
func (t Time) Sub(u Time) time.Duration {
	return time.Duration(t.UnixNano() - u.UnixNano())
}

// Add returns t+d, saturating at 0 and MaxTime.
func (t Time) Add(d time.Duration) Time {
	if d < 0 {
		return t - min(t, FromDuration(-max(d, -math.MaxInt64)))
	}
	return t + min(MaxTime-t, FromDuration(d))
}
