package storage

import (
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/server/storage/ledger"
)

// A batch is full at either bound. They keep the time from a sample's arrival
// to its sync under 100 ms, and a storage's queue under 16 MiB plus the largest
// sample twice.
const (
	maxBatchEvents = 8192
	maxBatchBytes  = 8 << 20
	maxArenaBytes  = 2 << 20
)

// waiter is someone to tell when a batch is done.
type waiter struct {
	done        func(error)
	visibleOnly bool                       // it need not wait for the sync
	job         func(*ledger.Ledger) error // to run after the batch's events
	first, end  int                        // its own events in the batch
	wildcards   []string                   // the expressions among them
	lasting     bool                       // their memory will never change
	err         error
}

// batch owns copies of the events that are merged together.
type batch struct {
	number  uint64
	events  []backends.Event
	waiters []waiter
	bytes   int
	arena   []byte // the chunk being filled; earlier ones live on through events
}

func (b *batch) empty() bool { return len(b.events) == 0 && len(b.waiters) == 0 }
func (b *batch) full() bool  { return len(b.events) >= maxBatchEvents || b.bytes >= maxBatchBytes }

// add copies e, unless it is large and its memory will never change.
func (b *batch) add(e *backends.Event, lasting bool) {
	size := e.Size()
	b.bytes += size
	if size > maxArenaBytes/4 {
		if !lasting {
			e = new(e.Clone())
		}
		b.events = append(b.events, *e)
		return
	}
	if size > cap(b.arena)-len(b.arena) {
		b.arena = make([]byte, 0, min(2*(cap(b.arena)+size), maxArenaBytes))
	}
	b.events = append(b.events, *e)
	kept := &b.events[len(b.events)-1]
	kept.Key = binenc.Alias(keep(b, e.Key))
	kept.Payload = keep(b, e.Payload)
	kept.Encoding.Schema = binenc.Alias(keep(b, e.Encoding.Schema))
	if e.Attachment != nil {
		kept.Attachment = keep(b, e.Attachment)
	}
}

func keep[T string | []byte](b *batch, v T) []byte {
	start := len(b.arena)
	b.arena = append(b.arena, v...)
	return b.arena[start:len(b.arena):len(b.arena)]
}

func (b *batch) reset() {
	clear(b.events)
	*b = batch{events: b.events[:0], arena: b.arena[:0]}
}
