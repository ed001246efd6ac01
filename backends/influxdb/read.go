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
	return d.fetch(ctx, c, heads, "", func(p, other *point) bool { return p.record > other.record })
}

// FetchHistory prefers a tie, which an event that was written again may have got only then.
func (d *database) FetchHistory(ctx context.Context, c *spool.Catalog, heads []*spool.Head) error {
	return d.fetch(ctx, c, heads, historyOnly+" AND ", func(p, _ *point) bool { return p.tie != "" })
}

// fetch selects the points of each key, and shares the keys out among requests.
// Of two points for one event it takes the better.
func (d *database) fetch(ctx context.Context, c *spool.Catalog, heads []*spool.Head, condition string, better func(p, other *point) bool) error {
	var keys [][]*spool.Head
	var statements []string
	for start, end := 0, 1; start < len(heads); end++ {
		if first := heads[start]; end == len(heads) || heads[end].Key != first.Key {
			statements = append(statements, selectPoints(d.seriesOf(c, first.Key).measurement, condition+between(first.Timestamp, heads[end-1].Timestamp)))
			keys, start = append(keys, heads[start:end]), end
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	share := min(selectsPerRequest, len(keys)/parallelRequests+1)
	for from := 0; from < len(keys); from += share {
		to := min(from+share, len(keys))
		group.Go(func() error { return d.fetchKeys(ctx, keys[from:to], statements[from:to], better) })
	}
	return group.Wait()
}

func (d *database) fetchKeys(ctx context.Context, keys [][]*spool.Head, statements []string, better func(p, other *point) bool) error {
	found := make([][]*point, len(keys))
	for key, heads := range keys {
		found[key] = make([]*point, len(heads))
	}
	err := d.points(ctx, func(key int, p *point) error {
		heads, found := keys[key], found[key]
		i, ok := slices.BinarySearchFunc(heads, p.Timestamp, func(h *spool.Head, t hlc.Timestamp) int { return h.Timestamp.Compare(t) })
		if ok && p.Kind == heads[i].Kind && !p.none && (found[i] == nil || better(p, found[i])) {
			found[i], heads[i].Value = p, p.Value
		}
		return nil
	}, statements...)
	for key := 0; key < len(keys) && err == nil; key++ {
		if missing := slices.Index(found[key], nil); missing >= 0 {
			err = lacks(keys[key][missing])
		}
	}
	return err
}
