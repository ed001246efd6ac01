package routing

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// sweepPause is the least time between two searches for expired queries.
const sweepPause = 10 * time.Millisecond

// queryTable holds the open queries that one face has asked. One timer, set
// for the earliest deadline, serves them all, so a query that is answered in
// time costs no timer work.
type queryTable struct {
	mu      sync.Mutex
	queries map[uint32]*Query
	timer   *time.Timer
	alarm   time.Duration // when it fires, by Router.now; zero if it is not set
	closed  bool
}

func (t *queryTable) add(q *Query) error {
	r := q.router
	t.mu.Lock()
	defer t.mu.Unlock()
	switch limit := r.cfg.Limits.PendingQueries; {
	case t.closed:
		return ErrClosed
	case len(t.queries) >= limit:
		r.counters.refused.Add(1)
		return fmt.Errorf("too many queries: %d from this session are still open", limit)
	case t.queries[q.id] != nil:
		r.counters.refused.Add(1)
		return fmt.Errorf("request id %d is still in use", q.id)
	case t.queries == nil:
		t.queries = map[uint32]*Query{}
	}
	t.queries[q.id] = q
	t.wakeBy(r, time.Duration(q.deadline.Load()))
	return nil
}

func (t *queryTable) wakeBy(r *Router, deadline time.Duration) {
	if t.alarm != 0 && t.alarm <= deadline {
		return
	}
	t.alarm = deadline
	if t.timer == nil {
		t.timer = time.AfterFunc(deadline-r.now(), func() { t.sweep(r) })
	} else {
		t.timer.Reset(deadline - r.now())
	}
}

func (t *queryTable) sweep(r *Router) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.alarm = 0
	now := r.now()
	for id, q := range t.queries {
		waiting := q.sending.Load() > 0 // on the asker, which is not a lack of progress
		deadline := time.Duration(q.deadline.Load())
		if deadline > now || waiting {
			t.wakeBy(r, max(deadline, now+sweepPause))
		} else if q.retain() {
			delete(t.queries, id)
			r.counters.queryTimeouts.Add(1)
			go q.interrupt(ErrTimeout) // the error reply may block
		}
	}
}

func (t *queryTable) remove(q *Query) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queries[q.id] == q {
		delete(t.queries, q.id)
	}
}

// hold returns a query with a reference for the caller, or nil.
func (t *queryTable) hold(id uint32) *Query {
	t.mu.Lock()
	defer t.mu.Unlock()
	if q := t.queries[id]; q != nil && q.retain() {
		return q
	}
	return nil
}

// close returns the open queries, each with a reference for the caller.
func (t *queryTable) close() (open []*Query) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, q := range t.queries {
		if q.retain() {
			open = append(open, q)
		}
	}
	if t.timer != nil {
		t.timer.Stop()
	}
	t.queries, t.closed = nil, true
	return open
}

// branchTable holds the queries that one face has yet to finish answering,
// under the request ids that we gave them. Each entry owns a reference.
type branchTable struct {
	mu      sync.Mutex
	queries map[uint32]*Query
	lastID  uint32
	closed  bool
}

func (t *branchTable) add(q *Query) (id uint32, open bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return 0, false
	}
	if t.queries == nil {
		t.queries = map[uint32]*Query{}
	}
	for t.lastID++; t.queries[t.lastID] != nil; {
		t.lastID++
	}
	t.queries[t.lastID] = q
	return t.lastID, true
}

// hold returns a query with a further reference for the caller, or nil.
func (t *branchTable) hold(id uint32) *Query {
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.queries[id]
	if q != nil {
		q.refs.Add(1)
	}
	return q
}

// holdAll is hold for every branch.
func (t *branchTable) holdAll() []*Query {
	t.mu.Lock()
	defer t.mu.Unlock()
	open := slices.Collect(maps.Values(t.queries))
	for _, q := range open {
		q.refs.Add(1)
	}
	return open
}

// take removes a branch, and hands its reference to the caller.
func (t *branchTable) take(id uint32) *Query {
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.queries[id]
	delete(t.queries, id)
	return q
}

// close takes every branch.
func (t *branchTable) close() []*Query {
	t.mu.Lock()
	defer t.mu.Unlock()
	open := slices.Collect(maps.Values(t.queries))
	t.queries, t.closed = nil, true
	return open
}
