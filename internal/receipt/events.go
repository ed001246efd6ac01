package receipt

import (
	"encoding/binary"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// unstamped stands in for the zero timestamp, which the event codec refuses.
var unstamped = hlc.Timestamp{Time: hlc.MaxTime, ID: hlc.ID{1}}

// EventList encodes events with their keys, one at a time:
//
//	for each event: key (bytes, never empty), event
//	a zero byte
type EventList struct {
	Bytes    []byte
	previous hlc.Timestamp
}

// Add appends e, whose timestamp may be zero.
func (l *EventList) Add(e *backends.Event) {
	if e.Timestamp.IsZero() {
		stamped := *e
		stamped.Timestamp = unstamped
		e = &stamped
	}
	l.Bytes = e.Append(binenc.AppendBytes(l.Bytes, e.Key), l.previous)
	l.previous = e.Timestamp
}

// End closes the list and returns its bytes. Another list may follow.
func (l *EventList) End() []byte {
	l.Bytes, l.previous = binary.AppendUvarint(l.Bytes, 0), hlc.Timestamp{}
	return l.Bytes
}

// AppendEvents appends a whole list.
func AppendEvents(b []byte, events []backends.Event) []byte {
	list := EventList{Bytes: b}
	for i := range events {
		list.Add(&events[i])
	}
	return list.End()
}

// ReadEvents reads a list of at most limit events, which alias the input.
func ReadEvents(in *binenc.Reader, limit int) (events []backends.Event) {
	var previous hlc.Timestamp
	for key := in.Bytes(); len(key) > 0; key = in.Bytes() {
		e := backends.Event{Key: binenc.Alias(key)}
		rest, err := e.Decode(in.Rest, previous)
		if err != nil || len(events) == limit {
			in.Fail()
			return nil
		}
		if in.Rest, previous = rest, e.Timestamp; previous == unstamped {
			e.Timestamp = hlc.Timestamp{}
		}
		events = append(events, e)
	}
	return events
}

// MaxBatchEvents bounds the events of one batched write.
const MaxBatchEvents = 1 << 17
