package transport

import (
	"errors"
	"sync/atomic"
)

// Stats counts a node's traffic since it started.
type Stats struct {
	// Sessions is how many transports are open now.
	Sessions int
	// Refused counts accepted links that did not become part of a session, and
	// multicast datagrams that could not be used.
	Refused uint64

	ReceivedMessages, ReceivedBytes uint64
	SentMessages, SentBytes         uint64
	Dropped                         Drops
}

// Drops counts lost messages by cause.
type Drops struct {
	// Stalled were for a link that made no progress.
	Stalled uint64
	// Closed were for a link that had closed, or were still queued when it did.
	Closed uint64
	// Canceled were given up by their sender while they waited.
	Canceled uint64
	// Invalid were too large, or had a field that was.
	Invalid uint64
	// Incomplete arrived with fragments missing.
	Incomplete uint64
	// Stale counts frames that an unreliable link repeated or reordered.
	Stale uint64
	// Lost counts frames of reliable messages that an unreliable link did not bring.
	Lost uint64
}

// counters are updated once for each read or write, not for each message.
type counters struct {
	refused                         atomic.Uint64
	receivedMessages, receivedBytes atomic.Uint64
	sentMessages, sentBytes         atomic.Uint64

	stalled, closed, canceled, invalid, incomplete, stale, lost atomic.Uint64
}

func (c *counters) countDrop(err error) {
	switch {
	case errors.Is(err, ErrDropped):
		c.stalled.Add(1)
	case errors.Is(err, ErrClosed):
		c.closed.Add(1)
	case errors.Is(err, ErrCanceled):
		c.canceled.Add(1)
	default:
		c.invalid.Add(1)
	}
}

// Stats returns the current counts.
func (m *Manager) Stats() Stats {
	m.mu.Lock()
	sessions := len(m.transports)
	m.mu.Unlock()
	c := &m.stats
	return Stats{
		Sessions:         sessions,
		Refused:          c.refused.Load(),
		ReceivedMessages: c.receivedMessages.Load(),
		ReceivedBytes:    c.receivedBytes.Load(),
		SentMessages:     c.sentMessages.Load(),
		SentBytes:        c.sentBytes.Load(),
		Dropped: Drops{
			Stalled:    c.stalled.Load(),
			Closed:     c.closed.Load(),
			Canceled:   c.canceled.Load(),
			Invalid:    c.invalid.Load(),
			Incomplete: c.incomplete.Load(),
			Stale:      c.stale.Load(),
			Lost:       c.lost.Load(),
		},
	}
}
