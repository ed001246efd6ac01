package ordered

import (
	"bytes"
	"errors"
	"fmt"
	"iter"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// reader reads one snapshot.
type reader struct {
	snapshot Snapshot
	idle     []*walker // opening an iterator costs more than a seek, so they are kept
}

// walker is an iterator held to a range, with the memory to decode under it.
type walker struct {
	Iterator
	from, to, key []byte
	events        []backends.Event
}

// walk lends a walker over the keys that start with space, then lie from
// "from" up to but without "to"; a nil "to" is the end of the space.
func (r *reader) walk(space byte, from, to []byte) (*walker, error) {
	w, err := r.borrow()
	if err != nil {
		return nil, err
	}
	w.from = appendKey(w.from[:0], space, from)
	w.to = appendKey(w.to[:0], space, to)
	if to == nil {
		w.to[0]++
	}
	w.Bound(w.from, w.to)
	return w, nil
}

func (r *reader) borrow() (*walker, error) {
	if n := len(r.idle) - 1; n >= 0 {
		w := r.idle[n]
		r.idle = r.idle[:n]
		return w, nil
	}
	it, err := r.snapshot.Iterator()
	return &walker{Iterator: it}, err
}

func (r *reader) release(w *walker) { r.idle = append(r.idle, w) }

func (w *walker) holds(entry backends.Entry) bool {
	return entry.Key != nil && bytes.Compare(entry.Key, w.to) < 0 && bytes.Compare(entry.Key, w.from) >= 0
}

func (r *reader) closeIterators() (err error) {
	for _, w := range r.idle {
		err = errors.Join(err, w.Close())
	}
	r.idle = nil
	return err
}

func (r *reader) Close() error {
	return errors.Join(r.closeIterators(), r.snapshot.Close())
}

func (r *reader) entries(space byte, from, to []byte) iter.Seq2[backends.Entry, error] {
	return func(yield func(backends.Entry, error) bool) {
		if to != nil && bytes.Compare(from, to) >= 0 {
			return
		}
		w, err := r.walk(space, from, to)
		if err != nil {
			yield(backends.Entry{}, err)
			return
		}
		defer r.release(w)
		for entry := w.SeekGE(w.from); w.holds(entry); entry = w.Next() {
			if !yield(backends.Entry{Key: entry.Key[1:], Value: entry.Value}, nil) {
				return
			}
		}
		if err := w.Err(); err != nil {
			yield(backends.Entry{}, err)
		}
	}
}

func (r *reader) Index(from, to []byte) iter.Seq2[backends.Entry, error] {
	return r.entries(indexSpace, from, to)
}

func (r *reader) Lookup(dst, key []byte) ([]byte, error) { return r.lookup(dst, indexSpace, key) }

func (r *reader) lookup(dst []byte, space byte, key []byte) ([]byte, error) {
	w, err := r.walk(space, nil, nil)
	if err != nil {
		return dst, err
	}
	defer r.release(w)
	w.key = appendKey(w.key[:0], space, key)
	return append(dst, w.Find(w.key).Value...), w.Err()
}

func (r *reader) Horizons() (backends.Horizons, error) {
	b, err := r.lookup(nil, horizonsSpace, nil)
	if err != nil || len(b) == 0 {
		return backends.Horizons{}, err
	}
	in := binenc.Reader{Rest: b}
	h := backends.Horizons{History: hlc.Time(in.Uint64()), Expiry: hlc.Time(in.Uint64()), Tombstones: hlc.Time(in.Uint64())}
	if in.Failed {
		return h, fmt.Errorf("%w: the horizons do not decode", backends.ErrCorrupt)
	}
	return h, nil
}

func (r *reader) Wildcards(span backends.Span, _ backends.Detail) iter.Seq2[*backends.Event, error] {
	return func(yield func(*backends.Event, error) bool) {
		var e backends.Event
		from := binenc.AppendTimestamp(nil, hlc.Timestamp{Time: span.From})
		for entry, err := range r.entries(wildcardSpace, from, nil) {
			if err == nil {
				e.Key = binenc.Alias(entry.Key[min(wildcardKeyHead-1, len(entry.Key)):])
				_, err = e.Decode(entry.Value, hlc.Timestamp{})
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if e.Timestamp.Time > span.To || !yield(&e, nil) {
				return
			}
		}
	}
}
