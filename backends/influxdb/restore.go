package influxdb

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// positionsPerOwner is more than an upload can cover. A new owner skips so many,
// so that its records outrank any that the last one may still be sending.
const positionsPerOwner = 1 << 32

func (d *database) Restore(ctx context.Context, r *spool.Restorer) error {
	var names []string
	flush := func() error {
		err := d.restoreKeys(ctx, r, names)
		names = names[:0]
		return err
	}
	err := d.user.query(ctx, func(row *row) error {
		if name := row.text("name"); d.covers(name) {
			names = append(names, name)
		}
		if len(names) < selectsPerRequest {
			return nil
		}
		return flush()
	}, "SHOW MEASUREMENTS")
	if err == nil {
		err = flush()
	}
	if err == nil {
		err = d.points(ctx, func(_ int, p *point) error {
			r.Wildcard(p.Event)
			return r.Step()
		}, selectPoints(wildcardMeasurement, ""))
	}
	if err == nil && !d.storage.ReadOnly {
		err = d.restoreFields(ctx, r)
	}
	if err != nil {
		return err
	}
	if r.Leased {
		r.Position += positionsPerOwner
	}
	return d.restoreHorizons(ctx, r)
}

// covers reports whether a measurement is one of the storage's keys.
func (d *database) covers(measurement string) bool {
	key := d.keyOf(measurement)
	return strings.HasPrefix(measurement, hashedPrefix) || keyexpr.Validate(key) == nil && !keyexpr.IsWild(key) && keyexpr.Intersects(d.storage.KeyExpr, key)
}

func (d *database) restoreHorizons(ctx context.Context, r *spool.Restorer) error {
	var all backends.Horizons
	return d.user.query(ctx, func(row *row) error {
		var h backends.Horizons
		if _, err := fmt.Sscanf(row.text("note"), "%d %d %d", &h.History, &h.Expiry, &h.Tombstones); err != nil {
			return fmt.Errorf("%w: the horizons do not decode: %w", backends.ErrCorrupt, err)
		}
		all = backends.Horizons{History: max(all.History, h.History), Expiry: max(all.Expiry, h.Expiry), Tombstones: max(all.Tombstones, h.Tombstones)}
		r.Horizons(all)
		return nil
	}, "SELECT note FROM "+quoteName(horizonsMeasurement))
}

func (d *database) restoreKeys(ctx context.Context, r *spool.Restorer, measurements []string) error {
	if len(measurements) == 0 {
		return nil
	}
	var statements []string
	for _, name := range measurements {
		statements = append(statements, selectPoints(name, ""))
	}
	var key keyRestore
	err := d.points(ctx, func(_ int, p *point) error {
		if p.measurement != key.measurement {
			key.finish(r)
			key = keyRestore{series: series{measurement: p.measurement}}
		}
		if p.foreign && !p.onlyRecord && !d.storage.History {
			return spool.ErrHasHistory
		}
		key.add(r, p)
		return r.Step()
	}, statements...)
	key.finish(r)
	return err
}

// restoreFields asks about all measurements at once, since the server walks
// through all of them for each that is named.
func (d *database) restoreFields(ctx context.Context, r *spool.Restorer) error {
	var measurement string
	var known graphFields
	return d.user.query(ctx, func(row *row) error {
		if row.measurement != measurement {
			measurement, known = row.measurement, nil
		}
		if name := row.text("fieldKey"); !ownField(name) && d.covers(measurement) && known.admit([]byte(name)) {
			r.Set(fieldSpace+measurement, known)
		}
		return r.Step()
	}, "SHOW FIELD KEYS")
}

// keyRestore takes one key's points, in order of time.
type keyRestore struct {
	series
	latestRecord, newestEvent *point
	instant                   []*point // the points so far of the latest nanosecond
	own                       int      // counts those that are not history
	newestOwn                 int64
}

func (k *keyRestore) add(r *spool.Restorer, p *point) {
	if r.Position = max(r.Position, p.record); p.record > 0 && (k.latestRecord == nil || p.record > k.latestRecord.record) {
		k.latestRecord = p
	}
	if p.onlyRecord {
		k.own, k.newestOwn = k.own+1, p.at
		return
	}
	// A put that a delete with its timestamp replaced is still in its own series.
	k.instant = slices.DeleteFunc(k.instant, func(other *point) bool { return other.at < p.at-1 })
	if slices.ContainsFunc(k.instant, func(other *point) bool { return other.Timestamp == p.Timestamp && other.Kind > p.Kind }) {
		return
	}
	if k.instant = append(k.instant, p); k.newestEvent == nil || !p.Timestamp.Before(k.newestEvent.Timestamp) {
		k.newestEvent = p
	}
	k.newest = max(k.newest, p.Timestamp.Time.UnixNano()+1)
	r.History(headOf(p))
}

// finish takes for the record the point that last was one, unless a history
// point is newer: zenohd's, or one of an upload that did not finish.
func (k *keyRestore) finish(r *spool.Restorer) {
	record := k.latestRecord
	if k.newestEvent != nil && (record == nil || record.Origin().Before(k.newestEvent.Timestamp) && !record.none) {
		record = k.newestEvent
	}
	if record == nil {
		return
	}
	k.record, k.ownPoint, k.dropped = record.Timestamp.Time.UnixNano(), record.onlyRecord, record.none
	if r.Set(seriesSpace+record.Key, k.encode()); k.own > 1 || k.own == 1 && (!k.ownPoint || k.dropped) {
		r.Set(staleSpace+record.Key, encodeStale(k.newestOwn))
	}
	if !record.none {
		r.Record(headOf(record), true)
	}
}

func headOf(p *point) *spool.Head {
	return &spool.Head{Event: *p.Event, ValueSize: spool.ValueSize(p.Event)}
}
