package replica

import (
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage/ledger"
)

// Legacy is the place in its group that a damaged replica leaves to the one
// that is rebuilt from it. The zero value is no place.
type Legacy struct {
	roster *membership.Roster
	gaps   []byte
}

// LegacyOf reads it from a store. It is zero if that part is damaged too.
func LegacyOf(damaged backends.Store) Legacy {
	stored, _ := ledger.StateIn(damaged, rosterState)
	roster, _ := membership.Decode(stored)
	gaps, _ := ledger.StateIn(damaged, ledger.GapsState)
	return Legacy{roster, gaps}
}

// HasReplicas reports whether another durable replica is a member of the group.
func (y Legacy) HasReplicas() bool {
	return y.roster != nil && slices.ContainsFunc(y.roster.Others, func(e membership.Entry) bool {
		return e.Durable && y.roster.Standing(&e) == membership.Member
	})
}

// PassTo gives the place to a rebuilt ledger.
func (y Legacy) PassTo(l *ledger.Ledger) error {
	if y.roster == nil {
		return nil
	}
	y.roster.Succeed(l.ReplicaID(), hlc.FromTime(time.Now()))
	return errors.Join(l.SetState(ledger.GapsState, y.gaps), l.SetState(rosterState, y.roster.Append(nil)))
}

// readable is a view of a volume that keeps values apart from their heads, less
// the events whose values are damaged. To alignment the replica lacks those, so
// one of them holds up no pull, and a verification sends it again.
type readable struct{ backends.View }

func (r readable) Records(detail backends.Detail) (backends.Cursor, error) {
	heads, err := r.View.Records(backends.Heads)
	if err != nil || detail == backends.Heads {
		return heads, err
	}
	return &readableCursor{view: r.View, heads: heads}, nil
}

// fetchRun is how many heads are kept, to be tried singly should their fetch fail.
const fetchRun = 4096

// Fetch implements backends.Fetcher.
func (r readable) Fetch(heads iter.Seq2[*backends.Event, error]) iter.Seq2[*backends.Event, error] {
	return func(yield func(*backends.Event, error) bool) {
		var run []backends.Event
		for head, err := range heads {
			if err != nil {
				yield(nil, err)
				return
			}
			if run = append(run, head.Clone()); len(run) == fetchRun {
				if !r.fetch(run, yield) {
					return
				}
				run = run[:0]
			}
		}
		r.fetch(run, yield)
	}
}

// fetch halves a run that fails, down to the values that are damaged.
func (r readable) fetch(run []backends.Event, yield func(*backends.Event, error) bool) (more bool) {
	heads := run
	for e, err := range r.View.(backends.Fetcher).Fetch(func(each func(*backends.Event, error) bool) {
		for i := 0; i < len(heads) && each(&heads[i], nil); i++ {
		}
	}) {
		if errors.Is(err, backends.ErrCorrupt) {
			return len(run) <= 1 || r.fetch(run[:len(run)/2], yield) && r.fetch(run[len(run)/2:], yield)
		}
		if !yield(e, err) || err != nil {
			return false
		}
		run = run[1:]
	}
	return true
}

type readableCursor struct {
	view          backends.View
	heads, values backends.Cursor
	reached       *backends.Event // by SeekKey or NextKey
	err           error
}

func (c *readableCursor) Find(key string) *backends.Event { return c.whole(c.heads.Find(key)) }
func (c *readableCursor) Seek(key string) *backends.Event { return c.first(c.heads.Seek(key)) }
func (c *readableCursor) Next() *backends.Event           { return c.first(c.heads.Next()) }
func (c *readableCursor) SeekKey(key string) string       { return c.reach(c.Seek(key)) }
func (c *readableCursor) NextKey() string                 { return c.reach(c.Next()) }
func (c *readableCursor) Record() *backends.Event         { return c.reached }

func (c *readableCursor) reach(e *backends.Event) string {
	if c.reached = e; e == nil {
		return ""
	}
	return e.Key
}

func (c *readableCursor) first(head *backends.Event) *backends.Event {
	for ; head != nil && c.err == nil; head = c.heads.Next() {
		if e := c.whole(head); e != nil {
			return e
		}
	}
	return nil
}

func (c *readableCursor) whole(head *backends.Event) *backends.Event {
	if head != nil && c.values == nil && c.err == nil {
		c.values, c.err = c.view.Records(backends.Values)
	}
	if head == nil || c.err != nil {
		return nil
	}
	e := c.values.Find(head.Key)
	if e == nil {
		if err := c.values.Close(); !errors.Is(err, backends.ErrCorrupt) {
			c.err = err
		}
		c.values = nil
	}
	return e
}

func (c *readableCursor) Close() error {
	if c.values != nil {
		c.err = errors.Join(c.err, c.values.Close())
	}
	return errors.Join(c.err, c.heads.Close())
}

// History reads in bulk up to the first damage, and from there an instant at a time.
func (r readable) History(key string, span backends.Span, order backends.Order, detail backends.Detail) iter.Seq2[*backends.Event, error] {
	if detail == backends.Heads {
		return r.View.History(key, span, order, detail)
	}
	return func(yield func(*backends.Event, error) bool) {
		read, damaged := 0, false
		for e, err := range r.View.History(key, span, order, detail) {
			if damaged = errors.Is(err, backends.ErrCorrupt); damaged {
				break
			}
			if read++; !yield(e, err) {
				return
			}
		}
		if !damaged {
			return
		}
		for head, err := range r.View.History(key, span, order, backends.Heads) {
			if read--; err == nil && read >= 0 {
				continue
			}
			var e *backends.Event
			if err == nil {
				e, err = firstMatch(r.View.History(key, instant(head.Timestamp.Time), order, detail),
					func(e *backends.Event) bool { return e.Timestamp == head.Timestamp })
				if errors.Is(err, backends.ErrCorrupt) {
					continue
				}
			}
			if (e != nil || err != nil) && !yield(e, err) {
				return
			}
		}
	}
}
