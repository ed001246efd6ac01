package selector

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/hlc"
)

// Span is a range of time that includes both its ends. It is empty if From is
// after To. It converts to backends.Span.
type Span struct{ From, To hlc.Time }

var emptySpan = Span{From: hlc.MaxTime}

// Contains reports whether t lies within s.
func (s Span) Contains(t hlc.Time) bool { return s.From <= t && t <= s.To }

// units lists "ms" before "s", which it ends with.
var units = []struct {
	suffix string
	length time.Duration
}{
	{"u", time.Microsecond}, {"ms", time.Millisecond}, {"s", time.Second}, {"m", time.Minute},
	{"h", time.Hour}, {"d", 24 * time.Hour}, {"w", 7 * 24 * time.Hour},
}

// dateLayouts also take a fraction after the seconds.
var dateLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700",
	"2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly,
}

// ParseDuration reads a length of time in Zenoh's grammar: a number and one of
// the units u, ms, s, m, h, d and w, or none for seconds. It refuses negative
// lengths, and cuts those beyond 292 years to that.
func ParseDuration(s string) (time.Duration, error) {
	d, err := parseOffset(s)
	if err == nil && d < 0 {
		return 0, fmt.Errorf("the duration %q is negative", s)
	}
	return d, err
}

func parseOffset(s string) (time.Duration, error) {
	number, unit := s, time.Second
	for _, u := range units {
		if rest, ok := strings.CutSuffix(s, u.suffix); ok {
			number, unit = rest, u.length
			break
		}
	}
	count, err := strconv.ParseFloat(number, 64)
	if (err != nil && !errors.Is(err, strconv.ErrRange)) || math.IsNaN(count) || strings.ContainsAny(number, "xX_") {
		return 0, fmt.Errorf("invalid duration %q: want a number and one unit of u, ms, s, m, h, d or w, such as 90m", s)
	}
	nanos := math.Round(count * float64(unit))
	if math.Abs(nanos) >= math.MaxInt64 {
		return time.Duration(math.Copysign(1, nanos)) * math.MaxInt64, nil
	}
	return time.Duration(nanos), nil
}

// ParseTime reads an instant: now(), now(-1h), a date, a date and time (UTC
// unless it has an offset), or Zenoh's time/id. Instants are compared in
// nanoseconds, so the result is the last Time that reads as that nanosecond.
func ParseTime(s string, now hlc.Time) (hlc.Time, error) {
	instant, err := parseInstant(s, now)
	return hlc.FromTime(instant), err
}

func parseInstant(s string, now hlc.Time) (time.Time, error) {
	if inner, ok := strings.CutPrefix(s, "now("); ok && strings.HasSuffix(inner, ")") {
		if inner = inner[:len(inner)-1]; inner == "" {
			return now.UTC(), nil
		}
		length, back := strings.CutPrefix(inner, "-")
		offset, err := parseOffset(length)
		if back {
			offset = -offset
		}
		return now.UTC().Add(offset), err
	}
	if stamp, err := hlc.ParseTimestamp(s); err == nil {
		return stamp.Time.UTC(), nil
	}
	date := strings.Replace(strings.ToUpper(s), " ", "T", 1)
	const seconds = len("2006-01-02T15:04")
	if len(date) > seconds && strings.HasPrefix(date[seconds:], ":60") {
		date = date[:seconds] + ":59" + date[seconds+3:] // a leap second
	}
	for _, layout := range dateLayouts {
		if instant, err := time.Parse(layout, date); err == nil {
			return instant, nil
		}
	}
	return time.Time{}, fmt.Errorf("invalid time %q: want now(), now(-1h), 2027-01-02 or 2027-01-02T15:04:05Z", s)
}

// ParseTimeRange reads "[start..end]" or "[start;duration]". A bracket that
// faces outwards leaves its end out, and a missing time is unbounded.
func ParseTimeRange(s string, now hlc.Time) (Span, error) {
	start, end, err := parseBounds(s, now)
	if err != nil {
		return Span{}, err
	}
	span := Span{To: hlc.MaxTime}
	epoch := time.Unix(0, 0)
	if start != nil {
		// The span begins just after the last nanosecond that it leaves out.
		before := *start
		if s[0] == '[' {
			before = before.Add(-time.Nanosecond)
		}
		switch last := hlc.FromTime(before); {
		case last == hlc.MaxTime:
			return emptySpan, nil
		case !before.Before(epoch):
			span.From = last + 1
		}
	}
	if end != nil {
		last := *end
		if s[len(s)-1] == '[' {
			last = last.Add(-time.Nanosecond)
		}
		if last.Before(epoch) {
			return emptySpan, nil
		}
		span.To = hlc.FromTime(last)
	}
	return span, nil
}

// parseBounds returns nil for a side that is unbounded.
func parseBounds(s string, now hlc.Time) (start, end *time.Time, err error) {
	if len(s) >= 2 && isBracket(s[0]) && isBracket(s[len(s)-1]) {
		inner := s[1 : len(s)-1]
		if from, to, ok := strings.Cut(inner, ".."); ok {
			if start, err = parseBound(from, now); err == nil {
				end, err = parseBound(to, now)
			}
			return start, end, err
		}
		if from, length, ok := strings.Cut(inner, ";"); ok {
			instant, err := parseInstant(from, now)
			if err != nil {
				return nil, nil, err
			}
			d, err := ParseDuration(length)
			return &instant, new(instant.Add(d)), err
		}
	}
	return nil, nil, fmt.Errorf("invalid time range %q: want [start..end] or [start;duration], such as [now(-1h)..]", s)
}

func parseBound(s string, now hlc.Time) (*time.Time, error) {
	if s == "" {
		return nil, nil
	}
	instant, err := parseInstant(s, now)
	return &instant, err
}

func isBracket(c byte) bool { return c == '[' || c == ']' }
