package influxdb

import (
	"context"
	"fmt"
	"time"

	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
)

// A delete costs InfluxDB as much as thousands of points, so records that were
// replaced are swept only now and then, and a few keys at a time.
const (
	sweepPeriod = 30 * time.Second
	sweepKeys   = 200
)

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
	err = d.points(ctx, s.measurement, fmt.Sprintf("%s AND time>=%d AND time<=%d", historyOnly, last-1, last), func(p *point) error {
		if !p.Timestamp.Before(x.Before) {
			stays = true
			return nil
		}
		tie := ""
		if p.tie != "" {
			tie = tieOf(p.Timestamp)
		}
		statements = append(statements, fmt.Sprintf(`%s AND "kind"='%s' AND "varve_tie"='%s' AND time=%d`, from, p.kind(), tie, p.at))
		return nil
	})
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
		s := d.seriesOf(c, key)
		from := "DELETE FROM " + quoteName(s.measurement) + " WHERE " + recordOnly
		switch c.Set(staleSpace+key, nil); {
		case s.dropped && s.newest == 0:
			statements = append(statements, from)
			c.Set(seriesSpace+key, nil)
		case !s.ownPoint:
			statements = append(statements, from)
		default:
			statements = append(statements, fmt.Sprintf("%s AND time<%d", from, s.record), fmt.Sprintf("%s AND time>%d", from, s.record))
			if s.dropped {
				statements = append(statements, fmt.Sprintf(`%s AND "kind"!='%s'`, from, kindNone))
			}
		}
	}
	started := time.Now()
	if err := c.Err(); err != nil {
		return err
	}
	if err := d.user.run(ctx, statements); err != nil {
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
