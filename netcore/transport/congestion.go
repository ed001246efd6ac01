package transport

import (
	"time"

	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

// stallRecheck is how long a link that was found stalled is taken to stay so.
const stallRecheck = 10 * time.Millisecond

// stallLimit grows with the distance from a consumer. A stalled one holds up its
// router's reader, and whoever feeds that router must outwait it, or they would
// drop what the healthy consumers are waiting for too.
func (m *Manager) stallLimit(peer wire.Mode) time.Duration {
	switch {
	case m.identity.Mode == wire.Client:
		return 5 * m.config.StallTimeout
	case peer == wire.Router:
		return 2 * m.config.StallTimeout
	}
	return m.config.StallTimeout
}

// admit decides on a message for a lane that cannot take it at once.
func (q *queue) admit(l *lane, s *sending) error {
	switch {
	case q.state != queueOpen:
		return ErrClosed
	case !s.urgent:
		return q.wait(l, s, false)
	case l.size() > maxUrgentBytes:
		return errBacklog
	}
	return nil
}

// wait returns once the lane has room and, unless the caller is the one who
// is fragmenting on it, is free. It lets go of the lock meanwhile.
func (q *queue) wait(l *lane, s *sending, owner bool) error {
	for {
		limit := q.laneLimit
		if s.patient() {
			limit += q.credit
		}
		switch {
		case q.state == queueClosed, q.state == queueDraining && !owner:
			return ErrClosed
		case l.size()-l.heldBytes < limit && (owner || !l.fragmenting):
			return nil
		}
		patience := q.patience(s)
		if patience <= 0 {
			return ErrDropped
		}
		q.wake()
		if q.room == nil {
			q.room = make(chan struct{})
		}
		room := q.room
		q.mu.Unlock()
		err := s.sleep(room, patience)
		q.mu.Lock()
		if err != nil {
			return err
		}
	}
}

func (s *sending) sleep(room <-chan struct{}, limit time.Duration) error {
	s.flusher.Flush() // other links must not wait for this one
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-room:
	case <-timer.C:
	case <-s.cancel:
		return ErrCanceled
	}
	return nil
}

func (q *queue) announceRoom() {
	if q.room != nil {
		close(q.room)
		q.room = nil
	}
}

// patience returns how much longer the link may go without progress. The time
// belongs to the link and not to a message, which is why a stalled reader holds
// up its senders only once.
func (q *queue) patience(s *sending) time.Duration {
	limit := q.conn.stallLimit
	if !q.writing {
		return limit
	}
	now := q.conn.manager.now()
	if left := limit - (now - q.lastNote); left > 0 && s.patient() {
		return left
	}
	if now < q.stalledUntil {
		return 0
	}
	quiet := q.quiet(now)
	if quiet >= limit {
		q.stalledUntil = now + stallRecheck
		q.conn.reportStall()
	}
	return limit - quiet
}

// quiet returns how long ago the link last took or sent any data.
func (q *queue) quiet(now time.Duration) time.Duration {
	quiet := now - q.lastWrite
	if reporter, ok := q.conn.link.(link.IdleReporter); ok && quiet > stallRecheck {
		if idle, known := reporter.Idle(); known {
			return min(quiet, idle)
		}
	}
	return quiet
}
