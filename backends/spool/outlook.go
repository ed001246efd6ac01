package spool

import (
	"slices"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

// A query asks the same of one key after another, such as its last few events or
// its state at some time. So a short read of history during a scan also fetches
// what the scan's next keys are likely to want. A wrong guess costs only time.

const (
	maxGuessedEvents = 16 << 10
	maxGuessedBytes  = 4 << 20
)

// outlook is what a reader knows of the scan that is under way.
type outlook struct {
	// wanted says that history has been read, so the scan should look ahead.
	wanted bool
	// next is the scan's current record, and those that follow it.
	next []Head
	// fetched has the guessed events of each key, oldest first.
	fetched map[string][]Head
}

// fill reports whether h's value has been guessed.
func (o *outlook) fill(h *Head) bool {
	events := o.fetched[h.Key]
	i, found := slices.BinarySearchFunc(events, h.Timestamp, func(e Head, t hlc.Timestamp) int { return e.Timestamp.Compare(t) })
	if found {
		h.Value, h.Withheld = events[i].Value, 0
	}
	return found
}

// guess returns the heads that the next keys will want, if key wanted count events.
func (r *reader) guess(key string, count int, span backends.Span, order backends.Order) (guessed []*Head) {
	o := &r.outlook
	_, guessedBefore := o.fetched[key]
	if o.wanted = true; guessedBefore || len(o.next) < 2 || o.next[0].Key != key {
		return nil
	}
	if span.To == o.next[0].Timestamp.Time {
		span.To = hlc.MaxTime // it only stopped at the record
	}
	if order == backends.NewestFirst {
		span.From = hlc.MaxTime
	}
	o.fetched = map[string][]Head{}
	size := 0
	for _, record := range o.next[1:] {
		var events []Head
		for e, err := range r.local.History(record.Key, backends.Span{To: span.To}, backends.NewestFirst, backends.Values) {
			var h Head
			// The key's own read reports an error.
			if err != nil || h.load(e) != nil || len(events) >= count && e.Timestamp.Time < span.From || len(events) > 2*count {
				break
			}
			h.Key = record.Key
			if events, size = append(events, h), size+h.ValueSize; size > maxGuessedBytes || len(guessed)+len(events) > maxGuessedEvents {
				return guessed
			}
		}
		slices.Reverse(events)
		o.fetched[record.Key] = events
		for i := range events {
			if events[i].ValueSize > 0 {
				guessed = append(guessed, &events[i])
			}
		}
	}
	return guessed
}
