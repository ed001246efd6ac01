package spool

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/varve-io/varve/backends"
)

// Records are fetched a page at a time. Pages start small, for those who want
// only a few, and grow to these bounds.
const (
	firstPageRecords = 4
	maxPageRecords   = 256
	maxRecordBytes   = 8 << 20
)

// Fetch implements backends.Fetcher.
func (r *reader) Fetch(heads iter.Seq2[*backends.Event, error]) iter.Seq2[*backends.Event, error] {
	return func(yield func(*backends.Event, error) bool) {
		var page []Head
		most, size := firstPageRecords, 0
		flush := func() bool {
			if err := r.resolvePage(page); err != nil {
				yield(nil, err)
				return false
			}
			defer func() { r.outlook.next = nil }()
			for i := range page {
				if r.outlook.next = page[i:]; !yield(&page[i].Event, nil) {
					return false
				}
			}
			page, most, size = page[:0], min(2*most, maxPageRecords), 0
			return true
		}
		for e, err := range heads {
			switch {
			case err != nil:
				if flush() {
					yield(nil, err)
				}
				return
			case len(page) == 0 && e.Withheld == 0 && !r.outlook.wanted:
				if !yield(e, nil) {
					return
				}
			default:
				page, size = append(page, Head{Event: e.Clone()}), size+e.Withheld
				if (len(page) >= most || size >= maxRecordBytes) && !flush() {
					return
				}
			}
		}
		flush()
	}
}

// resolvePage reads the pointers of the withheld records again, since an event
// does not carry its position.
func (r *reader) resolvePage(page []Head) error {
	if !slices.ContainsFunc(page, func(h Head) bool { return h.Withheld > 0 }) {
		return nil
	}
	records, err := r.local.Records(backends.Values)
	if err != nil {
		return err
	}
	var wanted []*Head
	for i := 0; i < len(page) && err == nil; i++ {
		h := &page[i]
		if key := h.Key; h.Withheld > 0 {
			if local := records.Find(key); local != nil { // else Close says why
				err = h.load(local)
				h.Key, wanted = key, append(wanted, h)
			}
		}
	}
	if err := errors.Join(err, records.Close()); err != nil {
		return err
	}
	return r.resolve(wanted, opRecord, r.store.remote.FetchRecords)
}

// unspooled fills in the values that are in the spool, and returns the other
// heads. It overwrites the slice.
func (r *reader) unspooled(heads []*Head, code byte) ([]*Head, error) {
	rest := heads[:0]
	for _, h := range heads {
		h.Withheld = 0
		if found, err := r.fromSpool(h, code); err != nil {
			return nil, err
		} else if !found {
			rest = append(rest, h)
		}
	}
	return rest, nil
}

// resolve fills in the values of heads, from the spool or else by fetch.
func (r *reader) resolve(heads []*Head, code byte, fetch func(context.Context, *Catalog, []*Head) error) error {
	wanted, err := r.unspooled(heads, code)
	if len(wanted) == 0 {
		return err
	}
	size := 0
	for _, h := range wanted {
		size += h.ValueSize
	}
	return r.store.fetch(size, func(ctx context.Context, c *Catalog) error { return fetch(ctx, c, wanted) })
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
