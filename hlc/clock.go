package hlc

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

// DefaultMaxDelta is how far ahead of physical time a foreign timestamp may
// be, unless UHLC_MAX_DELTA_MS says otherwise.
const DefaultMaxDelta = 500 * time.Millisecond

// counterMask covers the low bits of a Time, which count events that share
// one physical reading.
const counterMask Time = 0xf

// ErrTooFarAhead reports a timestamp beyond the clock's drift limit.
var ErrTooFarAhead = errors.New("timestamp is too far ahead of this node's clock")

// Options adjust a Clock. The zero value gives Zenoh's defaults.
type Options struct {
	// MaxDelta is the drift limit; nil means DefaultMaxDelta.
	MaxDelta *time.Duration
	// Physical reads the wall clock; nil means time.Now.
	Physical func() time.Time
}

// OptionsFromEnv reads UHLC_MAX_DELTA_MS.
func OptionsFromEnv() (Options, error) {
	text, set := os.LookupEnv("UHLC_MAX_DELTA_MS")
	if !set {
		return Options{}, nil
	}
	millis, err := strconv.ParseUint(text, 10, 42)
	if err != nil {
		return Options{}, fmt.Errorf("UHLC_MAX_DELTA_MS is %q: want a whole number of milliseconds", text)
	}
	return Options{MaxDelta: new(time.Duration(millis) * time.Millisecond)}, nil
}

// Clock issues strictly increasing timestamps that stay close to physical
// time and follow every timestamp it has observed. It is safe for concurrent
// use.
type Clock struct {
	id       ID
	maxDelta time.Duration
	physical func() time.Time
	last     atomic.Uint64
	mark     *mark // nil if the clock is not kept on disk
}

// NewClock returns a clock that starts afresh with each process.
func NewClock(id ID, opts Options) *Clock {
	c := &Clock{id: id, maxDelta: DefaultMaxDelta, physical: opts.Physical}
	if opts.MaxDelta != nil {
		c.maxDelta = *opts.MaxDelta
	}
	if c.physical == nil {
		c.physical = time.Now
	}
	return c
}

// ID returns the id that the clock stamps with.
func (c *Clock) ID() ID { return c.id }

// MaxDelta returns the drift limit.
func (c *Clock) MaxDelta() time.Duration { return c.maxDelta }

// Physical returns the wall clock's reading.
func (c *Clock) Physical() Time { return FromTime(c.physical()) &^ counterMask }

// Now issues a timestamp.
func (c *Clock) Now() Timestamp { return c.After(Timestamp{}) }

// After issues a timestamp that is also later than t, however far ahead t is.
func (c *Clock) After(t Timestamp) Timestamp {
	return Timestamp{Time: c.issue(max(c.Physical(), successor(t.Time)), 0), ID: c.id}
}

// NextAt issues the time of a timestamp from an earlier result of Physical, so
// that one reading serves a batch of events that had all happened by then. The
// times still differ when rounded to nanoseconds.
func (c *Clock) NextAt(physical Time) Time { return c.issue(physical, counterMask) }

// issue returns a time at or above floor, and above the last one with skip's bits set.
func (c *Clock) issue(floor, skip Time) Time {
	for {
		last := c.last.Load()
		next := max(floor, successor(Time(last)|skip))
		if c.last.CompareAndSwap(last, uint64(next)) {
			if c.mark != nil {
				c.mark.cover(next)
			}
			return next
		}
	}
}

// Observe makes later timestamps follow t. If t is beyond the drift limit it
// changes nothing and returns ErrTooFarAhead.
func (c *Clock) Observe(t Timestamp) error {
	return c.ObserveAt(t.Time, c.Physical())
}

// ObserveAt is Observe with an earlier result of Physical. It reads the wall
// clock only before it refuses.
func (c *Clock) ObserveAt(t, physical Time) error {
	if t > physical && t.Sub(physical) > c.maxDelta && t.Sub(c.Physical()) > c.maxDelta {
		return ErrTooFarAhead
	}
	for {
		last := c.last.Load()
		if uint64(t) <= last || c.last.CompareAndSwap(last, uint64(t)) {
			return nil
		}
	}
}

func successor(t Time) Time { return min(t, MaxTime-1) + 1 }
