package objects

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
)

// maxWindow is the most that is read ahead in a segment.
const maxWindow = 1 << 20

func (a *Archive) read(ctx context.Context, name string, offset, length int64) ([]byte, error) {
	_, packed, err := a.bucket.Get(ctx, name, offset, length)
	if errors.Is(err, ErrNotFound) {
		err = fmt.Errorf("%s: %w", name, spool.ErrMoved)
	}
	return packed, err
}

// frame reads and unpacks a part of an object.
func (a *Archive) frame(ctx context.Context, name string, offset, length int64) ([]byte, error) {
	packed, err := a.read(ctx, name, offset, length)
	if err != nil {
		return nil, err
	}
	return unpack(name, packed)
}

// nextFrame is frame for a segment that may be read in order. While each read
// starts where the last one ended, every request asks for twice as much.
func (a *Archive) nextFrame(ctx context.Context, s *segment, offset, length int64) (_ []byte, err error) {
	name := s.name()
	window := a.ahead.take(partName{name, offset})
	if int64(len(window.block)) < length {
		size := max(length, min(2*int64(window.size), maxWindow, s.end-offset))
		if window.block, err = a.read(ctx, name, offset, size); err != nil {
			return nil, err
		}
		window.size = max(int(size), 1<<10) // an entry has a cost of its own
	}
	a.ahead.add(partName{name, offset + length}, part{block: window.block[length:], size: window.size})
	return unpack(name, window.block[:length])
}

// loadIndex reads the pages of the index between two offsets.
func (a *Archive) loadIndex(ctx context.Context, s *segment, from, to int64) (part, error) {
	index, err := a.nextFrame(ctx, s, from, to-from)
	if err != nil {
		return part{}, err
	}
	runs, err := s.decodeIndex(index)
	return part{runs: runs, size: cap(index) + cap(runs)*int(unsafe.Sizeof(run{}))}, err
}

// wanted is the heads, by key and then oldest first, whose values one segment holds.
type wanted struct {
	segment
	heads []*spool.Head
}

// FetchHistory implements spool.Remote.
func (a *Archive) FetchHistory(ctx context.Context, c *spool.Catalog, heads []*spool.Head) error {
	var all []*wanted // by position
	for _, h := range heads {
		i, _ := slices.BinarySearchFunc(all, h.Position, func(w *wanted, position uint64) int { return cmp.Compare(w.last, position) })
		if i == len(all) || h.Position < all[i].first {
			w := new(wanted)
			for _, value := range c.Scan(segmentSpace, positionText(h.Position)) {
				w.segment = decodeSegment(c, bytes.Clone(value))
				break
			}
			if w.end == 0 || h.Position < w.first || c.Err() != nil {
				return lacks("the archive", h)
			}
			all = slices.Insert(all, i, w)
		}
		all[i].heads = append(all[i].heads, h)
	}
	return each(ctx, all, a.fetchFrom)
}

func lacks(where string, h *spool.Head) error {
	return fmt.Errorf("%w: %s lacks %q at %s", backends.ErrCorrupt, where, h.Key, h.Timestamp)
}

func (a *Archive) fetchFrom(ctx context.Context, w *wanted) error {
	name := w.name()
	for heads := w.heads; len(heads) > 0; {
		first := heads[0]
		from, to := w.page(first.Key)
		if from >= to {
			return corrupt(name)
		}
		index, err := a.cache.get(partName{name, from}, func() (part, error) { return a.loadIndex(ctx, &w.segment, from, to) })
		if err != nil {
			return err
		}
		runs := runsFrom(index.runs, first.Key, first.Timestamp)
		if len(runs) == 0 || runs[0].key != first.Key {
			return lacks(name, first)
		}
		r := &runs[0]
		p, err := a.cache.get(partName{name, r.offset}, func() (part, error) {
			block, err := a.nextFrame(ctx, &w.segment, r.offset, r.length)
			return part{block: block, size: cap(block)}, err
		})
		if err != nil {
			return err
		}
		if err := r.eachEvent(p.block, func(e *backends.Event) bool {
			if e.Timestamp == heads[0].Timestamp && e.Kind == heads[0].Kind {
				// A copy, so that a page of small values does not pin a block for each.
				heads[0].Value, heads = new(backends.Event{Value: e.Value}).Clone().Value, heads[1:]
			}
			return len(heads) > 0 && heads[0].Key == first.Key
		}); err != nil {
			return err
		}
		if len(heads) > 0 && heads[0] == first {
			return lacks(name, first)
		}
	}
	return nil
}
