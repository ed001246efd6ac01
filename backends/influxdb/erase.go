package influxdb

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
)

// A delete costs InfluxDB as much as thousands of points, so records that were
// replaced are swept only now and then, and a few keys at a time.
const (
	sweepPeriod = 30 * time.Second
	sweepKeys   = 200
	// deletesPerRequest keeps a request well within its deadline.
	deletesPerRequest = 50
)

// delete runs statements that each name a time up to which they reach. One that
// lands after a takeover so misses what the new owner has written.
func (d *database) delete(ctx context.Context, c *spool.Catalog, statements []string) error {
	for some := range slices.Chunk(statements, deletesPerRequest) {
		if err := cmp.Or(c.Err(), c.Owned(ctx)); err != nil {
			return err
		}
		if err := d.user.run(ctx, some...); err != nil {
			return err
		}
	}
	return nil
}

func timeOf(nanoseconds int64) hlc.Time { return hlc.FromTime(time.Unix(0, nanoseconds)) }

// planErasure returns the statements for x. Where a point that stays is within a
// nanosecond of one that goes, it has to read those to name them by their tags.
func (d *database) planErasure(ctx context.Context, s *series, x *spool.Erasure) (statements []string, err error) {
	from := "DELETE FROM " + quoteName(s.measurement) + " WHERE " + samplesOnly + " AND " + historyOnly
	last := x.Last.Time.UnixNano()
	if x.Before.Time.UnixNano() > last+1 {
		if s.newest <= last+1 {
			s.newest = 0
		}
		return []string{fmt.Sprintf("%s AND time<=%d", from, last)}, nil
	}
	statements = []string{fmt.Sprintf("%s AND time<%d", from, last-1)}
	stays := false
	err = d.points(ctx, func(_ int, p *point) error {
		if !p.Timestamp.Before(x.Before) {
			stays = true
			return nil
		}
		tie := ""
		if p.tie != "" {
			tie = tieOf(p.Timestamp)
		}
		statements = append(statements, fmt.Sprintf(`%s AND "kind"::tag='%s' AND "varve_tie"='%s' AND time=%d`, from, p.kind(), tie, p.at))
		return nil
	}, selectPoints(s.measurement, fmt.Sprintf("%s AND time>=%d AND time<=%d", historyOnly, last-1, last)))
	if !stays && s.newest <= last+1 {
		s.newest = 0
	}
	return statements, err
}

// Tidy removes the points of records that are not history and were replaced.
func (d *database) Tidy(ctx context.Context, c *spool.Catalog, hurry bool) error {
	if !hurry && time.Now().Before(d.nextSweep) {
		return nil
	}
	var keys, statements []string
	for key := range c.Scan(staleSpace, d.sweptUpTo) {
		if keys = append(keys, key); len(keys) == sweepKeys {
			break
		}
	}
	for _, key := range keys {
		s, until := d.seriesOf(c, key), staleUntil(c, key)
		from := fmt.Sprintf("DELETE FROM %s WHERE %s AND time<=%d", quoteName(s.measurement), recordOnly, until)
		switch c.Set(staleSpace+key, nil); {
		case s.dropped && s.newest == 0:
			statements = append(statements, from)
			c.Set(seriesSpace+key, nil)
			c.Set(fieldSpace+s.measurement, nil)
		case !s.ownPoint || until < s.record:
			statements = append(statements, from)
		default:
			if statements = append(statements, fmt.Sprintf("%s AND time<%d", from, s.record)); until > s.record {
				statements = append(statements, fmt.Sprintf("%s AND time>%d", from, s.record))
			}
			if s.dropped {
				statements = append(statements, fmt.Sprintf(`%s AND "kind"::tag!='%s'`, from, kindNone))
			}
		}
	}
	started := time.Now()
	if err := d.delete(ctx, c, statements); err != nil {
		return err
	}
	switch wrapped := d.sweptUpTo != ""; {
	case len(keys) == sweepKeys:
		d.sweptUpTo, d.nextSweep = keys[len(keys)-1]+"\x00", time.Now().Add(4*time.Since(started))
	case wrapped || len(keys) > 0:
		d.sweptUpTo, d.nextSweep = "", time.Now().Add(sweepPeriod)
	}
	return nil
}
