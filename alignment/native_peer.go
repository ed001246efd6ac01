package alignment

import (
	"time"

	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/hlc"
)

const (
	// A replica that lacks many events takes them from one other at a time, or it
	// would get each twice. The next waits in steps, up to maxDeferral.
	deferralStep = 100 * time.Millisecond
	maxDeferral  = 30 * time.Second
	// Under steady writes replicas always differ a little. A pull is then followed
	// by a rest of restFactor times its length, up to maxRestRounds intervals.
	restFactor    = 20
	maxRestRounds = 6
)

func (e *Engine) hearVarve(now time.Time, g group, replica hlc.ID, payload []byte) {
	a, err := decodeAnnouncement(payload)
	if err != nil || a.roster.Self.Replica != replica {
		e.counters.Malformed++
		if err != nil && g == e.group {
			e.note("replica "+replica.String()+" cannot be understood", err)
		}
		return
	}
	if e.checkProfile(now, a) || g != e.group {
		return
	}
	p := e.peer(replica, false)
	if p == nil || !p.token && now.Sub(p.tokenLost) < afterglow {
		return
	}
	if err := e.hearRoster(now, a); err != nil {
		e.note("a digest could not be compared", err)
		return
	}
	e.store.SetDelivered(e.roster.Delivered())
	p.heard, p.eras, p.skew = a, a.eras, a.sent.Sub(hlc.FromTime(now))
	if e.contact(now, p) || a.asking {
		e.announceSoon(now)
	}
}

// compareVarve returns the pull that p's announcement calls for, if any.
func (e *Engine) compareVarve(now time.Time, p *peer, data Snapshot) (*pull, error) {
	// Until the group waits for a newcomer, what it pulls could fall behind the
	// group's horizon. A pull from a doubtful replica would leave out its old values.
	joining := e.standing != membership.Member
	if joining && (p.heard.roster.Find(e.cfg.Replica) == nil || p.heard.roster.Doubtful()) {
		return nil, nil
	}
	if e.roster.Doubtful() {
		return e.beginReview(now, p), nil
	}
	var (
		prints  [2]uint64 // this replica's and the other's
		deficit uint64
	)
	ranges, equal := e.sharedRanges(p, data), true
	for set, r := range ranges {
		theirs := p.heard.sums[set]
		mine, err := summarize(data, r)
		if err != nil {
			return nil, err
		}
		equal = equal && r == theirs.Range && mine == theirs.Summary
		// Without history or horizons the sets are alike, and would cancel out.
		prints[0] ^= mine.Fingerprint << set
		prints[1] ^= theirs.Fingerprint << set
		if r == theirs.Range || r.Set == Current {
			deficit = max(deficit, theirs.Count-min(theirs.Count, mine.Count))
		}
	}
	moving := prints[0] != p.compared[0] && prints[1] != p.compared[1]
	p.compared = prints
	if equal && !e.missedHorizon(p, ranges) && (!joining || !p.heard.lack.refused) {
		e.agree(now, p)
		p.thorough, p.deferred = false, time.Time{}
		e.roster.Pulled(p.heard.roster, p.heard.sent, hlc.FromTime(now))
		return nil, e.closeGaps(p, p.heard.lack)
	}
	difference := prints[0] ^ prints[1]
	if p.backoffs[0].holds(now, difference) || e.defers(now, p, deficit) {
		return nil, nil
	}
	next := &pull{difference: [2]uint64{difference}, upTo: p.heard.sent, live: moving && !p.fresh}
	if next.live {
		// What is being written is in flight to one side or the other.
		from := min(hlc.FromTime(now), p.heard.sent).Add(-e.cfg.PropagationDelay) &^ fraction
		ranges = without(ranges, from, hlc.FromTime(now).Add(time.Second)|fraction)
		next.upTo = min(next.upTo, from)
	}
	if len(ranges) == 0 {
		return nil, nil
	}
	// Where one side overwrote keys, the seconds that held them differ until the
	// other has the new values. Splitting a crowded one is costly, so a first pull
	// takes what is easy, and gives the other side time to do the same.
	spare := hlc.MaxTime
	if p.thorough {
		spare = 0
	}
	dialect := e.newNativePull(p, ranges, spare)
	next.dialect, dialect.live = dialect, next.live
	return next, nil
}

// missedHorizon reports whether this replica may lack the other's events from
// just before the horizon of their shared history.
func (e *Engine) missedHorizon(p *peer, shared []Range) bool {
	return len(shared) > int(History) && !e.cfg.ReadOnly && e.roster.Find(p.id).Pulled < shared[History].From.Time
}

// sharedRanges returns what both replicas keep of each set.
func (e *Engine) sharedRanges(p *peer, data Snapshot) (ranges []Range) {
	for _, theirs := range p.heard.sums {
		if theirs.Set == Current || e.cfg.History {
			ranges = append(ranges, TimeRange(theirs.Set, max(theirs.From.Time, firstSecond(data, theirs.Set)), hlc.MaxTime))
		}
	}
	return ranges
}

// without cuts some whole seconds out of ranges that have no end.
func without(ranges []Range, from, to hlc.Time) (rest []Range) {
	for _, r := range ranges {
		if r.From.Time < from {
			rest = append(rest, TimeRange(r.Set, r.From.Time, from-1))
		}
		if to < hlc.MaxTime {
			rest = append(rest, TimeRange(r.Set, max(r.From.Time, to+1), hlc.MaxTime))
		}
	}
	return rest
}

// defers reports whether a pull from p waits for one that is under way.
func (e *Engine) defers(now time.Time, p *peer, deficit uint64) bool {
	if !p.deferred.IsZero() && now.Sub(p.deferred) > maxDeferral {
		return false
	}
	if deficit <= e.cfg.Limits.many() {
		// All that it has taken so far would have to be told from the rest.
		if p.heard.behind {
			p.deferred, p.aligned = earliest(p.deferred, now), false
		}
		return p.heard.behind
	}
	for _, other := range e.peers {
		if other.pull != nil && !other.zenohd {
			p.deferred, p.due, p.notBefore = earliest(p.deferred, now), true, now.Add(deferralStep)
			p.aligned = false
			return true
		}
	}
	return false
}

func (e *Engine) pulledVarve(now time.Time, p *peer, ended *pull) {
	result, pulled := ended.dialect.(*nativePull)
	if !pulled {
		e.roster.Reviewed(e.reviewed.horizon)
		for _, other := range e.peers {
			other.due = other.reachable
		}
		return
	}
	if p.thorough = result.spared && !ended.confirming; p.thorough {
		p.aligned, p.due, p.notBefore = false, true, now.Add(max(e.cfg.PropagationDelay, firstRetry))
		return
	}
	// A key that is overwritten during a pull moves to a later range, which may
	// have been compared already. A second pull, which is short, finds it there.
	if ended.taken > 0 && !ended.confirming && !ended.live {
		var ranges []Range
		if err := e.read(func(data Snapshot) error {
			ranges = e.sharedRanges(p, data)
			return nil
		}); err != nil {
			e.pullFailed(now, p, err)
			return
		}
		again := e.newNativePull(p, ranges, ended.upTo.Add(-time.Second))
		again.inStep = max(again.inStep, result.baselinesAt)
		e.startPull(now, p, &pull{dialect: again, upTo: ended.upTo, confirming: true})
		return
	}
	e.roster.Pulled(p.heard.roster, ended.upTo, hlc.FromTime(now))
	p.fresh = false
	if !result.differed {
		e.agree(now, p)
		e.note("the gaps of the history could not be stored", e.closeGaps(p, result.firstLack))
	} else if p.aligned = false; ended.taken == 0 && !ended.confirming {
		p.backoffs[0].strike(now, ended.difference[0], e.cfg.Interval)
	}
	if ended.live {
		p.notBefore = now.Add(min(restFactor*now.Sub(ended.started), maxRestRounds*e.cfg.Interval))
	}
}
