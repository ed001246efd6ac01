package influxdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

const (
	// A request holds about this much, far below the server's limit of 25 MB.
	requestPoints    = 5000
	requestBytes     = 2 << 20
	parallelRequests = 3
)

// Upload writes in the order that leaves no deleted value to come back if it
// stops half way: erasures, wildcards, points, and last what forgets deletes.
func (d *database) Upload(ctx context.Context, c *spool.Catalog, b *spool.Batch) error {
	if d.storage.ReadOnly {
		return nil
	}
	var erasures []string
	var points []point
	for _, change := range b.Keys {
		s := d.seriesOf(c, change.Key)
		if change.Erasure != nil {
			statements, err := d.planErasure(ctx, &s, change.Erasure)
			if err != nil {
				return err
			}
			erasures = append(erasures, statements...)
		}
		stale := s.ownPoint && (change.Record != nil || change.Dropped) || s.dropped && change.Erasure != nil
		until := s.record
		var err error
		if points, err = planPoints(points, b, change, &s); err != nil {
			return err
		}
		if change.Dropped {
			until = max(until, s.record) // the mark goes too, once the key has no other point
		}
		if c.Set(seriesSpace+change.Key, s.encode()); stale || change.Dropped {
			c.Set(staleSpace+change.Key, encodeStale(max(until, staleUntil(c, change.Key))))
		}
	}
	wildcards, forgotten, err := planWildcards(b)
	if err != nil {
		return err
	}
	for _, step := range []func() error{
		c.Err,
		func() error { return d.delete(ctx, c, erasures) },
		func() error { return d.writePoints(ctx, c, wildcards) },
		func() error { return d.writePoints(ctx, c, points) },
		func() error { return d.writeHorizons(ctx, b.Horizons) },
		func() error { return d.delete(ctx, c, forgotten) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// writeHorizons overwrites one point an hour, which no retention policy refuses.
func (d *database) writeHorizons(ctx context.Context, h *backends.Horizons) error {
	if h == nil {
		return nil
	}
	return d.user.write(ctx, fmt.Sprintf(`%s note="%d %d %d" %d`, horizonsMeasurement, h.History, h.Expiry, h.Tombstones, thisHour()))
}

// planPoints adds the points of one key, and brings s up to date.
func planPoints(points []point, b *spool.Batch, change *spool.Change, s *series) ([]point, error) {
	record := change.Record
	for i, e := range change.History {
		p, at := point{Event: e, measurement: s.measurement}, e.Timestamp.Time.UnixNano()
		tied := i > 0 && change.History[i-1].Timestamp.Time.UnixNano() == at
		if !tied && at <= s.newest {
			var err error
			if tied, err = sharesNanosecond(b.Local, e); err != nil {
				return nil, err
			}
		}
		if tied {
			p.tie = tieOf(e.Timestamp)
		}
		if record != nil && (record == e || record.Timestamp == e.Timestamp && reflect.DeepEqual(record, e)) {
			p.record, record = b.Last, nil
			s.record, s.ownPoint, s.dropped = at, false, false
		}
		points = append(points, p)
	}
	if n := len(change.History); n > 0 {
		s.newest = max(s.newest, change.History[n-1].Timestamp.Time.UnixNano()+1)
	}
	if change.Dropped {
		// Without this mark a rebuild would take an older point for the record.
		record = &backends.Event{Key: change.Key, Kind: backends.Delete, Timestamp: hlc.Timestamp{Time: timeOf(s.record), ID: hlc.ID{1}}}
	}
	if record != nil {
		points = append(points, point{Event: record, measurement: s.measurement, onlyRecord: true, record: b.Last, none: change.Dropped})
		s.record, s.ownPoint, s.dropped = record.Timestamp.Time.UnixNano(), true, change.Dropped
	}
	return points, nil
}

// around reaches two nanoseconds each way, as an older zenohd rounds the other way.
func around(t hlc.Time) backends.Span {
	const reach = 10
	return backends.Span{From: t - min(t, reach), To: t + min(hlc.MaxTime-t, reach)}
}

// sharesNanosecond reports whether another event of the key could have e's point.
func sharesNanosecond(local backends.Reader, e *backends.Event) (bool, error) {
	for other, err := range local.History(e.Key, around(e.Timestamp.Time), backends.OldestFirst, backends.Heads) {
		if err != nil || other.Timestamp != e.Timestamp {
			return true, err
		}
	}
	return false, nil
}

func (d *database) writePoints(ctx context.Context, c *spool.Catalog, points []point) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	w := lineWriter{database: d, graph: &graph{catalog: c}}
	for len(points) > 0 && ctx.Err() == nil {
		count := 0
		for size := 0; count < len(points) && count < requestPoints && size < requestBytes; count++ {
			size += points[count].Size()
		}
		some, lines := points[:count], w.lines(points[:count])
		points = points[count:]
		group.Go(func() error {
			err := d.request(ctx, c, lines)
			if errors.Is(err, errFieldType) {
				// Some other program has used a name. The sample matters more than its graph.
				err = d.request(ctx, c, (&lineWriter{database: d}).lines(some))
			}
			return err
		})
	}
	err := group.Wait()
	if err == nil && len(points) > 0 {
		err = context.Cause(ctx)
	}
	return err
}

func (w *lineWriter) lines(points []point) string {
	lines := w.append(nil, &points[0])
	lines = slices.Grow(lines, min(len(lines)*len(points)*9/8, 2*requestBytes))
	for i := 1; i < len(points); i++ {
		lines = w.append(lines, &points[i])
	}
	return strings.TrimSuffix(binenc.Alias(lines), "\n")
}

// request lets the database drop points only if they have outlived the ttl.
func (d *database) request(ctx context.Context, c *spool.Catalog, lines string) error {
	err := c.Owned(ctx)
	if err == nil {
		err = d.user.write(ctx, lines)
	}
	if errors.Is(err, errTooOld) {
		if _, kept, failure := d.retention(ctx); failure != nil || kept > 0 {
			err = cmp.Or(failure, d.checkRetention(kept))
		}
	}
	return err
}
