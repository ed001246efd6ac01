package ordered

import (
	"errors"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

func (t *tx) EditHistory(key string, edit backends.HistoryEdit) {
	add := edit.Add
	if !edit.Append || edit.EraseBefore != (hlc.Timestamp{}) {
		var err error
		add, err = t.rewriteBlocks(key, edit.EraseBefore, add)
		t.err = errors.Join(t.err, err)
	}
	t.writeBlocks(key, add)
}

// rewriteBlocks erases from the stored blocks and inserts into them. It
// returns the events that belong after them all.
func (t *tx) rewriteBlocks(key string, floor hlc.Timestamp, add []*backends.Event) ([]*backends.Event, error) {
	w, err := t.walkHistory(key)
	if err != nil {
		return nil, err
	}
	defer t.release(w)
	if floor != (hlc.Timestamp{}) {
		block := w.seekBlock(hlc.Timestamp{})
		for ; w.holds(block) && blockEnd(block).Before(floor); block = w.Next() {
			t.batch.Delete(block.Key)
		}
		if !w.holds(block) {
			return add, w.Err()
		}
		if add, err = t.rewriteBlock(w, key, block, floor, add); err != nil {
			return nil, err
		}
	}
	for len(add) > 0 {
		block := w.seekBlock(add[0].Timestamp)
		if !w.holds(block) {
			return add, w.Err()
		}
		if add, err = t.rewriteBlock(w, key, block, floor, add); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func blockEnd(block backends.Entry) hlc.Timestamp {
	r := binenc.Reader{Rest: block.Key[max(0, len(block.Key)-binenc.TimestampSize):]}
	return r.Timestamp()
}

// rewriteBlock merges into one block the events up to its end, and returns the
// others. The block keeps its last timestamp, and so its name.
func (t *tx) rewriteBlock(w *walker, key string, block backends.Entry, floor hlc.Timestamp, add []*backends.Event) ([]*backends.Event, error) {
	stored, err := w.decodeBlock(key, block.Value)
	if err != nil {
		return nil, err
	}
	t.merged = t.merged[:0]
	offered := len(add)
	for i := range stored {
		e := &stored[i]
		for len(add) > 0 && add[0].Timestamp.Before(e.Timestamp) {
			t.merged, add = append(t.merged, add[0]), add[1:]
		}
		if len(add) > 0 && add[0].Timestamp == e.Timestamp {
			e, add = add[0], add[1:]
		}
		if !e.Timestamp.Before(floor) {
			t.merged = append(t.merged, e)
		}
	}
	if len(add) < offered || len(t.merged) < len(stored) {
		t.writeBlocks(key, t.merged)
	}
	return add, nil
}

// writeBlocks packs events into blocks of about equal length, so that a run of
// late events does not leave a tiny block behind each.
func (t *tx) writeBlocks(key string, events []*backends.Event) {
	size := 0
	for _, e := range events {
		size += e.Size() - len(e.Key)
	}
	blocks := 1 + max((len(events)-1)/maxBlockEvents, size/maxBlockBytes)
	mostEvents, mostBytes := (len(events)+blocks-1)/blocks, 2*maxBlockBytes
	for len(events) > 0 {
		block, last := t.value[:0], hlc.Timestamp{}
		var payload []byte // of the last event so far, not yet in block
		for n := 0; n < mostEvents && len(block)+len(payload) < mostBytes && len(events) > 0; n++ {
			if n > 0 && events[0].Size() > mostBytes {
				break
			}
			block = events[0].AppendHead(append(block, payload...), last)
			payload, last, events = events[0].Payload, events[0].Timestamp, events[1:]
		}
		t.set(appendBlockKey(t.key[:0], key, last), block, payload)
	}
}
