package transport

import (
	"time"

	"github.com/varve-io/varve/netcore/wire"
)

// A socket shows its reader's progress only in steps of some hundred KiB, which
// a slow one takes longer to work through than a stall may last. So a reader
// tells a varve neighbour how much it has delivered.
const (
	// A note needs progressBytes to have been delivered, and progressGap to have passed.
	progressBytes = 4 << 10
	progressGap   = 250 * time.Millisecond
	// maxCredit bounds how far notes let a full lane grow.
	maxCredit = 4 << 20
)

// progress is what a reader has yet to report.
type progress struct {
	queue     *queue // nil if the other side takes no notes
	delivered int
	nextCheck int
	nextNote  time.Duration
}

func (p *progress) add(bytes int) {
	if p.delivered += bytes; p.delivered >= p.nextCheck+progressBytes {
		p.report()
	}
}

func (p *progress) report() {
	q := p.queue
	if p.delivered = min(p.delivered, maxCredit); q == nil {
		p.delivered = 0
		return
	}
	p.nextCheck = p.delivered
	now := q.conn.manager.now()
	if now < p.nextNote {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.first == nil && q.state == queueOpen {
		q.first = q.ownChunk(wire.AppendProgress(nil, uint64(p.delivered)))
		q.wake()
		p.delivered, p.nextCheck, p.nextNote = 0, 0, now+progressGap
	}
}

// noteProgress takes the other side's note. While a write is stuck, senders may
// queue as much as was delivered, so that their own feeders see progress too.
func (q *queue) noteProgress(delivered uint64) {
	now := q.conn.manager.now()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lastNote = now; q.writing && now-q.lastWrite >= progressGap {
		q.credit = min(q.credit+int(min(delivered, maxCredit)), maxCredit)
		q.announceRoom()
	}
}

// patient reports whether a message may be slowed to the pace that notes show.
// One that a stock node or a router brought may not: somewhere behind it is a
// sender that hears no notes, and would take this node for stalled.
func (s *sending) patient() bool { return s.flusher == nil || !s.flusher.hurried }
