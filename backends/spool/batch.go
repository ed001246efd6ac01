package spool

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/varve-io/varve/backends"
)

// A batch ends with the commit that takes it past batchBytes or batchEvents,
// and inside a commit only at twice those.
const (
	batchBytes  = 16 << 20
	batchEvents = 128 << 10
)

// Batch is the net effect of a run of commits.
type Batch struct {
	// First and Last are the positions that it covers.
	First, Last uint64
	// Keys are in key order.
	Keys                        []*Change
	Wildcards, DroppedWildcards []*backends.Event
	// Horizons is nil if they did not change.
	Horizons *backends.Horizons
	// Local reads heads, as of this batch or later.
	Local backends.Reader
	// Behind says that much more is waiting in the spool. Only a first attempt
	// says so: a later one must take over all that an earlier one has written.
	Behind bool

	events, bytes uint64
}

// Change is what a batch does to one key.
type Change struct {
	Key string
	// Record is the new record, if there is one. It may be one of History.
	Record *backends.Event
	// Dropped says that the key no longer has a record.
	Dropped bool
	// Erasure applies to earlier batches only, and may be nil.
	Erasure *Erasure
	// History is added, oldest first. An event replaces one with its timestamp.
	History []*backends.Event
}

// removes reports whether uploading b may remove a value that a view can want.
func (b *Batch) removes(large bool) bool {
	return slices.ContainsFunc(b.Keys, func(c *Change) bool { return c.Erasure != nil || large && (c.Record != nil || c.Dropped) })
}

// batcher folds operations into a batch.
type batcher struct {
	Batch
	changes        map[string]*Change
	added, dropped map[string]*backends.Event
	slab           []backends.Event
}

// readBatch reads the chunks after position "done": up to "last", or if that
// is zero as many as make a batch.
func readBatch(local backends.Reader, done, last uint64) (*Batch, error) {
	b := batcher{
		Batch:   Batch{First: done + 1, Last: done},
		changes: map[string]*Change{}, added: map[string]*backends.Event{}, dropped: map[string]*backends.Event{},
	}
	for entry, err := range local.Index(chunkKey(nil, b.First), []byte{chunkSpace + 1}) {
		if err != nil {
			return nil, err
		}
		if b.Last++; binary.BigEndian.Uint64(entry.Key[1:]) != b.Last {
			return nil, corrupt("the order of the spool's chunks")
		}
		b.bytes += uint64(len(entry.Value))
		if err := eachOperation(bytes.Clone(entry.Value), b.add); err != nil {
			return nil, err
		}
		fullness, endsCommit := max(b.bytes/batchBytes, b.events/batchEvents), entry.Value[0] != 0
		if b.Last == last || last == 0 && (fullness >= 2 || fullness == 1 && endsCommit) {
			break
		}
	}
	if b.Last == done {
		return nil, corrupt("the start of the spool")
	}
	return b.finish(), nil
}

func (b *batcher) add(op *operation) bool {
	b.events++
	switch op.code {
	case opHorizons:
		b.Horizons = new(op.horizons)
	case opWildcard:
		name := WildcardName(&op.event)
		b.added[name] = b.keep(&op.event)
		delete(b.dropped, name)
	case opDropWildcard:
		name := WildcardName(&op.event)
		b.dropped[name] = b.keep(&op.event)
		delete(b.added, name)
	default:
		c := b.changes[op.event.Key]
		if c == nil {
			c = &Change{Key: op.event.Key}
			b.changes[c.Key] = c
		}
		b.change(c, op)
	}
	return true
}

func (b *batcher) change(c *Change, op *operation) {
	switch op.code {
	case opDropRecord:
		c.Record, c.Dropped = nil, true
	case opErase:
		x := op.erasure
		c.History = slices.DeleteFunc(c.History, func(e *backends.Event) bool { return e.Timestamp.Before(x.Before) })
		if c.Erasure != nil {
			x.include(c.Erasure)
		}
		c.Erasure = &x
	default:
		e := b.keep(&op.event)
		if op.code&opHistory != 0 {
			c.History = append(c.History, e)
		}
		if op.code&opRecord != 0 {
			c.Record, c.Dropped = e, false
		}
	}
}

func (b *batcher) keep(e *backends.Event) *backends.Event {
	if len(b.slab) == cap(b.slab) {
		b.slab = make([]backends.Event, 0, min(2*cap(b.slab)+4, 1024))
	}
	b.slab = append(b.slab, *e)
	return &b.slab[len(b.slab)-1]
}

func (b *batcher) finish() *Batch {
	for _, key := range slices.Sorted(maps.Keys(b.changes)) {
		c := b.changes[key]
		c.History = Settle(c.History)
		b.Keys = append(b.Keys, c)
	}
	b.Wildcards, b.DroppedWildcards = slices.Collect(maps.Values(b.added)), slices.Collect(maps.Values(b.dropped))
	return &b.Batch
}

// Settle sorts one key's events in place. Of those that share a timestamp it
// keeps the one that was written last.
func Settle(events []*backends.Event) []*backends.Event {
	slices.SortStableFunc(events, func(a, b *backends.Event) int { return a.Timestamp.Compare(b.Timestamp) })
	kept := events[:0]
	for i, e := range events {
		if i+1 == len(events) || events[i+1].Timestamp != e.Timestamp {
			kept = append(kept, e)
		}
	}
	return kept
}
