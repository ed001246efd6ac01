package influxdb

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
)

// selectsPerRequest is how many keys one request asks about.
const selectsPerRequest = 64

func selectPoints(measurement, condition string) string {
	if condition != "" {
		condition = " WHERE " + condition
	}
	return "SELECT " + columns + " FROM " + quoteName(measurement) + condition
}

// points visits the samples that each statement selects, in order of time.
func (d *database) points(ctx context.Context, visit func(statement int, p *point) error, statements ...string) error {
	return d.user.query(ctx, func(r *row) error {
		p, err := d.readPoint(r)
		if err != nil || p.Event == nil || r.statement < 0 || r.statement >= len(statements) {
			return err
		}
		return visit(r.statement, &p)
	}, statements...)
}

// between has a margin, since zenohd's releases differ in how they round.
func between(from, to hlc.Timestamp) string {
	return fmt.Sprintf("time>=%d AND time<=%d", from.Time.UnixNano()-1, to.Time.UnixNano()+1)
}

func lacks(h *spool.Head) error {
	return fmt.Errorf("%w: the point of %q at %s is gone; did another program delete it?", backends.ErrCorrupt, h.Key, h.Timestamp)
}

func (d *database) FetchRecords(ctx context.Context, c *spool.Catalog, heads []*spool.Head) error {
	group, ctx := errgroup.WithContext(ctx)
	for some := range slices.Chunk(heads, min(selectsPerRequest, len(heads)/parallelRequests+1)) {
		var statements []string
		for _, h := range some {
			statements = append(statements, selectPoints(d.seriesOf(c, h.Key).measurement, between(h.Timestamp, h.Timestamp)))
		}
		group.Go(func() error { return d.fetchRecords(ctx, some, statements) })
	}
	return group.Wait()
}

func (d *database) fetchRecords(ctx context.Context, heads []*spool.Head, statements []string) error {
	found := make([]*point, len(heads))
	err := d.points(ctx, func(i int, p *point) error {
		if h := heads[i]; p.Timestamp == h.Timestamp && p.Kind == h.Kind && !p.none && (found[i] == nil || p.record > found[i].record) {
			found[i], h.Value = p, p.Value
		}
		return nil
	}, statements...)
	if missing := slices.Index(found, nil); err == nil && missing >= 0 {
		err = lacks(heads[missing])
	}
	return err
}

func (d *database) FetchHistory(ctx context.Context, c *spool.Catalog, heads []*spool.Head) error {
	found := make([]*point, len(heads))
	condition := historyOnly + " AND " + between(heads[0].Timestamp, heads[len(heads)-1].Timestamp)
	err := d.points(ctx, func(_ int, p *point) error {
		i, ok := slices.BinarySearchFunc(heads, p.Timestamp, func(h *spool.Head, t hlc.Timestamp) int { return h.Timestamp.Compare(t) })
		// An event that was written again may have got a tie only then.
		if ok && p.Kind == heads[i].Kind && (found[i] == nil || p.tie != "") {
			found[i], heads[i].Value = p, p.Value
		}
		return nil
	}, selectPoints(d.seriesOf(c, heads[0].Key).measurement, condition))
	if missing := slices.Index(found, nil); err == nil && missing >= 0 {
		err = lacks(heads[missing])
	}
	return err
}
