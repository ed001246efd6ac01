package transport

import (
	"slices"
	"time"

	"github.com/varve-io/varve/netcore/wire"
)

// handoverQuiet is how long a class must have been unused before it leaves a
// link that still works. The links of a session share their sequence numbers,
// and a stock node discards a frame that a later one has overtaken.
const handoverQuiet = time.Second

// classUse is when a class was last seen to be in use.
type classUse struct {
	nextSN uint32
	quiet  time.Duration // the time from which it may move
}

// steer gives each class the link that fits it best, or among equals the
// oldest. The caller holds t.mu.
func (t *Transport) steer() {
	noSender := t.sending.TryLock()
	if noSender {
		defer t.sending.Unlock()
	}
	for i := range class(classes) {
		var best *conn
		for _, c := range t.conns {
			if best == nil || c.fit(i) > best.fit(i) {
				best = c
			}
		}
		current := t.routes[i].Load()
		if best != nil && (!slices.Contains(t.conns, current) || t.isQuiet(i, current) && noSender) {
			t.routes[i].Store(best)
		}
	}
}

// resteer moves the classes that were busy when a better link came.
func (t *Transport) resteer() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.conns) > 1 {
		t.steer()
	}
}

func (c *conn) fit(i class) int { return c.terms.affinity.fit(i, c.info.Reliable) }

func (t *Transport) isQuiet(i class, on *conn) bool {
	if !t.terms.qos {
		i = classOf(wire.Data, i.reliable()) // they all share its numbers
	}
	now, use, q := t.manager.now(), &t.uses[i], &on.queue
	q.mu.Lock()
	unsent := q.lanes[i.priority()].head != nil || q.writing
	q.mu.Unlock()
	if next := t.sn.peek(i); next != use.nextSN || unsent && use.quiet != 0 {
		*use = classUse{next, now + handoverQuiet}
	}
	return now >= use.quiet && t.replies.tracked.Load() == 0
}
