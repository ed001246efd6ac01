package ordered

import (
	"iter"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// A key's history is a series of blocks that do not overlap in time. Each is
// named by its last timestamp, so one seek finds the block that holds, or
// would hold, any event. An append adds a block and reads nothing; a late
// event rewrites one block. These bounds keep that rewrite cheap.
const (
	maxBlockEvents = 256
	maxBlockBytes  = 32 << 10
)

func (r *reader) walkHistory(key string) (*walker, error) {
	w, err := r.borrow()
	if err != nil {
		return nil, err
	}
	w.from = appendHistoryKey(w.from[:0], key)
	w.to = append(w.to[:0], w.from...)
	w.to[len(w.to)-1]++
	w.Bound(w.from, w.to)
	return w, nil
}

// seekBlock moves to the first block that ends at or after t.
func (w *walker) seekBlock(t hlc.Timestamp) backends.Entry {
	w.key = binenc.AppendTimestamp(append(w.key[:0], w.from...), t)
	return w.SeekGE(w.key)
}

// decodeBlock returns events that are valid until w moves.
func (w *walker) decodeBlock(key string, block []byte) (events []backends.Event, err error) {
	w.events = w.events[:0]
	for previous := (hlc.Timestamp{}); len(block) > 0; {
		w.events = append(w.events, backends.Event{Key: key})
		e := &w.events[len(w.events)-1]
		if block, err = e.Decode(block, previous); err != nil {
			return nil, err
		}
		previous = e.Timestamp
	}
	return w.events, nil
}

func (r *reader) History(key string, span backends.Span, order backends.Order, _ backends.Detail) iter.Seq2[*backends.Event, error] {
	return func(yield func(*backends.Event, error) bool) {
		w, err := r.walkHistory(key)
		if err == nil {
			defer r.release(w)
			if order == backends.OldestFirst {
				err = w.forwards(key, span, yield)
			} else {
				err = w.backwards(key, span, yield)
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func (w *walker) forwards(key string, span backends.Span, yield func(*backends.Event, error) bool) error {
	for block := w.seekBlock(hlc.Timestamp{Time: span.From}); w.holds(block); block = w.Next() {
		events, err := w.decodeBlock(key, block.Value)
		if err != nil {
			return err
		}
		for i := range events {
			if at := events[i].Timestamp.Time; at > span.To || at >= span.From && !yield(&events[i], nil) {
				return nil
			}
		}
	}
	return w.Err()
}

func (w *walker) backwards(key string, span backends.Span, yield func(*backends.Event, error) bool) error {
	var block backends.Entry
	if span.To < hlc.MaxTime {
		if block = w.seekBlock(hlc.Timestamp{Time: span.To + 1}); w.Err() != nil {
			return w.Err()
		}
	}
	if !w.holds(block) {
		block = w.SeekLT(w.to)
	}
	for ; w.holds(block); block = w.Prev() {
		events, err := w.decodeBlock(key, block.Value)
		if err != nil {
			return err
		}
		for i := len(events) - 1; i >= 0; i-- {
			if at := events[i].Timestamp.Time; at < span.From || at <= span.To && !yield(&events[i], nil) {
				return nil
			}
		}
	}
	return w.Err()
}
