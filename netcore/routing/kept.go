package routing

import (
	"context"
	"sync/atomic"

	"github.com/varve-io/varve/netcore/wire"
)

// Kept holds a query open after its handler has returned. It is safe for
// concurrent use.
type Kept struct {
	query    *Query
	ctx      context.Context
	cancel   context.CancelCauseFunc
	finished atomic.Bool
}

// Keep holds q open until the result's Finish.
func (q *Query) Keep() *Kept {
	k := &Kept{query: q}
	k.ctx, k.cancel = context.WithCancelCause(context.Background())
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ended.Load() {
		k.finished.Store(true)
		k.cancel(q.cause)
	} else {
		q.refs.Add(1)
		q.kept = append(q.kept, k.cancel)
	}
	return k
}

// Keep returns another hold on the same query.
func (k *Kept) Keep() *Kept {
	if k.finished.Load() || !k.query.retain() {
		return k
	}
	defer k.query.release(nil)
	return k.query.Keep()
}

// Context ends once replies are of no more use. Its cause says why.
func (k *Kept) Context() context.Context { return k.ctx }

// Respond sends a reply, and may change m. It blocks while the asker's link is full.
func (k *Kept) Respond(m *wire.Response) error {
	if k.finished.Load() {
		return context.Cause(k.ctx)
	}
	return k.query.respond(m, nil, nil)
}

// Finish releases the query. Further calls do nothing.
func (k *Kept) Finish() {
	k.cancel(ErrFinished)
	if !k.finished.Swap(true) {
		k.query.release(nil)
	}
}
