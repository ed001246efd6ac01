package ledger

import (
	"errors"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage/merge"
)

const (
	// stepEvents and stepBytes bound one commit of work that has no bound of
	// its own, such as a wildcard's sweep.
	stepEvents = 4096
	stepBytes  = 8 << 20
	// maxCachedTallies bounds the cache, which is emptied when it is reached.
	maxCachedTallies = 1 << 14
)

// writer is the open transaction, and the changes to the index that its writes
// have called for so far.
type writer struct {
	ledger  *Ledger
	tx      backends.Tx
	changes map[cell]*change
	spare   []*change
	sorted  []*change
	recent  [levelCount]*change // most events fall in the cells of the one before
	cache   map[cell]tally      // as stored
	heads   *headCache

	events, bytes int            // written in this transaction
	wildcard      backends.Event // the wildcard put whose value was read last
	key, value    []byte
}

// change is what a transaction adds to one cell's tally.
type change struct {
	cell
	tally
	erased int64    // history events that left, whose bytes are not known
	log    logBlock // only on a second
}

func newWriter(l *Ledger) writer {
	w := writer{ledger: l, changes: map[cell]*change{}, cache: map[cell]tally{}}
	if !l.settings.InMemory {
		w.heads = new(headCache)
	}
	return w
}

// refresh takes back what a failed commit left in memory. Whoever chooses a write
// by the horizons or by pruning's progress calls it first.
func (l *Ledger) refresh() (err error) {
	if l.stale {
		err = l.load()
		l.stale = err != nil
	}
	return err
}

// write runs fill in a transaction, and commits it with its index changes.
func (l *Ledger) write(fill func() error) (err error) {
	if err := l.refresh(); err != nil {
		return err
	}
	if l.tx, err = l.store.Begin(); err != nil {
		return err
	}
	defer l.end()
	if err = fill(); err == nil {
		err = l.storeChanges()
	}
	if err == nil {
		err = l.tx.Commit()
	}
	if l.stale = err != nil; !l.stale {
		l.removals.end()
	}
	return err
}

func (l *Ledger) writeDurably(fill func() error) error {
	if err := l.write(fill); err != nil {
		return err
	}
	return l.store.Sync()
}

// writeSteps calls step, a transaction each time, until it is done.
func (l *Ledger) writeSteps(step func() (done bool, err error)) (err error) {
	for done := false; !done && err == nil; {
		err = l.write(func() (err error) {
			done, err = step()
			return err
		})
	}
	return err
}

func (w *writer) end() {
	w.tx.Abort()
	for _, c := range w.changes {
		if len(w.spare) < stepEvents {
			w.spare = append(w.spare, c)
		}
	}
	clear(w.changes)
	w.tx, w.recent, w.events, w.bytes, w.wildcard = nil, [levelCount]*change{}, 0, 0, backends.Event{}
}

// full reports that the transaction has done one step's work.
func (w *writer) full() bool { return w.events >= stepEvents || w.bytes >= stepBytes }

func (w *writer) change(at cell) *change {
	if c := w.recent[at.level]; c != nil && c.cell == at {
		return c
	}
	c := w.changes[at]
	if c == nil {
		if n := len(w.spare) - 1; n >= 0 {
			c, w.spare = w.spare[n], w.spare[:n]
		} else {
			c = new(change)
		}
		*c = change{cell: at, log: c.log.emptied()}
		w.changes[at] = c
	}
	w.recent[at.level] = c
	return c
}

func (w *writer) second(t hlc.Time) *change { return w.change(cell{Seconds, secondOf(t)}) }

// cover returns what the known wildcards make of state: state itself, or a
// rewritten one that is valid until the next call.
func (w *writer) cover(state *backends.Event) (*backends.Event, error) {
	mark, ok := w.ledger.wildcards.Cover(state.Key, state.Origin(), hlc.MaxTime)
	if !ok {
		return state, nil
	}
	head, ok := merge.Rewrite(state, mark)
	if !ok {
		return state, nil
	}
	next := new(head)
	if next.Kind == backends.Put {
		if merge.MarkOf(&w.wildcard) != mark {
			found, err := findWildcard(w.tx, mark)
			if found == nil {
				return state, err
			}
			w.wildcard = *found
		}
		next.Value = w.wildcard.Value
		// The wildcard was admitted once, and is written for every key.
		if err := w.ledger.store.Admit(next); errors.Is(err, backends.ErrFull) {
			return state, err
		}
	}
	return next, nil
}
