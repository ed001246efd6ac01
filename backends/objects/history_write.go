package objects

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
)

// A new segment takes in the one before it while that is not much larger, so a
// slow stream leaves few objects and rewrites each event only a few times.
// These bound the result.
const (
	maxMergedBytes  = 16 << 20
	maxMergedEvents = 128 << 10
	// recentPositions is how far back segments are looked at for merging.
	recentPositions = maxMergedEvents
)

// history is events by key.
type history map[string][]*backends.Event

// historyUpload is the work on segments for one batch.
type historyUpload struct {
	*Archive
	catalog  *spool.Catalog
	batch    *spool.Batch
	erasures map[string]*spool.Erasure
	replaced []Object
}

// uploadHistory returns the segments that it has replaced.
func (a *Archive) uploadHistory(ctx context.Context, c *spool.Catalog, b *spool.Batch) ([]Object, error) {
	u := historyUpload{Archive: a, catalog: c, batch: b, erasures: map[string]*spool.Erasure{}}
	erased, next := backends.Span{From: hlc.MaxTime}, segment{first: b.First, last: b.Last}
	for _, change := range b.Keys {
		if x := change.Erasure; x != nil {
			u.erasures[change.Key] = x
			erased = backends.Span{From: min(erased.From, x.First.Time), To: max(erased.To, x.Last.Time)}
		}
		for _, e := range change.History {
			next.events++
			next.bytes += uint64(spool.ValueSize(e))
		}
	}
	if next.events > 0 {
		if err := u.append(ctx, next); err != nil {
			return nil, err
		}
	}
	if len(u.erasures) == 0 {
		return u.replaced, nil
	}
	var touched []segment
	for _, value := range c.Scan(segmentSpace, "") {
		if s := decodeSegment(c, value); s.last < b.First && s.span.From <= erased.To && s.span.To >= erased.From {
			touched = append(touched, s)
		}
	}
	for i := range touched {
		if err := u.erase(ctx, &touched[i]); err != nil {
			return nil, err
		}
	}
	return u.replaced, c.Err()
}

// append writes the batch's events, which "next" counts.
func (u *historyUpload) append(ctx context.Context, next segment) error {
	var recent []segment
	for _, value := range u.catalog.Scan(segmentSpace, positionText(next.first-min(next.first, recentPositions))) {
		recent = append(recent, decodeSegment(u.catalog, value))
	}
	if err := u.catalog.Err(); err != nil {
		return err
	}
	kept, first := len(recent), next.first
	for _, s := range slices.Backward(recent) {
		if s.events > 2*next.events || s.events+next.events > maxMergedEvents || s.bytes+next.bytes > maxMergedBytes {
			break
		}
		next.first, next.events, next.bytes, kept = s.first, next.events+s.events, next.bytes+s.bytes, kept-1
	}
	events := history{}
	for i := kept; i < len(recent); i++ {
		switch err := u.take(ctx, &recent[i], events); {
		case errors.Is(err, backends.ErrCorrupt) || errors.Is(err, ErrNotFound):
			// Reads name the damage. It must not hold up what is new.
			kept, next.first = len(recent), first
			clear(events)
			i = kept
		case err != nil:
			return err
		}
	}
	for i := kept; i < len(recent); i++ {
		u.retire(&recent[i])
	}
	for _, change := range u.batch.Keys {
		if len(change.History) > 0 {
			events[change.Key] = append(events[change.Key], change.History...)
		}
	}
	return u.write(ctx, next.first, next.last, events)
}

// erase rewrites s without the erased events, if it has any.
func (u *historyUpload) erase(ctx context.Context, s *segment) error {
	index, err := u.loadIndex(ctx, s, s.index, s.end)
	if errors.Is(err, spool.ErrMoved) {
		u.retire(s) // someone has removed it, and with it all that was to go
		return nil
	} else if err != nil {
		return err
	}
	some, all := false, true
	for _, r := range index.runs {
		x := u.erasures[r.key]
		some, all = some || x != nil && r.first.Before(x.Before), all && x != nil && r.last.Before(x.Before)
	}
	if all {
		u.retire(s)
	}
	if all || !some {
		return nil
	}
	events := history{}
	if err := u.take(ctx, s, events); err != nil {
		return err
	}
	u.retire(s)
	return u.write(ctx, s.first, s.last, events)
}

func (u *historyUpload) retire(s *segment) {
	u.catalog.Set(s.key(), nil)
	u.replaced = append(u.replaced, Object{Name: s.name()})
}

// take adds to events what the batch does not erase of s.
func (u *historyUpload) take(ctx context.Context, s *segment, events history) error {
	name := s.name()
	_, object, err := u.bucket.Get(ctx, name, 0, s.end)
	if err != nil {
		return err
	}
	index, err := unpack(name, object[s.index:])
	if err != nil {
		return err
	}
	runs, err := s.decodeIndex(index)
	var block []byte
	for i := 0; i < len(runs) && err == nil; i++ {
		r, x := &runs[i], u.erasures[runs[i].key]
		if i == 0 || r.offset != runs[i-1].offset {
			if block, err = unpack(name, object[r.offset:r.offset+r.length]); err != nil {
				break
			}
		}
		kept := events[r.key]
		err = r.eachEvent(block, func(e *backends.Event) bool {
			if x == nil || !e.Timestamp.Before(x.Before) {
				kept = append(kept, new(*e))
			}
			return true
		})
		events[r.key] = kept
	}
	return err
}

func (u *historyUpload) write(ctx context.Context, first, last uint64, events history) error {
	s := segment{first: first, last: last, written: u.batch.Last ^ u.salt}
	object := packSegment(&s, func(yield func([]*backends.Event) bool) {
		for _, key := range slices.Sorted(maps.Keys(events)) {
			if !yield(spool.Settle(events[key])) {
				return
			}
		}
	})
	u.catalog.Set(s.key(), s.encode())
	_, err := u.put(ctx, u.catalog, Object{Name: s.name()}, object)
	return err
}

// findOrphans finds the segments that an earlier run did not get to remove.
func (a *Archive) findOrphans(ctx context.Context, c *spool.Catalog) error {
	live := map[string]bool{}
	for _, value := range c.Scan(segmentSpace, "") {
		s := decodeSegment(c, value)
		live[s.name()] = true
	}
	if err := c.Err(); err != nil {
		return err
	}
	return a.bucket.List(ctx, historyFolder, func(o Object) error {
		if !live[o.Name] {
			a.obsolete = append(a.obsolete, Object{Name: o.Name})
		}
		return nil
	})
}
