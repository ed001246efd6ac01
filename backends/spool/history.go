package spool

import (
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

func (r *reader) History(key string, span backends.Span, order backends.Order, detail backends.Detail) iter.Seq2[*backends.Event, error] {
	return func(yield func(*backends.Event, error) bool) {
		var page []Head
		most, size := 1, 0
		if order == backends.OldestFirst {
			most = maxPageEvents / pageGrowth
		}
		first := true
		flush := func(last bool) bool {
			if detail == backends.Values {
				var whole *backends.Span
				if first && (last || order == backends.NewestFirst) {
					whole = &span
				}
				if err := r.resolveHistory(page, whole, order); err != nil {
					yield(nil, err)
					return false
				}
				first, most = false, min(most*pageGrowth, maxPageEvents)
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
			if (detail == backends.Heads || len(page) >= most || size >= maxPageBytes) && !flush(false) {
				return
			}
		}
		flush(true)
	}
}

// resolveHistory fills in a page. If that is all that the read wants of its key,
// then span is set.
func (r *reader) resolveHistory(page []Head, span *backends.Span, order backends.Order) error {
	var wanted []*Head
	for i := range page {
		if h := &page[i]; h.ValueSize > 0 && !r.outlook.fill(h) {
			wanted = append(wanted, h)
		}
	}
	wanted, err := r.unspooled(wanted, opHistory)
	if len(wanted) == 0 {
		return err
	} else if len(wanted) == 1 {
		if found, err := r.fromRecord(wanted[0]); found || err != nil {
			return err
		}
	}
	if order == backends.NewestFirst {
		slices.Reverse(wanted)
	}
	if span != nil {
		// Damage to a key that was only guessed must not fail this one.
		if guessed := r.guess(page[0].Key, len(page), *span, order); len(guessed) > 0 {
			err := r.resolve(slices.Concat(wanted, guessed), opHistory, r.store.remote.FetchHistory)
			if err != nil {
				clear(r.outlook.fetched)
				r.outlook.next = nil
			}
			if !errors.Is(err, backends.ErrCorrupt) {
				return err
			}
		}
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
