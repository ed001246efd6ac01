package alignment

import (
	"errors"
	"slices"
	"time"

	"github.com/varve-io/varve/hlc"
)

// dialect is the part of one pull that differs between zenohd and varve.
type dialect interface {
	// next returns a query to send, or nil if none can be made before a reply
	// arrives or merge is called.
	next(data Snapshot) (*query, error)
	// absorb takes one reply, and may keep its memory.
	absorb(q *query, reply Message) error
	// finish follows the last reply to a query.
	finish(q *query, took time.Duration) error
	// held returns how many bytes of events wait for merge.
	held() int
	// merge hands those events to the Store.
	merge(Terms) (changed int, err error)
	// expected estimates how many events the pull will take; zero if unknown.
	expected() uint64
}

// query is one request of a pull.
type query struct {
	Message
	bulk bool
	// ranges is what a native query asked.
	ranges rangeRequest
	// lack is what its reply began with.
	lack lack
	// listing marks a stock query whose reply has no bound.
	listing bool

	id      RequestID
	sent    time.Time
	replies int
}

// pull is one attempt to take all that another replica holds.
type pull struct {
	dialect
	started time.Time
	// difference identifies what prompted the pull; see backoff.
	difference [2]uint64
	// upTo is the other's time up to which a finished pull has taken all.
	upTo hlc.Time
	// confirming says that the pull directly follows a fruitful one.
	confirming bool
	// live says that the pull leaves out the seconds that are being written.
	live bool
	// sparse is when any reply has said that the other's history is incomplete.
	sparse   Spans
	inFlight []*query
	taken    uint64
}

var errNoAnswer = errors.New("the replica did not answer")

// Reply delivers one reply to a request. The Engine keeps m's memory.
func (e *Engine) Reply(now time.Time, id RequestID, m Message) {
	defer e.advance(now)
	if id == e.discovery.request {
		e.discovered(now, m)
		return
	}
	p, q := e.find(id)
	if q == nil {
		return
	}
	q.replies++
	e.counters.BytesReceived += uint64(len(m.Payload) + len(m.Attachment))
	var err error
	if !p.zenohd {
		if q.replies > 1 {
			return
		}
		q.lack, m.Payload, err = splitReply(m)
		p.pull.sparse = p.pull.sparse.Union(q.lack.history...)
	}
	if err == nil {
		err = p.pull.absorb(q, m)
	}
	if err != nil {
		e.endPull(now, p, err)
	} else if p.pull.held() >= e.cfg.Limits.PageBytes && p.zenohd {
		e.drive(now, p)
	}
}

// Finish says that a request will have no more replies. The error is that of a
// timeout, a lost link or an error reply.
func (e *Engine) Finish(now time.Time, id RequestID, err error) {
	defer e.advance(now)
	p, q := e.find(id)
	if q == nil {
		return
	}
	p.pull.inFlight = slices.DeleteFunc(p.pull.inFlight, func(other *query) bool { return other == q })
	if err == nil {
		err = p.pull.finish(q, now.Sub(q.sent))
	}
	if err != nil {
		e.endPull(now, p, err)
		return
	}
	e.drive(now, p)
}

func (e *Engine) find(id RequestID) (*peer, *query) {
	for _, p := range e.peers {
		if p.pull == nil {
			continue
		}
		for _, q := range p.pull.inFlight {
			if q.id == id {
				return p, q
			}
		}
	}
	return nil, nil
}

// drive moves a pull on as far as it can go without a reply. It asks before it
// merges, so that the other replica works while this one writes.
func (e *Engine) drive(now time.Time, p *peer) {
	err := e.ask(now, p)
	for err == nil && p.pull.held() > 0 {
		if err = e.merge(p, p.pull); err == nil {
			err = e.ask(now, p)
		}
	}
	if err != nil || len(p.pull.inFlight) == 0 {
		e.endPull(now, p, err)
	}
}

func (e *Engine) merge(p *peer, pull *pull) error {
	changed, err := pull.merge(e.terms(p, pull))
	pull.taken += uint64(changed)
	e.counters.EventsTaken += uint64(changed)
	return err
}

func (e *Engine) ask(now time.Time, p *peer) error {
	return e.read(func(data Snapshot) error {
		for len(p.pull.inFlight) < e.cfg.Limits.Window {
			q, err := p.pull.next(data)
			if q == nil || err != nil {
				return err
			}
			q.sent = now
			q.id = e.send(Request{Key: p.alignerKey, Message: q.Message, Bulk: q.bulk, Timeout: p.timeout()})
			p.pull.inFlight = append(p.pull.inFlight, q)
		}
		return nil
	})
}

func (e *Engine) send(request Request) RequestID {
	e.lastRequest++
	request.ID = e.lastRequest
	e.counters.BytesSent += uint64(len(request.Payload) + len(request.Attachment))
	e.network.Ask(request)
	return request.ID
}

// endPull ends p's pull, which is complete unless err is set. What it had
// received is kept either way.
func (e *Engine) endPull(now time.Time, p *peer, err error) {
	ended := p.pull
	for _, q := range ended.inFlight {
		e.network.Cancel(q.id)
	}
	if ended.held() > 0 {
		err = errors.Join(err, e.merge(p, ended))
	}
	p.pull = nil
	if ended.taken > 0 {
		e.announceSoon(now)
	}
	if err != nil {
		e.pullFailed(now, p, err)
	} else {
		e.pullFinished(now, p, ended)
	}
}
