package spool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/varve-io/varve/backends"
)

// A history read fetches values a page at a time. Pages start small, for those
// who want only the newest event, and grow to these bounds.
const (
	firstPageEvents = 16
	maxPageEvents   = 4096
	maxPageBytes    = 2 << 20
)

// reader resolves the heads of one state of the local store.
type reader struct {
	store *Store
	local backends.Reader
	// uploaded is a position up to which this state has no chunks. Later ones
	// may be gone too.
	uploaded uint64

	key           []byte
	chunk         []byte
	chunkPosition uint64
}

func (r *reader) callerKey(key []byte) []byte {
	r.key = append(append(r.key[:0], callerSpace), key...)
	return r.key
}

func (r *reader) Horizons() (backends.Horizons, error) { return r.local.Horizons() }

func (r *reader) Wildcards(span backends.Span, detail backends.Detail) iter.Seq2[*backends.Event, error] {
	return r.local.Wildcards(span, detail)
}

func (r *reader) Lookup(dst, key []byte) ([]byte, error) {
	return r.local.Lookup(dst, r.callerKey(key))
}

func (r *reader) Index(from, to []byte) iter.Seq2[backends.Entry, error] {
	return spaceEntries(r.local, callerSpace, from, to)
}

// spaceEntries is Index within one space. A nil "to" is the end of the space.
func spaceEntries(r backends.Reader, space byte, from, to []byte) iter.Seq2[backends.Entry, error] {
	return func(yield func(backends.Entry, error) bool) {
		end := append([]byte{space}, to...)
		if to == nil {
			end[0]++
		}
		for entry, err := range r.Index(append([]byte{space}, from...), end) {
			if err == nil {
				entry.Key = entry.Key[1:]
			}
			if !yield(entry, err) {
				return
			}
		}
	}
}

// fromSpool fills in h's value, unless its chunk has been uploaded.
func (r *reader) fromSpool(h *Head, code byte) (found bool, err error) {
	if h.Position <= r.uploaded {
		return false, nil
	}
	if h.Position != r.chunkPosition {
		r.key = chunkKey(r.key[:0], h.Position)
		if r.chunk, err = r.local.Lookup(r.chunk[:0], r.key); err != nil {
			r.chunkPosition = 0
			return false, err
		}
		r.chunkPosition = h.Position
	}
	if len(r.chunk) == 0 {
		r.uploaded = h.Position
		return false, nil
	}
	err = eachOperation(r.chunk, func(op *operation) bool {
		if found = op.code&code != 0 && op.event.Timestamp == h.Timestamp && op.event.Key == h.Key; found {
			h.Value = op.event.Clone().Value
		}
		return !found
	})
	if err == nil && !found {
		err = fmt.Errorf("%w: the spool lacks %q at %s", backends.ErrCorrupt, h.Key, h.Timestamp)
	}
	return found, err
}

func (r *reader) resolveRecord(h *Head) error {
	h.Withheld = 0
	if found, err := r.fromSpool(h, opRecord); found || err != nil {
		return err
	}
	return r.store.fetch(h.ValueSize, func(ctx context.Context, c *Catalog) error { return r.store.remote.FetchRecord(ctx, c, h) })
}

func (r *reader) resolveHistory(page []Head, order backends.Order) error {
	var wanted []*Head
	size := 0
	for i := range page {
		h := &page[i]
		if h.Withheld = 0; h.ValueSize == 0 {
			continue
		}
		if found, err := r.fromSpool(h, opHistory); err != nil {
			return err
		} else if !found {
			wanted, size = append(wanted, h), size+h.ValueSize
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	if order == backends.NewestFirst {
		slices.Reverse(wanted)
	}
	return r.store.fetch(size, func(ctx context.Context, c *Catalog) error { return r.store.remote.FetchHistory(ctx, c, wanted) })
}

// fetch reads size bytes from the remote. It gives up before a Zenoh query's
// usual timeout would, so that the asker learns why.
func (s *Store) fetch(size int, read func(context.Context, *Catalog) error) (err error) {
	const patience, slowestBytesPerSecond, attempts = 8 * time.Second, 128 << 10, 4
	ctx, cancel := context.WithTimeout(s.alive, patience+time.Duration(size/slowestBytesPerSecond)*time.Second)
	defer cancel()
	for range attempts {
		if err = s.withCatalog(func(c *Catalog) error { return read(ctx, c) }); !errors.Is(err, ErrMoved) {
			break
		}
	}
	if err != nil && !errors.Is(err, backends.ErrUnavailable) && !errors.Is(err, backends.ErrCorrupt) {
		err = fmt.Errorf("%w: %w", backends.ErrUnavailable, err)
	}
	return s.wrap(err)
}

func (r *reader) History(key string, span backends.Span, order backends.Order, detail backends.Detail) iter.Seq2[*backends.Event, error] {
	return func(yield func(*backends.Event, error) bool) {
		var page []Head
		most, size := firstPageEvents, 0
		flush := func() bool {
			if detail == backends.Values {
				if err := r.resolveHistory(page, order); err != nil {
					yield(nil, err)
					return false
				}
				most = min(most*4, maxPageEvents)
			}
			for i := range page {
				if !yield(&page[i].Event, nil) {
					return false
				}
			}
			page, size = page[:0], 0
			return true
		}
		for e, err := range r.local.History(key, span, order, backends.Values) {
			var h Head
			if err == nil {
				err = h.load(e)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			h.Key = key
			page, size = append(page, h), size+h.ValueSize
			if (detail == backends.Heads || len(page) >= most || size >= maxPageBytes) && !flush() {
				return
			}
		}
		flush()
	}
}

func (r *reader) Records(detail backends.Detail) (backends.Cursor, error) {
	local, err := r.local.Records(backends.Values)
	if err != nil {
		return nil, err
	}
	return &cursor{r: r, local: local, detail: detail}, nil
}

type cursor struct {
	r      *reader
	local  backends.Cursor
	detail backends.Detail
	head   Head
	err    error
}

func (c *cursor) Seek(key string) *backends.Event { return c.resolve(c.local.Seek(key)) }
func (c *cursor) Find(key string) *backends.Event { return c.resolve(c.local.Find(key)) }
func (c *cursor) Next() *backends.Event           { return c.resolve(c.local.Next()) }
func (c *cursor) Close() error                    { return cmp.Or(c.local.Close(), c.err) }

func (c *cursor) resolve(local *backends.Event) *backends.Event {
	if local == nil || c.err != nil {
		return nil
	}
	if c.err = c.head.load(local); c.err == nil && c.head.ValueSize > 0 && c.detail == backends.Values {
		c.err = c.r.resolveRecord(&c.head)
	}
	if c.err != nil {
		return nil
	}
	return &c.head.Event
}
