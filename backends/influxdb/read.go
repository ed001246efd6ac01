package influxdb

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// points visits the samples of a measurement in order of time.
func (d *database) points(ctx context.Context, measurement, condition string, visit func(*point) error) error {
	statement := "SELECT " + columns + " FROM " + quoteName(measurement)
	if condition != "" {
		statement += " WHERE " + condition
	}
	return d.user.query(ctx, statement, func(r *row) error {
		p, err := d.readPoint(measurement, r)
		if err != nil || p.Event == nil {
			return err
		}
		return visit(&p)
	})
}

// between has a margin, since zenohd's releases differ in how they round.
func between(from, to hlc.Timestamp) string {
	return fmt.Sprintf("time>=%d AND time<=%d", from.Time.UnixNano()-1, to.Time.UnixNano()+1)
}

func lacks(h *spool.Head) error {
	return fmt.Errorf("%w: the point of %q at %s is gone; did another program delete it?", backends.ErrCorrupt, h.Key, h.Timestamp)
}

func (d *database) FetchRecord(ctx context.Context, c *spool.Catalog, h *spool.Head) error {
	var best *point
	err := d.points(ctx, d.seriesOf(c, h.Key).measurement, between(h.Timestamp, h.Timestamp), func(p *point) error {
		if p.Timestamp == h.Timestamp && p.Kind == h.Kind && !p.none && (best == nil || p.record > best.record) {
			best = p
		}
		return nil
	})
	if err != nil {
		return err
	}
	if best == nil {
		return lacks(h)
	}
	h.Value = best.Value
	return nil
}

func (d *database) FetchHistory(ctx context.Context, c *spool.Catalog, heads []*spool.Head) error {
	found := make([]*point, len(heads))
	condition := historyOnly + " AND " + between(heads[0].Timestamp, heads[len(heads)-1].Timestamp)
	err := d.points(ctx, d.seriesOf(c, heads[0].Key).measurement, condition, func(p *point) error {
		i, ok := slices.BinarySearchFunc(heads, p.Timestamp, func(h *spool.Head, t hlc.Timestamp) int { return h.Timestamp.Compare(t) })
		// An event that was written again may have got a tie only then.
		if ok && p.Kind == heads[i].Kind && (found[i] == nil || p.tie != "") {
			found[i], heads[i].Value = p, p.Value
		}
		return nil
	})
	if missing := slices.Index(found, nil); err == nil && missing >= 0 {
		err = lacks(heads[missing])
	}
	return err
}

func (d *database) Restore(ctx context.Context, r *spool.Restorer) error {
	err := d.user.query(ctx, "SHOW MEASUREMENTS", func(row *row) error {
		switch name := row.text("name"); {
		case name == wildcardMeasurement:
			return d.points(ctx, name, "", func(p *point) error {
				r.Wildcard(p.Event)
				return r.Step()
			})
		case strings.HasPrefix(name, hashedPrefix) || d.covers(d.keyOf(name)):
			return d.restoreKey(ctx, r, name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	var all backends.Horizons
	return d.user.query(ctx, "SELECT note FROM "+quoteName(horizonsMeasurement), func(row *row) error {
		var h backends.Horizons
		if _, err := fmt.Sscanf(row.text("note"), "%d %d %d", &h.History, &h.Expiry, &h.Tombstones); err != nil {
			return fmt.Errorf("%w: the horizons do not decode: %w", backends.ErrCorrupt, err)
		}
		all = backends.Horizons{History: max(all.History, h.History), Expiry: max(all.Expiry, h.Expiry), Tombstones: max(all.Tombstones, h.Tombstones)}
		r.Horizons(all)
		return nil
	})
}

func (d *database) covers(key string) bool {
	return keyexpr.Validate(key) == nil && !keyexpr.IsWild(key) && keyexpr.Intersects(d.storage.KeyExpr, key)
}

func headOf(p *point) *spool.Head {
	return &spool.Head{Event: *p.Event, ValueSize: spool.ValueSize(p.Event)}
}

// restoreKey takes for the record the point that last was one, unless a history
// point is newer: zenohd's, or one of an upload that did not finish.
func (d *database) restoreKey(ctx context.Context, r *spool.Restorer, measurement string) error {
	var record, newest *point
	var instant []*point // the points so far of the latest nanosecond
	s, own := series{measurement: measurement}, 0
	err := d.points(ctx, measurement, "", func(p *point) error {
		if r.Position = max(r.Position, p.record); p.record > 0 && (record == nil || p.record > record.record) {
			record = p
		}
		if p.onlyRecord {
			own++
			return nil
		}
		if p.foreign && !d.storage.History {
			return spool.ErrHasHistory
		}
		// A put that a delete with its timestamp replaced is still in its own series.
		instant = slices.DeleteFunc(instant, func(other *point) bool { return other.at < p.at-1 })
		if slices.ContainsFunc(instant, func(other *point) bool { return other.Timestamp == p.Timestamp && other.Kind > p.Kind }) {
			return nil
		}
		if instant = append(instant, p); newest == nil || !p.Timestamp.Before(newest.Timestamp) {
			newest = p
		}
		s.newest = max(s.newest, p.Timestamp.Time.UnixNano()+1)
		r.History(headOf(p))
		return r.Step()
	})
	if newest != nil && (record == nil || record.Origin().Before(newest.Timestamp) && !record.none) {
		record = newest
	}
	if err != nil || record == nil {
		return err
	}
	s.record, s.ownPoint, s.dropped = record.Timestamp.Time.UnixNano(), record.onlyRecord, record.none
	if r.Set(seriesSpace+record.Key, s.encode()); own > 1 || own == 1 && (!s.ownPoint || s.dropped) {
		r.Set(staleSpace+record.Key, []byte{1})
	}
	if !record.none {
		r.Record(headOf(record), true)
	}
	return r.Step()
}
