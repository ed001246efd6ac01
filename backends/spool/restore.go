package spool

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/backends"
)

// restoreStepBytes is about the most that a restore holds in memory.
const restoreStepBytes = 8 << 20

// Restorer takes what a Remote holds. Its methods copy what they are given.
type Restorer struct {
	*Catalog
	// Position starts as that of the lease, which the place must have reached.
	// The Remote raises it to the highest that it holds.
	Position uint64
	// Leased says that some varve has owned the place before.
	Leased bool

	records   map[string]backends.Event
	history   map[string][]*backends.Event
	wildcards []backends.Event
	horizons  *backends.Horizons
	large     bool
	bytes     int
	events    int
	reported  time.Time
}

func (s *Store) restore(ctx context.Context, id identity, l *lease) error {
	r := &Restorer{records: map[string]backends.Event{}, history: map[string][]*backends.Event{}, reported: time.Now()}
	if l != nil {
		r.Position, r.Leased = l.Position, true
	}
	if err := s.withCatalog(func(c *Catalog) error {
		r.Catalog = c
		if err := s.remote.Restore(ctx, r); err != nil {
			return err
		}
		return r.Flush()
	}); err != nil {
		return err
	}
	if r.events > 0 {
		s.log.Info("rebuilt the index from the volume", "events", r.events)
	}
	if err := s.dropSuperseded(); err != nil {
		return err
	}
	at := progress{position: r.Position}
	id.Built = true
	err := s.write(func(tx backends.Tx) {
		tx.SetIndex([]byte{endSpace}, at.append(nil))
		tx.SetIndex([]byte{doneSpace}, at.append(nil))
		if l != nil && len(l.Heritage) > 0 {
			tx.SetIndex([]byte{heritageSpace}, l.Heritage)
		}
		if id.write(tx); r.large {
			tx.SetIndex([]byte{largeSpace}, []byte{1})
		}
	})
	if err = errors.Join(err, s.local.Sync()); err == nil {
		s.update(func() { s.state.end, s.state.done, s.state.large = at, at, r.large })
	}
	return err
}

// local returns a copy of h in its local form. Position must be an uploaded one.
func (r *Restorer) local(h *Head, inline bool) backends.Event {
	const overhead = 256
	e, _ := localForm(nil, h, inline)
	r.bytes += e.Size() + overhead
	r.events++
	return e.Clone()
}

// Record restores a key's record. Unless whole is set, its value is left out.
func (r *Restorer) Record(h *Head, whole bool) {
	inline := whole && Inline(&h.Event)
	e := r.local(h, inline)
	r.records[e.Key], r.large = e, r.large || !inline
}

// History restores a history event. It replaces one with the same timestamp.
func (r *Restorer) History(h *Head) {
	e := r.local(h, false)
	r.history[e.Key] = append(r.history[e.Key], &e)
}

// Wildcard restores a whole wildcard event.
func (r *Restorer) Wildcard(e *backends.Event) {
	r.wildcards, r.bytes = append(r.wildcards, e.Clone()), r.bytes+e.Size()
}

// Horizons restores the horizons.
func (r *Restorer) Horizons(h backends.Horizons) { r.horizons = &h }

// Set is Catalog.Set, counting the memory that it takes.
func (r *Restorer) Set(key string, value []byte) {
	r.Catalog.Set(strings.Clone(key), slices.Clone(value))
	r.bytes += len(key) + len(value)
}

// Step is called between events. It writes out what has gathered if that is
// much. Inside a Scan of the catalog it must follow a Flush, with no Set since.
func (r *Restorer) Step() error {
	if r.bytes < restoreStepBytes {
		return r.err
	}
	if time.Since(r.reported) > 5*time.Second {
		r.reported = time.Now()
		r.store.log.Info("rebuilding the index from the volume", "events", r.events)
	}
	return r.Flush()
}

// Flush writes out what has gathered.
func (r *Restorer) Flush() error {
	changed := r.changes.Len() > 0
	err := r.store.write(func(tx backends.Tx) {
		if changed {
			r.commit(tx)
		}
		for _, e := range r.records {
			tx.SetRecord(&e)
		}
		for key, events := range r.history {
			tx.EditHistory(key, sincePurge(Settle(events)))
		}
		for i := range r.wildcards {
			tx.AddWildcard(&r.wildcards[i])
		}
		if r.horizons != nil {
			tx.SetHorizons(*r.horizons)
		}
	})
	clear(r.records)
	clear(r.history)
	r.wildcards, r.horizons, r.bytes = nil, nil, 0
	if err != nil || !changed {
		return errors.Join(err, r.err)
	}
	newer, err := r.store.local.View()
	if err == nil {
		r.note(r.Catalog.local.Close())
		r.Catalog.local = newer
	}
	return errors.Join(err, r.err)
}

// sincePurge adds sorted events, and erases all before the last purge among them.
// A former owner's request may have landed after that was carried out.
func sincePurge(events []*backends.Event) backends.HistoryEdit {
	for i, e := range slices.Backward(events) {
		if e.Kind == backends.Purge {
			return backends.HistoryEdit{EraseBefore: e.Timestamp, Add: events[i:]}
		}
	}
	return backends.HistoryEdit{Add: events}
}
