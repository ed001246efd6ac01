package routing

import (
	"sync/atomic"
	"time"
)

// Stats counts what a node has routed since it started.
type Stats struct {
	// Samples and Queries entered the node; Replies went to their askers.
	Samples, Queries, Replies uint64
	// DroppedSamples and DroppedReplies are copies that a link did not take.
	DroppedSamples, DroppedReplies uint64
	// QueryTimeouts ran out of time here.
	QueryTimeouts uint64
	// LostBranches are neighbours and group members that left a query unfinished.
	LostBranches uint64
	// FutureTimestamps were further ahead of this node's clock than it allows.
	FutureTimestamps uint64
	// Filtered messages were stopped by a configured filter.
	Filtered uint64
	// Refused messages had an unusable key or went past a limit.
	Refused uint64

	// Faces is the present number of neighbours.
	Faces int
	// Subscribers, Queryables and Tokens are the distinct key expressions known.
	Subscribers, Queryables, Tokens int
}

type counters struct {
	samples, queries, replies      atomic.Uint64
	droppedSamples, droppedReplies atomic.Uint64
	queryTimeouts, lostBranches    atomic.Uint64
	futureTimestamps               atomic.Uint64
	filtered, refused              atomic.Uint64
}

// Stats returns the present counts.
func (r *Router) Stats() Stats {
	r.mu.RLock()
	defer r.mu.RUnlock()
	c := &r.counters
	return Stats{
		Samples: c.samples.Load(), Queries: c.queries.Load(), Replies: c.replies.Load(),
		DroppedSamples: c.droppedSamples.Load(), DroppedReplies: c.droppedReplies.Load(),
		QueryTimeouts: c.queryTimeouts.Load(), LostBranches: c.lostBranches.Load(),
		FutureTimestamps: c.futureTimestamps.Load(),
		Filtered:         c.filtered.Load(), Refused: c.refused.Load(),
		Faces:       len(r.faces),
		Subscribers: r.tables[Subscriber].Len(), Queryables: r.tables[Queryable].Len(), Tokens: r.tables[Token].Len(),
	}
}

// warningPeriod is the least time between two warnings of one kind.
const warningPeriod = time.Minute

// throttle keeps a flood of faults from flooding the log.
type throttle struct{ next atomic.Int64 }

func (t *throttle) allows(now time.Duration) bool {
	next := t.next.Load()
	return int64(now) >= next && t.next.CompareAndSwap(next, int64(now+warningPeriod))
}

// refuse counts a message whose key cannot be used.
func (r *Router) refuse(from *face, err error) {
	r.counters.refused.Add(1)
	if r.keyWarning.allows(r.now()) {
		r.cfg.Logger.Warn("ignored a message with an unusable key", "from", from.origin.ID, "error", err)
	}
}
