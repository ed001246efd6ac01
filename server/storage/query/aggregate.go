package query

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/tidwall/gjson"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/netcore/selector"
)

// jsonEncoding is Zenoh's application/json.
var jsonEncoding = backends.Encoding{ID: 5}

// windowClock stamps every window, so that all replicas give the same answer.
var windowClock = hlc.ID{1}

// aggregator reduces one key's samples, oldest first, to a number per window.
// Samples without a number are left out, except from a count without _field.
type aggregator struct {
	*selector.Options
	field field
	emit  func(*backends.Event) error

	// The open window, if count is not 0.
	key        []byte
	start, end hlc.Time // end is the first instant after it
	count      int64
	value      float64
}

func newAggregator(options *selector.Options, emit func(*backends.Event) error) *aggregator {
	names := options.Field
	if names == nil {
		names = valueField
	}
	return &aggregator{Options: options, field: newField(names), emit: emit}
}

func (a *aggregator) add(e *backends.Event) error {
	var found gjson.Result
	if a.Agg != selector.Count || a.Field != nil {
		found = a.field.find(e.Payload)
		if !found.Exists() || a.Agg != selector.Count && found.Type != gjson.Number {
			return nil
		}
	}
	if a.Every > 0 && e.Timestamp.Time >= a.end {
		if err := a.flush(); err != nil {
			return err
		}
	}
	if a.count++; a.count == 1 {
		a.open(e)
		a.value = found.Num
		return nil
	}
	switch a.Agg {
	case selector.Min:
		a.value = min(a.value, found.Num)
	case selector.Max:
		a.value = max(a.value, found.Num)
	case selector.Sum, selector.Mean:
		a.value += found.Num
	case selector.Last:
		a.value = found.Num
	case selector.NoAggregate, selector.Count, selector.First:
	}
	return nil
}

// open starts the window that holds e. Without _every that is the whole range,
// which starts at its first sample if it has no start of its own.
func (a *aggregator) open(e *backends.Event) {
	a.key, a.start = append(a.key[:0], e.Key...), e.Timestamp.Time
	if a.Every > 0 {
		nanos := e.Timestamp.Time.UnixNano()
		start := time.Unix(0, nanos-nanos%int64(a.Every))
		// Several times round up to one nanosecond, and the window has them all.
		a.start, a.end = hlc.FromTime(start), hlc.FromTime(start.Add(a.Every-1))+1
	} else if a.HasTime && a.Time.From > 0 {
		a.start = hlc.FromTime(a.Time.From.UTC())
	}
}

// flush emits the open window, if there is one.
func (a *aggregator) flush() error {
	count := a.count
	if count == 0 {
		return nil
	}
	a.count = 0
	switch a.Agg {
	case selector.Count:
		a.value = float64(count)
	case selector.Mean:
		a.value /= float64(count)
	}
	number, err := json.Marshal(a.value)
	if err != nil {
		return fmt.Errorf("the %s of %q is beyond ±%g", a.Agg, a.key, math.MaxFloat64)
	}
	return a.emit(&backends.Event{
		Key:       binenc.Alias(a.key),
		Timestamp: hlc.Timestamp{Time: a.start, ID: windowClock},
		Value:     backends.Value{Payload: number, Encoding: jsonEncoding},
	})
}
