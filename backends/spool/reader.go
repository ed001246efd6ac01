package spool

import (
	"cmp"
	"iter"

	"github.com/varve-io/varve/backends"
)

// reader resolves the heads of one state of the local store.
type reader struct {
	store *Store
	local backends.Reader
	// uploaded is a position up to which this state has no chunks. Later ones
	// may be gone too.
	uploaded uint64
	outlook  outlook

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
func (c *cursor) SeekKey(key string) string       { return c.local.SeekKey(key) }
func (c *cursor) NextKey() string                 { return c.local.NextKey() }
func (c *cursor) Record() *backends.Event         { return c.resolve(c.local.Record()) }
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
