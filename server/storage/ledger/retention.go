package ledger

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/server/storage/merge"
)

// Retention moves a horizon first, which hides and refuses what lies below it,
// and then prunes: it walks the log up to the horizon and drops the data, in
// bounded commits. Horizons are whole seconds, and never move back.

// pass is the pruning below one horizon. History goes first, so a record that
// a later pass drops has only one event of history left.
type pass uint8

const (
	historyPass pass = iota
	expiryPass
	tombstonePass
	passCount
)

func (p pass) horizon(h *backends.Horizons) hlc.Time {
	return [...]hlc.Time{h.History, h.Expiry, h.Tombstones}[p]
}

func (p pass) key() []byte { return []byte{progressSpace, byte(p)} }

func wholeSecond(t hlc.Time) hlc.Time { return t &^ (hlc.Second - 1) }

func (l *Ledger) loadProgress(r backends.Reader) error {
	l.pruning = stretch{}
	for p := range passCount {
		place, err := r.Lookup(nil, p.key())
		if err != nil {
			return err
		}
		l.pruned[p] = decodeLogPlace(place)
	}
	return nil
}

// Maintain does one commit's worth of retention or tidying, and reports whether
// it found any to do.
func (l *Ledger) Maintain(now hlc.Time) (worked bool, err error) {
	if len(l.sweeps.exprs) == 0 {
		if worked, err = l.retain(now); worked || err != nil || len(l.sweeps.stuck) == 0 {
			return worked, err
		}
		l.sweeps.retry(1)
	}
	return true, l.Sweep()
}

func (l *Ledger) retain(now hlc.Time) (worked bool, err error) {
	if err := l.refresh(); err != nil {
		return false, err
	}
	if len(l.pruning.keys) > 0 {
		return true, l.write(l.prune)
	}
	horizons := l.Horizons()
	for p := range passCount {
		if end := secondOf(p.horizon(&horizons)); l.pruned[p].second < end {
			return true, l.write(func() error { return l.beginPruning(p, end) })
		}
	}
	due, err := l.dueHorizons(horizons, now)
	switch {
	case err != nil:
		return false, err
	case due != horizons:
		return true, l.write(func() error { return l.moveHorizons(due) })
	case len(l.untidy) > 0:
		return true, l.tidy()
	}
	return false, nil
}

// Fence makes Admit refuse events from before a time, from now on and after a
// restart. Merge still takes them, until Collect has come that far.
func (l *Ledger) Fence(before hlc.Time) error {
	if before = wholeSecond(before); uint64(before) <= l.fence.Load() {
		return nil
	}
	err := l.SetState(fenceState, binary.BigEndian.AppendUint64(nil, uint64(before)))
	if err == nil {
		l.fence.Store(uint64(before))
	}
	return err
}

const fenceState = "fence"

func (l *Ledger) loadFence(s *Snapshot) error {
	state, err := s.state(fenceState)
	l.fence.Store(new(binenc.Reader{Rest: state}).Uint64())
	return err
}

// Collect forgets the tombstones and wildcard events before upTo, and takes no
// older event from then on. Every replica must have them. With history they
// are events like any other, so it stops at the history horizon.
func (l *Ledger) Collect(upTo hlc.Time) error {
	if err := l.refresh(); err != nil {
		return err
	}
	horizons := l.Horizons()
	if l.settings.History {
		upTo = min(upTo, horizons.History)
	}
	if wholeSecond(upTo) <= horizons.Tombstones {
		return nil
	}
	if err := l.finishSweeps(); err != nil {
		return err
	}
	horizons.Tombstones = wholeSecond(upTo)
	return l.write(func() error { return l.moveHorizons(horizons) })
}

// DropHistory raises the history horizon, whatever retention says.
func (l *Ledger) DropHistory(before hlc.Time) error {
	if err := l.refresh(); err != nil {
		return err
	}
	horizons := l.Horizons()
	horizons.History = max(horizons.History, wholeSecond(before))
	return l.write(func() error { return l.moveHorizons(horizons) })
}

// ageHorizon returns where a horizon for maxAge should be. It moves in strides
// of up to a minute, since each move rewrites a block of every busy key.
func ageHorizon(horizon, now hlc.Time, maxAge time.Duration) hlc.Time {
	due := wholeSecond(now.Add(-maxAge))
	if maxAge == 0 || due.Sub(horizon) < min(maxAge/100, time.Minute) {
		return horizon
	}
	return max(horizon, due)
}

func (l *Ledger) dueHorizons(h backends.Horizons, now hlc.Time) (_ backends.Horizons, err error) {
	h.Expiry = ageHorizon(h.Expiry, now, l.settings.TTL)
	if !l.settings.History {
		return h, nil
	}
	h.History = max(ageHorizon(h.History, now, l.settings.MaxAge), h.Expiry)
	if l.settings.MaxSize > 0 {
		err = l.Read(func(s *Snapshot) error {
			h.History, err = sizeHorizon(s, h.History, wholeSecond(now), l.settings.MaxSize)
			return err
		})
	}
	return h, err
}

// sizeHorizon returns the first second, not after now, from which the history
// fits in maxSize with a hundredth to spare; or horizon if it fits already.
func sizeHorizon(r backends.Reader, horizon, now hlc.Time, maxSize int64) (hlc.Time, error) {
	kept, err := sumTallies(r, backends.Span{From: horizon, To: hlc.MaxTime})
	if err != nil || kept.bytes <= maxSize {
		return horizon, err
	}
	err = eachTally(r, Seconds, secondOf(horizon), secondOf(now), func(c cell, t *tally) bool {
		kept.bytes -= t.bytes
		horizon = c.start() + hlc.Second
		return kept.bytes > maxSize-maxSize/100
	})
	return horizon, err
}

// moveHorizons stores the horizons, and drops the wildcard events below them.
func (l *Ledger) moveHorizons(h backends.Horizons) error {
	if err := l.countUndelivered(h.History); err != nil {
		return err
	}
	var dropped []merge.Mark
	collected := map[string]bool{} // expressions with an event that leaves the sets
	for e, err := range l.tx.Wildcards(backends.Span{To: max(h.History, h.Expiry, h.Tombstones) - 1}, backends.Heads) {
		if err != nil {
			return err
		}
		at := e.Timestamp.Time
		if l.horizons.Load().Tombstones <= at && at < h.Tombstones {
			collected[strings.Clone(e.Key)] = true
		}
		// With history, an expression's last event below the horizon is part of
		// the state at the horizon.
		if at < h.Expiry || !l.settings.History ||
			at < h.History && e.Timestamp != l.wildcards.Newest(e.Key, h.History-1)[e.Kind] {
			dropped = append(dropped, merge.Mark{Key: strings.Clone(e.Key), Kind: e.Kind, Timestamp: e.Timestamp})
		}
	}
	for expr := range collected {
		l.countWildcards(expr, -1)
	}
	l.horizons.Store(&h)
	for expr := range collected {
		l.countWildcards(expr, 1)
	}
	for _, mark := range dropped {
		l.dropWildcard(mark)
	}
	l.tx.SetHorizons(h)
	return nil
}
