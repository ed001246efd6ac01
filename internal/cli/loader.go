package cli

import (
	"bytes"
	"context"
	"fmt"
	"slices"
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
	l.inFlight.Go(func() (err error) {
		if unstamped {
			defer l.ordered.Unlock()
			for i := 0; l.unseen && i < len(batch); i++ {
				l.repeats.note(&batch[i])
			}
			rows := len(batch)
			batch = l.repeats.drop(l.ctx, l.c, batch)
			l.unchanged += int64(rows - len(batch))
		}
		if len(batch) > 0 {
			if err := l.c.client().WriteBatch(l.ctx, batch, l.acks); err != nil {
				return fmt.Errorf("%s: %w", lines, err)
			}
		}
		l.written.Add(int64(len(batch)))
		return nil
	})
}
