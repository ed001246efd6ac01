package objects

import (
	"context"
	"errors"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/ordered"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
)

const (
	// smallObject is the size up to which reading an object costs no more than
	// asking about it.
	smallObject = 4 << 10
	// maxFindings is the most changes that one listing notes.
	maxFindings = 100_000
	// One call of Changes reads about this much.
	changeBytes, changeCount = 16 << 20, 4096
)

// foreignID is the clock of a timestamp that is made from a modification time,
// as in zenohd.
var foreignID = hlc.ID{1}

// watch is the search for what other programs have done.
type watch struct {
	findings  []*finding
	truncated bool
	// previous and latest are when the last two listings began.
	previous, latest hlc.Time
	// offered has, by name, versions that went to the storage and may have lost
	// to a newer event. They are not offered again.
	offered map[string]string
	// recent names those of the last call of Changes.
	recent []string
}

// finding is an object that the catalog does not describe, or its absence.
type finding struct {
	key string
	Object
	gone    bool
	read    bool
	payload []byte
	// stamped says that the object had a timestamp of its own.
	stamped bool
}

func fits(key string, o Object) bool {
	return len(key) <= ordered.MaxKeySize && o.Size <= ordered.MaxEventSize-2*ordered.MaxKeySize
}

// examine learns the object's timestamp and encoding, and its payload if read is set.
func (a *Archive) examine(ctx context.Context, f *finding, read bool) (err error) {
	var o Object
	if f.read = read; read {
		o, f.payload, err = a.bucket.Get(ctx, f.Name, 0, 0)
	} else {
		o, err = a.bucket.Stat(ctx, f.Name)
	}
	if f.gone = errors.Is(err, ErrNotFound); f.gone {
		return nil
	} else if err != nil {
		return err
	}
	if f.Object, f.stamped = o, !o.Timestamp.IsZero(); !f.stamped {
		f.Timestamp = hlc.Timestamp{Time: hlc.FromTime(o.Modified), ID: foreignID}
		if now := time.Now(); o.Modified.After(now) {
			f.Timestamp.Time = hlc.FromTime(now) // or no put could replace it
		}
	}
	return nil
}

func (f *finding) event(a *Archive) backends.Event {
	value := backends.Value{Payload: f.payload, Encoding: a.storage.ParseEncoding(f.Encoding)}
	return backends.Event{Key: f.key, Timestamp: f.Timestamp, Value: value}
}

func (f *finding) entry(a *Archive) entry {
	n := entryFor(new(f.event(a)))
	if n.name, n.version = f.Name, f.Version; !f.read {
		n.whole, n.size, n.hash = false, uint64(f.Size), 0
	}
	return n
}

// Changes implements spool.Watcher.
func (a *Archive) Changes(ctx context.Context, c *spool.Catalog) (events []backends.Event, more bool, err error) {
	w := &a.watch
	if w.recent = nil; len(w.findings) == 0 {
		if err := a.compare(ctx, c); err != nil {
			a.Rewind()
			return nil, false, err
		}
	}
	count := 0
	for size := int64(0); count < len(w.findings) && count < changeCount && size < changeBytes; count++ {
		size += w.findings[count].Size
	}
	step := w.findings[:count]
	w.findings = w.findings[count:]
	defer clear(step)
	if err := each(ctx, step, func(ctx context.Context, f *finding) error { return a.examine(ctx, f, true) }); err != nil {
		a.Rewind()
		return nil, false, err
	}
	for _, f := range step {
		if e := a.judge(c, f); e != nil {
			events = append(events, *e)
		}
	}
	if len(w.findings) == 0 && count > 0 {
		w.findings = nil
	}
	return events, len(w.findings) > 0 || w.truncated, c.Err()
}

// Rewind implements spool.Watcher.
func (a *Archive) Rewind() {
	w := &a.watch
	for _, name := range w.recent {
		delete(w.offered, name)
	}
	w.findings, w.recent = nil, nil
}

// judge returns the event that a finding stands for, if any. One with no
// timestamp of its own comes after all that has happened to its key, and after
// the last listing that did not show it, whatever its modification time says.
func (a *Archive) judge(c *spool.Catalog, f *finding) *backends.Event {
	old := entryOf(c, f.key)
	if !f.stamped {
		at := max(f.Timestamp.Time, old.Timestamp.Time+1, a.watch.previous)
		f.Timestamp = hlc.Timestamp{Time: c.Unopposed(f.key, at), ID: foreignID}
	}
	switch known := fold(old.name) == fold(f.Name); {
	case f.gone && known:
		return &backends.Event{Key: f.key, Kind: backends.Delete, Timestamp: f.Timestamp}
	case f.gone, known && old.version == f.Version:
		return nil
	case known && old.hash == xxh3.Hash(f.payload) && (!f.stamped || f.Timestamp == old.Timestamp):
		old.version = f.Version // it was only copied or touched
		c.Set(recordSpace+f.key, old.encode())
		return nil
	}
	a.held[f.key], a.watch.offered[f.Name] = f.entry(a), f.Version
	a.watch.recent = append(a.watch.recent, f.Name)
	return new(f.event(a))
}

// compare lists the bucket, and notes where it differs from the catalog.
func (a *Archive) compare(ctx context.Context, c *spool.Catalog) error {
	w, started := &a.watch, hlc.FromTime(time.Now())
	// A sum over the names shows whether any is missing, without holding them.
	var sum uint64
	offered := map[string]string{}
	w.truncated = false
	note := func(f *finding) {
		if w.truncated = len(w.findings) >= maxFindings; !w.truncated {
			w.findings = append(w.findings, f)
		}
	}
	err := a.bucket.List(ctx, "", func(o Object) error {
		key, ok := a.keyOf(o.Name)
		if !ok {
			return nil
		}
		old := entryOf(c, key)
		known := fold(old.name) == fold(o.Name)
		if known {
			sum += xxh3.HashString(old.name)
		}
		switch {
		case known && old.version == o.Version || !fits(key, o):
		case w.offered[o.Name] == o.Version:
			offered[o.Name] = o.Version
		default:
			note(&finding{key: key, Object: o})
		}
		return c.Err()
	})
	if err != nil {
		return err
	}
	w.offered, w.previous, w.latest = offered, w.latest, started
	return a.findMissing(ctx, c, sum, note)
}

func (a *Archive) findMissing(ctx context.Context, c *spool.Catalog, listed uint64, note func(*finding)) error {
	expected := func(yield func(entry) bool) {
		for _, value := range c.Scan(recordSpace, "") {
			n := decodeEntry(c, value)
			if _, shown := a.keyOf(n.name); shown && !yield(n) {
				return
			}
		}
	}
	for n := range expected {
		listed -= xxh3.HashString(n.name)
	}
	if listed == 0 {
		return c.Err()
	}
	for n := range expected {
		if _, err := a.bucket.Stat(ctx, n.name); errors.Is(err, ErrNotFound) {
			note(&finding{key: n.Clone().Key, Object: Object{Name: n.name}})
		} else if err != nil {
			return err
		}
	}
	return c.Err()
}
