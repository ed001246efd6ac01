package alignment

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// zenohd's messages are bincode: little-endian integers of fixed width, a u64
// count before each string, list or map, a byte before each optional value, and
// a u32 tag before each variant. Queries and replies travel as attachments.

// stockTag says what a query or reply holds.
type stockTag uint32

const (
	askDiscovery    stockTag = iota // nothing
	askAll                          // nothing
	askDiff                         // bool cold, list of intervals, slots
	askIntervals                    // list of intervals
	askSubIntervals                 // slots
	askEvents                       // list of events
)

const (
	tellDiscovery    stockTag = iota // the zid as a string
	tellIntervals                    // interval sums
	tellSubIntervals                 // slot sums
	tellEvents                       // list of events
	tellRetrieval                    // one event, whose value is the payload
)

// The actions of an event. Those of a wildcard carry its expression.
const (
	actionDelete   = 1
	actionWildcard = 2
)

var errMalformed = errors.New("malformed alignment message")

type intervalSum struct {
	interval    interval
	fingerprint uint64
}

type slotSum struct {
	slot
	fingerprint uint64
}

var le = binary.LittleEndian

func appendTag(b []byte, tag stockTag) []byte { return le.AppendUint32(b, uint32(tag)) }

func appendStockString(b []byte, s string) []byte {
	return append(le.AppendUint64(b, uint64(len(s))), s...)
}

func appendStockTimestamp(b []byte, t hlc.Timestamp) []byte {
	return append(le.AppendUint64(b, uint64(t.Time)), t.ID[:]...)
}

func appendIntervals(b []byte, list []interval) []byte {
	b = le.AppendUint64(b, uint64(len(list)))
	for _, i := range list {
		b = le.AppendUint64(b, uint64(i))
	}
	return b
}

func appendIntervalSums(b []byte, list []intervalSum) []byte {
	b = le.AppendUint64(b, uint64(len(list)))
	for _, s := range list {
		b = le.AppendUint64(le.AppendUint64(b, uint64(s.interval)), s.fingerprint)
	}
	return b
}

// appendSlots appends a map from interval to its sub-intervals, with their
// fingerprints or without. Slots of one interval must be adjacent.
func appendSlots(b []byte, list []slotSum, fingerprints bool) []byte {
	outer, inner := len(b), 0
	b = le.AppendUint64(b, 0)
	for i, s := range list {
		if i == 0 || s.interval != list[i-1].interval {
			countOneMore(b[outer:])
			b = le.AppendUint64(b, uint64(s.interval))
			inner, b = len(b), le.AppendUint64(b, 0)
		}
		countOneMore(b[inner:])
		if b = le.AppendUint64(b, s.sub); fingerprints {
			b = le.AppendUint64(b, s.fingerprint)
		}
	}
	return b
}

func countOneMore(count []byte) { le.PutUint64(count, le.Uint64(count)+1) }

// eventList builds a message that is a tag and a list of events.
type eventList struct {
	bytes []byte
	count int
}

func (l *eventList) add(tag stockTag, s *State, prefix string) {
	if l.count == 0 {
		l.bytes = le.AppendUint64(appendTag(nil, tag), 0)
	}
	l.count++
	countOneMore(l.bytes[4:])
	l.bytes = appendState(l.bytes, s, prefix)
}

func (l *eventList) take() Message {
	m := Message{Attachment: l.bytes}
	*l = eventList{}
	return m
}

// appendState appends an event:
//
//	key        optional string: stripped, or a wildcard's whole expression
//	timestamp  u64 time, 16 bytes of id
//	base       optional timestamp: the key's last direct put or delete
//	action     u32; for a wildcard, then the expression again
func appendState(b []byte, s *State, prefix string) []byte {
	var action uint32
	if s.Deleted {
		action = actionDelete
	}
	if strings.IndexByte(s.Key, '*') >= 0 {
		b = appendStockTimestamp(appendStockString(append(b, 1), s.Key), s.Timestamp)
		return appendStockString(le.AppendUint32(append(b, 0), action|actionWildcard), s.Key)
	}
	switch {
	case prefix == "":
		b = appendStockString(append(b, 1), s.Key)
	case len(s.Key) > len(prefix):
		b = appendStockString(append(b, 1), s.Key[len(prefix)+1:])
	default:
		b = append(b, 0)
	}
	base := s.Base
	if base.IsZero() {
		base = s.Timestamp
	}
	b = appendStockTimestamp(append(appendStockTimestamp(b, s.Timestamp), 1), base)
	return le.AppendUint32(b, action)
}

// stockReader decodes in place. Check Failed once, after the last read.
type stockReader struct{ binenc.Reader }

func readStock(b []byte) stockReader { return stockReader{binenc.Reader{Rest: b}} }

func (r *stockReader) u32() uint32 {
	if b := r.Take(4); b != nil {
		return le.Uint32(b)
	}
	return 0
}

func (r *stockReader) u64() uint64 {
	if b := r.Take(8); b != nil {
		return le.Uint64(b)
	}
	return 0
}

func (r *stockReader) tag() stockTag { return stockTag(r.u32()) }

func (r *stockReader) bool() bool {
	b := r.Byte()
	if b > 1 {
		r.Fail()
	}
	return b == 1
}

// count reads the length of a list whose items take at least itemBytes each.
func (r *stockReader) count(itemBytes int) int {
	n := r.u64()
	if n > uint64(len(r.Rest)/itemBytes) {
		r.Fail()
		return 0
	}
	return int(n)
}

func (r *stockReader) string() string { return binenc.Alias(r.Take(r.u64())) }

func (r *stockReader) timestamp() (t hlc.Timestamp) {
	t.Time = hlc.Time(r.u64())
	if copy(t.ID[:], r.Take(uint64(len(t.ID)))); t.IsZero() {
		r.Fail()
	}
	return t
}

func (r *stockReader) intervals() []interval {
	list := make([]interval, r.count(8))
	for i := range list {
		list[i] = interval(r.u64())
	}
	return list
}

func (r *stockReader) intervalSums() []intervalSum {
	list := make([]intervalSum, r.count(16))
	for i := range list {
		list[i] = intervalSum{interval(r.u64()), r.u64()}
	}
	return list
}

func (r *stockReader) slots(fingerprints bool) (list []slotSum) {
	for range r.count(16) {
		of := interval(r.u64())
		for range r.count(8) {
			s := slotSum{slot: slot{of, r.u64()}}
			if fingerprints {
				s.fingerprint = r.u64()
			}
			list = append(list, s)
		}
	}
	return list
}

// minEventBytes is the length of an event with neither key nor base.
const minEventBytes = 1 + 24 + 1 + 4

// state reads an event. Its key may alias the input.
//
// zenohd logs a live wildcard's effect on the key that equals the prefix with no
// key and the wildcard's action. That reads as a put or delete of that key.
func (r *stockReader) state(prefix string) (s State) {
	hasKey := r.bool()
	if hasKey {
		s.Key = r.string()
	}
	s.Timestamp = r.timestamp()
	if r.bool() {
		if base := r.timestamp(); base.Before(s.Timestamp) {
			s.Base = base
		}
	}
	action := r.u32()
	if action > actionWildcard|actionDelete {
		r.Fail()
	}
	s.Deleted = action&actionDelete != 0
	if action&actionWildcard != 0 {
		if expr := r.string(); hasKey {
			s.Key, s.Base = expr, hlc.Timestamp{}
			return s
		}
	}
	if !hasKey {
		s.Key = prefix
	} else if prefix != "" {
		s.Key = prefix + "/" + s.Key
	}
	return s
}
