package alignment

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/hlc"
)

const (
	// firstRetry is the wait after a failure, which doubles up to an interval.
	firstRetry = 100 * time.Millisecond
	// queryTimeout doubles with each failure, so that any value passes any link.
	queryTimeout       = 30 * time.Second
	maxTimeoutDoubling = 6
	// A replica without a token is gone after this many intervals of silence,
	// and silenceSlack more.
	silentRounds = 3
	silenceSlack = 5 * time.Second
	// afterglow is how long a replica's digests are ignored once its token has
	// gone: they were sent before that.
	afterglow = time.Second
	// A fruitless difference is shown as unsettled from unsettledAfter pulls on,
	// and the wait between pulls doubles up to 2^maxBackoffDoubling half intervals.
	unsettledAfter     = 3
	maxBackoffDoubling = 7
)

// peer is the state of this process's dealings with another replica.
type peer struct {
	id         hlc.ID
	zenohd     bool
	alignerKey string

	// token says that its liveliness token is up, and reachable that it has been
	// heard since it was last lost.
	token, reachable bool
	tokenLost        time.Time
	askWait          time.Duration
	lastContact      time.Time
	skew             time.Duration
	// heard or digest is its last word, by dialect.
	heard  *announcement
	digest *stockDigest
	eras   Eras

	// due says that its last word is to be acted on, once notBefore has come.
	due       bool
	notBefore time.Time
	pull      *pull
	// deferred is since when a pull has waited for that from another replica.
	deferred time.Time
	// compared holds both sides' fingerprints at the comparison before.
	compared [2]uint64
	// fresh says that no pull has finished since it appeared.
	fresh bool
	// thorough says that the next pull must look into crowded seconds too.
	thorough bool
	// backoffs are for the cold era and the rest with zenohd; varve uses the first.
	backoffs [2]backoff
	failures int

	aligned     bool
	lastAligned time.Time
	lastError   string
}

// backoff spaces out pulls that find nothing to take. A difference is known by
// the XOR of both sides' fingerprints, which writes that reach both leave alone.
type backoff struct {
	difference uint64
	strikes    int
	until      time.Time
}

func (b *backoff) holds(now time.Time, difference uint64) bool {
	return b.difference == difference && now.Before(b.until)
}

func (b *backoff) strike(now time.Time, difference uint64, interval time.Duration) {
	if b.difference != difference {
		*b = backoff{difference: difference}
	}
	b.until = now.Add(interval / 2 << min(b.strikes, maxBackoffDoubling))
	b.strikes++
}

func (p *peer) unsettled() bool {
	return max(p.backoffs[0].strikes, p.backoffs[1].strikes) >= unsettledAfter
}

func (p *peer) timeout() time.Duration { return queryTimeout << min(p.failures, maxTimeoutDoubling) }

func (e *Engine) findPeer(id hlc.ID) *peer {
	for _, p := range e.peers {
		if p.id == id {
			return p
		}
	}
	return nil
}

// peer finds or adds a peer. It returns nil if there are too many.
func (e *Engine) peer(id hlc.ID, zenohd bool) *peer {
	if len(e.peers) == membership.MaxEntries {
		e.peers = slices.DeleteFunc(e.peers, func(p *peer) bool { return !p.reachable && !p.token && p.id != id })
	}
	if p := e.findPeer(id); p != nil || len(e.peers) == membership.MaxEntries {
		if p != nil && p.zenohd != zenohd {
			return nil
		}
		return p
	}
	p := &peer{id: id, zenohd: zenohd, alignerKey: e.group.nativeAlignerKey(id)}
	if zenohd {
		p.alignerKey = e.group.stockAlignerKey(id.String())
	}
	e.peers = append(e.peers, p)
	return p
}

// contact notes that p was heard, and reports whether it has just appeared.
func (e *Engine) contact(now time.Time, p *peer) (appeared bool) {
	if appeared = !p.reachable; appeared {
		p.fresh, p.failures, p.backoffs, p.notBefore = true, 0, [2]backoff{}, now
		e.log.Info("replica is reachable", "peer", p.id, "zenohd", p.zenohd)
	}
	p.reachable, p.lastContact, p.due = true, now, true
	return appeared
}

func (e *Engine) lose(now time.Time, p *peer) {
	if p.reachable {
		e.log.Info("replica is out of reach", "peer", p.id)
	}
	e.abandon(now, p)
	p.reachable, p.aligned, p.lastError = false, false, ""
	if entry := e.roster.Find(p.id); entry != nil {
		entry.Reachable = false
	}
}

var errAbandoned = errors.New("abandoned")

func (e *Engine) abandon(now time.Time, p *peer) {
	if p.pull != nil {
		e.endPull(now, p, errAbandoned)
	}
	p.due = false
}

func (e *Engine) forgetSilent(now time.Time) {
	silent := func(since time.Time) bool { return now.Sub(since) > silentRounds*e.cfg.Interval+silenceSlack }
	for _, p := range e.peers {
		if p.reachable && !p.token && p.pull == nil && silent(p.lastContact) {
			e.lose(now, p)
		}
	}
	e.peers = slices.DeleteFunc(e.peers, func(p *peer) bool { return !p.reachable && !p.token && e.roster.Find(p.id) == nil })
	e.mismatches = slices.DeleteFunc(e.mismatches, func(m mismatch) bool { return now.After(m.until) })
}

// consider acts on p's last word.
func (e *Engine) consider(now time.Time, p *peer) {
	entry := e.roster.Find(p.id)
	if !p.reachable || entry == nil || entry.Forgotten || e.roster.Self.Forgotten || p.zenohd && e.roster.Doubtful() {
		return
	}
	compare := e.compareVarve
	if p.zenohd {
		compare = e.compareZenohd
	}
	var next *pull
	err := e.read(func(data Snapshot) (err error) {
		next, err = compare(now, p, data)
		return err
	})
	if err != nil {
		e.pullFailed(now, p, err)
	} else if next != nil && e.cfg.ReadOnly {
		p.aligned = false
	} else if next != nil {
		e.startPull(now, p, next)
	}
}

func (e *Engine) startPull(now time.Time, p *peer, next *pull) {
	p.pull, next.started, p.deferred = next, now, time.Time{}
	e.counters.Pulls++
	e.drive(now, p)
}

func (e *Engine) agree(now time.Time, p *peer) {
	p.aligned, p.lastAligned, p.backoffs, p.fresh = true, now, [2]backoff{}, false
	p.failures, p.lastError, e.copiedUpTo = 0, "", ""
}

func (e *Engine) pullFailed(now time.Time, p *peer, err error) {
	if errors.Is(err, errAbandoned) || errors.Is(err, context.Canceled) {
		return
	}
	if p.lastError != err.Error() {
		p.lastError = err.Error()
		e.log.Warn("a pull failed, and will be tried again", "peer", p.id, "error", err)
	}
	e.counters.FailedPulls++
	p.notBefore = now.Add(min(firstRetry<<min(p.failures, 16), e.cfg.Interval))
	p.failures, p.aligned = p.failures+1, false
	p.due = !p.zenohd // whose next digest shows that it is still there
}

func (e *Engine) pullFinished(now time.Time, p *peer, ended *pull) {
	p.failures, p.lastError = 0, ""
	if ended.taken > 0 {
		p.backoffs = [2]backoff{}
		e.log.Debug("pulled", "peer", p.id, "events", ended.taken, "took", now.Sub(ended.started))
	}
	was := p.unsettled()
	if p.zenohd {
		e.pulledZenohd(now, p, ended)
	} else {
		e.pulledVarve(now, p, ended)
	}
	if p.unsettled() && !was {
		e.log.Warn("a replica differs, but holds nothing that this one can take; pulls from it will slow down", "peer", p.id)
	}
}
