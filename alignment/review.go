package alignment

import (
	"time"

	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/hlc"
)

// reviewPageShare is the part of Limits.PageBytes that a review asks for.
const reviewPageShare = 8

// review takes the place of a pull while the roster is Doubtful. It walks a
// member's keys in order, and makes this replica's data from before the group's
// horizon the same. The keys of that member's refusals are left alone.
type review struct {
	store  Store
	budget int
	// progress is the Engine's, so that a review that is cut goes on.
	progress *reviewProgress

	refusals keyWalk
	spared   map[string]bool
	copy     keyWalk
	pages    []ReviewPage
}

type reviewProgress struct {
	horizon hlc.Time
	after   string
}

// beginReview returns nil if p cannot serve for one now.
func (e *Engine) beginReview(now time.Time, p *peer) *pull {
	theirs := p.heard.roster
	if theirs.Group != e.roster.Group || theirs.Standing(&theirs.Self) != membership.Member {
		return nil
	}
	for _, other := range e.peers {
		if other.pull != nil {
			p.due, p.notBefore = true, now.Add(deferralStep)
			return nil
		}
	}
	if e.reviewed.horizon != e.roster.Collected {
		e.reviewed = reviewProgress{horizon: e.roster.Collected}
		e.log.Info("the group has dropped tombstones that this replica may lack, so it compares its old values with a member's", "peer", p.id)
	}
	return &pull{dialect: &review{
		store: e.store, budget: max(e.cfg.Limits.PageBytes/reviewPageShare, 1), progress: &e.reviewed, spared: map[string]bool{},
		refusals: keyWalk{op: opRefusals, active: true}, copy: keyWalk{op: opReview, active: true, after: e.reviewed.after},
	}}
}

func (r *review) walk() *keyWalk {
	if r.refusals.active {
		return &r.refusals
	}
	return &r.copy
}

func (r *review) next(Snapshot) (*query, error) {
	request, ok := r.walk().next(r.budget)
	if !ok {
		return nil, nil
	}
	request.asks = []rangeAsk{{Range: TimeRange(Current, r.progress.horizon, hlc.MaxTime)}}
	return &query{Message: Message{Payload: request.append(nil)}, ranges: request, bulk: true}, nil
}

func (r *review) absorb(q *query, reply Message) error {
	walk := r.walk()
	records, err := walk.absorb(reply.Payload)
	if err == nil && walk == &r.copy {
		r.pages = append(r.pages, ReviewPage{After: q.ranges.after, Last: walk.after, Records: records, Spared: r.spared})
		return nil
	}
	for _, record := range records {
		r.spared[record.Key] = true
	}
	return err
}

func (r *review) finish(q *query, _ time.Duration) error {
	if q.replies == 0 {
		return errNoAnswer
	}
	return nil
}

func (r *review) held() int        { return len(r.pages) }
func (r *review) expected() uint64 { return 0 }

func (r *review) merge(terms Terms) (changed int, err error) {
	pages := r.pages
	r.pages = nil
	for _, page := range pages {
		n, err := r.store.Review(page, r.progress.horizon&^fraction, terms.Sparse)
		if changed += n; err != nil {
			return changed, err
		}
		r.progress.after = page.Last
	}
	return changed, nil
}

// holdings answers a roster from a snapshot. After a failure it says no to all.
type holdings struct {
	data Snapshot
	// kept is the time from which retention keeps history.
	kept hlc.Time
	err  error
}

func (e *Engine) holdings(now time.Time, data Snapshot) *holdings {
	held := &holdings{data: data}
	if e.cfg.HistoryAge > 0 {
		held.kept = hlc.FromTime(now).Add(-e.cfg.HistoryAge)
	}
	return held
}

func (h *holdings) any(set Set, from, before hlc.Time) bool {
	if from, before = from&^fraction, before&^fraction; from >= before || h.err != nil {
		return false
	}
	var sum Summary
	sum, h.err = h.data.Sum(set, from, before-1)
	return sum.Count > 0
}

func (h *holdings) Holds(from, before hlc.Time) bool { return h.any(Current, from, before) }
func (h *holdings) Archives(before hlc.Time) bool    { return h.any(History, h.kept, before) }

// hearRoster leaves the roster as it was if the data cannot be read.
func (e *Engine) hearRoster(now time.Time, a *announcement) error {
	return e.read(func(data Snapshot) error {
		held, was := e.holdings(now, data), *e.roster
		if e.roster.Hear(a.roster, a.sent, hlc.FromTime(now), held); held.err != nil {
			*e.roster = was
		}
		return held.err
	})
}
