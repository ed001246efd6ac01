package objects

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/internal/binenc"
)

const objectsPerStep = 1024

// Restore implements spool.Remote.
func (a *Archive) Restore(ctx context.Context, r *spool.Restorer) error {
	a.journal = journal{} // an earlier attempt may have listed it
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
	var lagging []string
	for key, value := range c.Scan(recordSpace, "") {
		n := decodeEntry(c, value)
		if r.Record(n.head(), n.whole); n.lags() {
			lagging = append(lagging, key)
		}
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
	if err := a.restoreHistory(ctx, r); err != nil || !r.Leased || a.storage.ReadOnly {
		return err
	}
	return a.succeed(ctx, r, lagging)
}

func (a *Archive) restoreHistory(ctx context.Context, r *spool.Restorer) error {
	var segments []segment
	for _, value := range r.Scan(segmentSpace, "") {
		segments = append(segments, decodeSegment(r.Catalog, value))
	}
	if err := r.Err(); err != nil {
		return err
	}
	return inOrder(ctx, segments, func(ctx context.Context, s segment) ([]byte, error) {
		return a.frame(ctx, s.name(), s.heads, s.index-s.heads)
	}, func(s segment, heads []byte) error {
		return s.eachHead(heads, func(h *spool.Head) error {
			r.History(h)
			return r.Step()
		})
	})
}

// inOrder reads a few items at once, and uses them one by one.
func inOrder[T, R any](ctx context.Context, items []T, read func(context.Context, T) (R, error), use func(T, R) error) error {
	const ahead = 4
	for some := range slices.Chunk(items, ahead) {
		var results [ahead]R
		err := each(ctx, []int{0, 1, 2, 3}[:len(some)], func(ctx context.Context, i int) (err error) {
			results[i], err = read(ctx, some[i])
			return err
		})
		for i := 0; i < len(some) && err == nil; i++ {
			err = use(some[i], results[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// succeed writes the objects that the last owner had left for later. Before that
// it takes the journal's next page, which that owner may still be sending.
func (a *Archive) succeed(ctx context.Context, r *spool.Restorer, lagging []string) error {
	err := a.record(ctx, r.Catalog)
	for keys := range slices.Chunk(lagging, objectsPerStep) {
		b := spool.Batch{Last: r.Position}
		for _, key := range keys {
			b.Keys = append(b.Keys, &spool.Change{Key: key, Record: new(entryOf(r.Catalog, key).Event)})
		}
		if err = cmp.Or(err, r.Err()); err == nil {
			err = a.Upload(ctx, r.Catalog, &b)
		}
		if err == nil {
			err = r.Flush()
		}
	}
	return err
}

// adoptAll makes records of the objects that are there, and reads only the small ones.
func (a *Archive) adoptAll(ctx context.Context, r *spool.Restorer) error {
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
