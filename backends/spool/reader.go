package spool

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"github.com/varve-io/varve/backends"
)

// A history read fetches values a page at a time. Pages grow to these bounds, and
// from the newest event they start with that alone, which is often all it takes.
const (
	pageGrowth    = 16
	maxPageEvents = 4096
	maxPageBytes  = 2 << 20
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

func (r *reader) resolveHistory(page []Head, order backends.Order) error {
	var wanted []*Head
	for i := range page {
		if page[i].ValueSize > 0 {
			wanted = append(wanted, &page[i])
		}
	}
	if len(wanted) == 1 {
		if found, err := r.fromRecord(wanted[0]); found || err != nil {
			return err
		}
	}
	if order == backends.NewestFirst {
		slices.Reverse(wanted)
	}
	return r.resolve(wanted, opHistory, r.store.remote.FetchHistory)
}

// fromRecord fills in the value of a key's newest event, if that is on the local disk.
func (r *reader) fromRecord(h *Head) (found bool, err error) {
	records, err := r.local.Records(backends.Values)
	if err != nil {
		return false, err
	}
	var record Head
	if local := records.Find(h.Key); local != nil && local.Timestamp == h.Timestamp && local.Kind == h.Kind && local.Base.IsZero() {
		if err = record.load(local); err == nil && record.ValueSize == 0 && ValueSize(&record.Event) == h.ValueSize {
			h.Value, h.Withheld, found = record.Clone().Value, 0, true
		}
	}
	return found, errors.Join(err, records.Close())
}

func (r *reader) History(key string, span backends.Span, order backends.Order, detail backends.Detail) iter.Seq2[*backends.Event, error] {
	return func(yield func(*backends.Event, error) bool) {
		var page []Head
		most, size := 1, 0
		if order == backends.OldestFirst {
			most = maxPageEvents / pageGrowth
		}
		flush := func() bool {
			if detail == backends.Values {
				if err := r.resolveHistory(page, order); err != nil {
					yield(nil, err)
					return false
				}
				most = min(most*pageGrowth, maxPageEvents)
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
		c.err = c.r.resolve([]*Head{&c.head}, opRecord, c.r.store.remote.FetchRecords)
	}
	if c.err != nil {
		return nil
	}
	return &c.head.Event
}
