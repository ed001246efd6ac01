package objects

import (
	"context"
	"errors"

	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/internal/binenc"
)

// Restore implements spool.Remote.
func (a *Archive) Restore(ctx context.Context, r *spool.Restorer) error {
	if err := a.replayJournal(ctx, r); err != nil {
		return err
	}
	// Once varve has stored anything here, only the merge rule can tell what
	// another program's object means; see Changes.
	if r.Position == 0 {
		if err := a.adoptAll(ctx, r); err != nil {
			return err
		}
	}
	c := r.Catalog
	for _, value := range c.Scan(recordSpace, "") {
		n := decodeEntry(c, value)
		r.Record(n.head(), n.whole)
		if err := r.Step(); err != nil {
			return err
		}
	}
	for _, value := range c.Scan(wildcardSpace, "") {
		e, err := spool.DecodeEvent(value)
		if err == nil {
			r.Wildcard(&e)
			err = r.Step()
		}
		if err != nil {
			return err
		}
	}
	if value := c.Get(horizonsKey); len(value) > 0 {
		r.Horizons(spool.ReadHorizons(&binenc.Reader{Rest: value}))
	}
	for _, value := range c.Scan(segmentSpace, "") {
		s := decodeSegment(c, value)
		if err := errors.Join(c.Err(), a.restoreSegment(ctx, r, &s)); err != nil {
			return err
		}
	}
	return nil
}

func (a *Archive) restoreSegment(ctx context.Context, r *spool.Restorer, s *segment) error {
	heads, err := a.frame(ctx, s.name(), s.heads, s.index-s.heads)
	if err != nil {
		return err
	}
	return s.eachHead(heads, func(h *spool.Head) error {
		r.History(h)
		return r.Step()
	})
}

// adoptAll makes records of the objects that are there, and reads only the small ones.
func (a *Archive) adoptAll(ctx context.Context, r *spool.Restorer) error {
	const objectsPerStep = 1024
	var step []*finding
	adopted := false
	flush := func() error {
		err := each(ctx, step, func(ctx context.Context, f *finding) error { return a.examine(ctx, f, f.Size <= smallObject) })
		if err != nil {
			return err
		}
		for _, f := range step {
			if old := entryOf(r.Catalog, f.key); f.gone || !old.Timestamp.Before(f.Timestamp) {
				continue
			} else if old.name != f.Name {
				claimName(r, old.name, "")
			}
			n := f.entry(a)
			r.Set(recordSpace+f.key, n.encode())
			claimName(r, f.Name, f.key)
			adopted = true
		}
		step = step[:0]
		return r.Step()
	}
	err := a.bucket.List(ctx, "", func(o Object) error {
		if key, ok := a.keyOf(o.Name); ok && fits(key, o) {
			step = append(step, &finding{key: key, Object: o})
		}
		if len(step) < objectsPerStep {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	if err == nil && adopted && !a.storage.ReadOnly {
		err = a.checkpoint(ctx, r.Catalog)
	}
	return errors.Join(err, r.Flush())
}
