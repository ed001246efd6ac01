package routing

import (
	"hash/maphash"
	"strings"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/wire"
)

// extSettled marks a sample whose timestamp a varve node has given or accepted.
// No other one changes it, so that every replica stores the same event. Stock
// routers pass the extension on.
const extSettled = 14

// extOriginal repeats the timestamp of a sample that also reaches replicas by
// another way. If a stock router restamps it, the next varve node undoes that.
const extOriginal = 13

// Settle returns the extensions that make t a sample's final timestamp.
func Settle(t hlc.Timestamp) wire.Extensions {
	var body [binenc.TimestampSize]byte
	x := make(wire.Extensions, 0, len(body)+8)
	return x.AppendBytes(extOriginal, binenc.AppendTimestamp(body[:0], t)).AppendFlag(extSettled)
}

// originalOf returns what Settle put in a sample's extensions, or zero.
func originalOf(x wire.Extensions) hlc.Timestamp {
	if len(x) < binenc.TimestampSize {
		return hlc.Timestamp{}
	}
	body, _ := x.Bytes(extOriginal)
	in := binenc.Reader{Rest: body}
	if t := in.Timestamp(); !in.Failed && !t.ID.IsZero() {
		return t
	}
	return hlc.Timestamp{}
}

// settledOnly is the list of extensions of nearly every stamped sample.
var settledOnly = wire.Extensions{}.AppendFlag(extSettled)

// stamp gives a sample the timestamp that it keeps from here on, and returns
// its extensions with the mark that says so.
func (r *Router) stamp(s *scratch, from *face, key string, m *wire.Sample) (marked wire.Extensions, err error) {
	marked, settled := settledOnly, false
	if len(m.Unknown) > 0 {
		if marked, settled = m.Unknown, m.Unknown.Flag(extSettled); !settled {
			s.extensions = append(s.extensions[:0], m.Unknown...).AppendFlag(extSettled)
			marked = s.extensions
		}
		if original := originalOf(m.Unknown); !original.IsZero() {
			m.Timestamp = original
		}
	}
	if !m.Timestamp.IsZero() {
		return marked, r.vet(s, from, key, &m.Timestamp, settled)
	}
	clock := r.cfg.Clock
	m.Timestamp.Time, m.Timestamp.ID = clock.NextAt(s.wallClock(clock)), clock.ID()
	if m.Delete && from.mayStampPutsOnly() {
		from.deletes.raise(key, m.Timestamp.Time)
	}
	return marked, nil
}

// vet has the clock follow a sample's timestamp, and changes one that cannot stand.
func (r *Router) vet(s *scratch, from *face, key string, t *hlc.Timestamp, settled bool) error {
	clock := r.cfg.Clock
	err := clock.ObserveAt(t.Time, s.wallClock(clock))
	if from.role == session && (settled || t.ID == clock.ID()) {
		return nil // its sender knows if it is ahead
	}
	if err != nil {
		final := settled || r.cfg.Mode == wire.Client && from.role == gateway
		r.warnOfSkew(from, key, *t, final)
		switch {
		case final:
		case r.cfg.DropFutureTimestamps:
			return err
		default:
			*t = clock.Now()
		}
	}
	if !settled && from.mayStampPutsOnly() && t.Time <= from.deletes.highest && r.isRouter(from, t.ID) {
		r.orderAfterDeletes(from, key, t)
	}
	return nil
}

func (r *Router) warnOfSkew(from *face, key string, t hlc.Timestamp, kept bool) {
	r.counters.futureTimestamps.Add(1)
	if !r.skewWarning.allows(r.now()) {
		return
	}
	action := "stamped anew"
	if kept {
		action = "kept, as another node has accepted it"
	} else if r.cfg.DropFutureTimestamps {
		action = "dropped"
	}
	r.cfg.Logger.Warn("a sample's timestamp is too far ahead of this node's clock; check both clocks",
		"key", strings.Clone(key), "clock", t.ID, "from", from.origin.ID,
		"ahead", t.Time.Sub(r.cfg.Clock.Physical()), "limit", r.cfg.Clock.MaxDelta(), "sample", action)
}

// mayStampPutsOnly reports whether a stock node that stamps on the way may lie
// behind f. A client's timestamps are its own.
func (f *face) mayStampPutsOnly() bool { return f.role != session && f.role != client }

// isRouter reports whether a timestamp with this id may have been added on the
// way, and was therefore not chosen by the publisher.
func (r *Router) isRouter(from *face, id hlc.ID) bool {
	if id == from.origin.ID || from.role == gateway {
		return true
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.routers != nil && r.routers.byID[id] != nil
}

// orderAfterDeletes moves t just past the deletes that it followed on the link.
func (r *Router) orderAfterDeletes(from *face, key string, t *hlc.Timestamp) {
	if floor := from.deletes.floor(key); t.Time <= floor {
		t.Time = floor + tick
		from.deletes.raise(key, t.Time)
		_ = r.cfg.Clock.Observe(*t) // a tick past a time of our own, so not too far ahead
	}
}

const (
	// tick is the least step that still shows when times are rounded to nanoseconds.
	tick          = 16
	floorSlots    = 4096
	maxWildFloors = 8
)

// deleteFloors remembers the stamps that we gave to a link's deletes. A stock
// router stamps puts but not deletes, so of "delete k; put k" the delete, which
// is stamped on arrival, would come out later. Such a put is moved above the
// floor and raises it, which keeps the puts after it in order too.
//
// Keys share slots. That can only move a put by the link's delay when it did
// not have to move. Only the face's reader touches this.
type deleteFloors struct {
	highest hlc.Time
	slots   *[floorSlots]hlc.Time
	wild    []wildFloor
	all     hlc.Time // for wildcards that wild has no more room for
}

type wildFloor struct {
	expr string
	time hlc.Time
}

func (d *deleteFloors) slot(key string) *hlc.Time {
	if d.slots == nil {
		d.slots = new([floorSlots]hlc.Time)
	}
	return &d.slots[maphash.String(routeSeed, key)%floorSlots]
}

func (d *deleteFloors) raise(key string, t hlc.Time) {
	d.highest = max(d.highest, t)
	if !keyexpr.IsWild(key) {
		*d.slot(key) = t
		return
	}
	if len(d.wild) == maxWildFloors {
		d.all, d.wild = max(d.all, d.wild[0].time), d.wild[1:]
	}
	d.wild = append(d.wild, wildFloor{strings.Clone(key), t})
}

func (d *deleteFloors) floor(key string) hlc.Time {
	if keyexpr.IsWild(key) {
		return d.highest
	}
	floor := max(d.all, *d.slot(key))
	for _, w := range d.wild {
		if w.time > floor && keyexpr.Includes(w.expr, key) {
			floor = w.time
		}
	}
	return floor
}
