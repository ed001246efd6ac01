package cli

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/storage"
)

const (
	// batchBytes is what one query of an import carries, counting rowOverhead for each row.
	batchBytes  = 1 << 20
	rowOverhead = 32
	// batchesInFlight keeps the node merging while the next batch is read.
	batchesInFlight = 4
)

// loader writes the rows of an import in acknowledged batches.
type loader struct {
	ctx      context.Context
	c        *connection
	acks     int
	inFlight *errgroup.Group
	// ordered lets one batch of rows without timestamps go at a time, since
	// their order is all that tells which is newest.
	ordered sync.Mutex
	repeats *repeats // guarded by ordered
	// unseen says that repeats has not been shown the input beforehand.
	unseen bool
	// vacant says that none of the input's keys had a value, so no row can
	// repeat or contradict one.
	vacant bool

	batch               []backends.Event
	bytes               int
	firstLine, lastLine int

	written   atomic.Int64
	unchanged int64 // guarded by ordered
}

func newLoader(ctx context.Context, c *connection, acks int) *loader {
	l := &loader{c: c, acks: acks, repeats: newRepeats(), unseen: true}
	l.inFlight, l.ctx = errgroup.WithContext(ctx)
	l.inFlight.SetLimit(batchesInFlight)
	return l
}

// preview takes a row of an input that can be read twice, before any is added.
func (l *loader) preview(s *netcore.Sample, _ int) error {
	l.unseen = false
	l.repeats.note(new(storage.EventOf(s)))
	return l.ctx.Err()
}

func (l *loader) add(s *netcore.Sample, line int) error {
	if len(l.batch) == 0 {
		l.firstLine = line
	}
	e := storage.EventOf(s)
	e.Payload = bytes.Clone(e.Payload) // a reader reuses nothing else
	l.batch, l.bytes, l.lastLine = append(l.batch, e), l.bytes+e.Size()+rowOverhead, line
	if l.bytes < batchBytes {
		return nil
	}
	l.send()
	return l.ctx.Err()
}

// finish waits for the batches. A failed one is why reading ended, if it did.
func (l *loader) finish(readErr error) error {
	if readErr == nil && len(l.batch) > 0 {
		l.send()
	}
	if err := l.inFlight.Wait(); err != nil {
		return err
	}
	return readErr
}

func (l *loader) send() {
	batch, lines := l.batch, fmt.Sprintf("lines %d to %d", l.firstLine, l.lastLine)
	l.batch, l.bytes = make([]backends.Event, 0, len(batch)), 0
	unstamped := slices.ContainsFunc(batch, func(e backends.Event) bool { return e.Timestamp.IsZero() })
	if unstamped {
		l.ordered.Lock()
	}
	l.inFlight.Go(func() error {
		if unstamped {
			defer l.ordered.Unlock()
			batch = l.dropRepeats(batch)
		}
		stamped, err := stampedRows(batch)
		if err == nil && !l.vacant {
			err = matchStoredTimes(l.ctx, l.c, stamped)
		}
		if err == nil {
			err = l.c.client().WriteBatch(l.ctx, batch, l.acks)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", lines, err)
		}
		l.written.Add(int64(len(batch)))
		return nil
	})
}

func (l *loader) dropRepeats(batch []backends.Event) []backends.Event {
	if l.vacant {
		return batch
	}
	for i := 0; l.unseen && i < len(batch); i++ {
		l.repeats.note(&batch[i])
	}
	kept := l.repeats.drop(l.ctx, l.c, batch, l.acks)
	l.unchanged += int64(len(batch) - len(kept))
	return kept
}

// area is the narrowest "PREFIX/**" that includes some keys.
type area struct {
	prefix          string // empty, or it ends in a slash
	begun, verbatim bool
}

func (a *area) add(key string) {
	if !a.begun {
		a.prefix, a.begun = key[:strings.LastIndexByte(key, '/')+1], true
	}
	for !strings.HasPrefix(key, a.prefix) {
		a.prefix = a.prefix[:strings.LastIndexByte(a.prefix[:len(a.prefix)-1], '/')+1]
	}
	a.verbatim = a.verbatim || strings.Contains(key, "@") // no wildcard matches it
}

// firstEvents selects one event of each storage.
func (a *area) firstEvents() string { return a.prefix + "**?_time=[..];_deletes;_limit=1" }

// isEmpty spares a large import a get for each key.
func (a *area) isEmpty(ctx context.Context, c *connection) bool {
	for range c.client().Get(ctx, a.firstEvents()) {
		return false
	}
	return !a.verbatim
}
