package quorum

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/fault"
)

const (
	// A round asks one more replica each time that it has waited four times the
	// usual latency, within these bounds; a round that moves much data or waits
	// for a disk starts at minBulkHedge.
	minHedge     = 25 * time.Millisecond
	minBulkHedge = 250 * time.Millisecond
	maxHedge     = time.Second

	// A round that is short of replicas waits for the directory to change: a
	// moment in any case, and longer if a replica is there but still joining.
	shortGrace   = 100 * time.Millisecond
	joiningGrace = 2 * time.Second
	// Meanwhile it asks again, this often, the replicas that it may have asked too early.
	// One that waits for a slow replica does so at the first few hedges in each view.
	retryPeriod = 10 * time.Millisecond
	retryHedges = 4

	// maxNamed is how many replicas an error gives a cause for.
	maxNamed = 5
)

// round is one exchange with enough replicas of a group.
type round struct {
	share
	deadline time.Time
	// encoded returns the request for one replica.
	encoded func(*member) []byte
	// own, if set, takes the place of a request to one of this node's replicas.
	own func(*Host) error
	// check, if set, refuses a response that does not fit the request.
	check func(*response) error
	// faces are those whose earlier samples this node's replicas must have seen.
	faces []uint64
	// bulk says that the time an answer takes is no measure of distance.
	bulk bool
	// everyone sends the request to all writable members at once, also to those
	// that cannot contribute.
	everyone bool
	// have lists the replicas that count without being asked, and first those to
	// ask before any other.
	have, first []hlc.ID
}

// answer is the outcome of asking one replica.
type answer struct {
	member *member
	*response
	err error
}

// attempt is the state of one replica within a round.
type attempt struct {
	answer
	started time.Time // zero once it has answered or failed
}

// gathering is a round under way.
type gathering struct {
	*round
	c        *Coordinator
	attempts []attempt
	answers  []answer
	pending  int
	outcomes chan answer
	over     chan struct{}
}

// gather asks the nearest replicas, and another for each that fails or is slow,
// until need of them have answered. Requests that are then still on their way
// run on, so a write that waits for some replicas reaches all.
func (c *Coordinator) gather(r *round) ([]answer, error) {
	g := &gathering{round: r, c: c, outcomes: make(chan answer), over: make(chan struct{})}
	defer g.end()
	var timer *time.Timer
	var shortSince time.Time
	v, spare, viewSince := c.view.Load(), 0, 0
	for {
		hedge, joining := g.ask(v, spare)
		if g.missing() <= 0 {
			return g.answers, nil
		}
		wait := hedge
		if g.pending == 0 && slices.ContainsFunc(g.attempts, func(a attempt) bool { return objects(a.err) }) {
			wait = 0
		} else if g.pending == 0 {
			shortSince = cmp.Or(shortSince, time.Now())
			if wait = shortGrace; joining {
				wait = joiningGrace
			}
			wait -= time.Since(shortSince)
		}
		if wait = min(wait, time.Until(r.deadline)); wait <= 0 {
			return nil, g.shortfall(v)
		}
		retry := g.pending == 0 && slices.ContainsFunc(g.attempts, cameEarly)
		if retry {
			wait = min(wait, retryPeriod)
		}
		if timer == nil {
			timer = time.NewTimer(wait)
			defer timer.Stop()
		} else {
			timer.Reset(wait)
		}
		select {
		case outcome := <-g.outcomes:
			g.note(outcome)
		case <-timer.C:
			if spare++; retry || spare <= viewSince+retryHedges {
				g.attempts = slices.DeleteFunc(g.attempts, cameEarly)
			}
		case <-v.changed:
			v, viewSince = c.view.Load(), spare
			g.attempts = slices.DeleteFunc(g.attempts, func(a attempt) bool { return g.mayCountNow(v, &a) })
		case <-c.ctx.Done():
			return nil, errStopping
		}
	}
}

// cameEarly reports a failure that may end with no change to the directory: a
// replica's listing arrives before the route to it, and may reach its own node last.
func cameEarly(a attempt) bool { return errors.Is(a.err, errGone) || errors.Is(a.err, errJoining) }

// mayCountNow reports whether a replica is worth asking again in a new view: it
// failed and may be back by another path, or it was asked before it had joined.
func (g *gathering) mayCountNow(v *view, a *attempt) bool {
	if a.err != nil {
		return fault.KindOf(a.err) == fault.Unavailable
	}
	now := v.members[a.member.Replica]
	return !a.member.meets(g.demands) && now != nil && now.meets(g.demands)
}

func (g *gathering) missing() int { return g.need - len(g.have) - len(g.answers) }

func (g *gathering) attemptOf(id hlc.ID) *attempt {
	for i := range g.attempts {
		if g.attempts[i].member.Replica == id {
			return &g.attempts[i]
		}
	}
	return nil
}

// ask starts requests until those pending outnumber those missing by spare. It
// returns how long to wait for them, and whether a replica is held back only by
// its joining.
func (g *gathering) ask(v *view, spare int) (hedge time.Duration, joining bool) {
	hedge = minHedge
	if g.bulk {
		hedge = minBulkHedge
	}
	type candidate struct {
		*member
		distance time.Duration
	}
	candidates := make([]candidate, 0, 8)
	for _, m := range v.membersOf(g.group) {
		joining = joining || !m.meets(g.demands) && m.meets(g.demands&^counting)
		switch {
		case g.attemptOf(m.Replica) != nil, slices.Contains(g.have, m.Replica):
		case g.everyone && m.meets(writable):
			g.start(m)
		case !m.meets(g.demands):
		case slices.Contains(g.first, m.Replica):
			candidates = append(candidates, candidate{m, -2})
		case m.host != nil && m.latency() < maxHedge:
			candidates = append(candidates, candidate{m, -1})
		default:
			candidates = append(candidates, candidate{m, m.latency()})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.distance, b.distance) })
	for _, next := range candidates {
		if g.missing() <= 0 || g.pending >= g.missing()+spare {
			break
		}
		if len(g.attempts)+len(g.have) >= g.need {
			g.c.counters.substitutes.Add(1)
		}
		g.start(next.member)
		hedge = max(hedge, min(4*next.distance, maxHedge))
	}
	return hedge, joining
}

func (g *gathering) start(m *member) {
	own, started, contributes := g.own != nil && m.host != nil, time.Now(), m.meets(g.demands)
	var encoded []byte
	if !own {
		encoded = g.encoded(m)
	}
	g.attempts = append(g.attempts, attempt{answer: answer{member: m}})
	if contributes {
		g.attempts[len(g.attempts)-1].started = started
		g.pending++
	}
	go func() {
		outcome := answer{member: m}
		if own {
			outcome.err = g.own(m.host)
		} else {
			outcome.response, outcome.err = g.c.call(m, encoded, g.faces, g.deadline)
		}
		if outcome.err == nil {
			outcome.err = g.c.checkAnswer(outcome.response, g.need > 1)
		}
		if outcome.err == nil && g.check != nil {
			outcome.err = g.check(outcome.response)
		}
		if outcome.err != nil && fault.KindOf(outcome.err) == fault.Unavailable {
			m.observe(maxHedge)
		} else if !g.bulk {
			m.observe(time.Since(started))
		}
		if contributes {
			select {
			case g.outcomes <- outcome:
			case <-g.over:
			}
		}
	}()
}

func (g *gathering) note(outcome answer) {
	*g.attemptOf(outcome.member.Replica) = attempt{answer: outcome}
	if g.pending--; outcome.err == nil {
		g.answers = append(g.answers, outcome)
	}
}

// end holds it against the replicas that are still silent, so that the next
// round does not wait for them again.
func (g *gathering) end() {
	close(g.over)
	for _, a := range g.attempts {
		if !a.started.IsZero() && !g.everyone && time.Since(a.started) >= minHedge {
			a.member.observe(max(time.Since(a.started), a.member.latency()))
		}
	}
}

func (v *view) membersOf(id groupID) []*member {
	if g := v.groups[id]; g != nil {
		return g.members
	}
	return nil
}

// shortfall says how many replicas answered, and why the others did not.
func (g *gathering) shortfall(v *view) error {
	kind, causes := fault.Unavailable, []string{}
	for _, m := range v.membersOf(g.group) {
		var cause error
		switch a := g.attemptOf(m.Replica); {
		case !m.meets(g.demands &^ counting), slices.Contains(g.have, m.Replica):
		case a != nil && a.err != nil:
			if cause = a.err; fault.KindOf(cause) != fault.Unavailable {
				kind = fault.KindOf(cause)
			}
		case a != nil && !a.started.IsZero():
			cause = errSilent
		case !m.meets(g.demands):
			cause = errJoining
		}
		if cause != nil && len(causes) < maxNamed {
			causes = append(causes, fmt.Sprintf("on node %v: %v", m.Node, cause))
		}
	}
	if len(causes) == 0 {
		causes = append(causes, "no other can be reached")
	}
	which := "replicas of " + g.keyExpr
	if g.demands&keepsHistory != 0 {
		which += " with history"
	}
	return kind.Errorf("%d of %d %s answered (%s)", g.need-g.missing(), g.need, which, strings.Join(causes, "; "))
}

var errJoining = fault.Unavailable.Errorf("it is still joining its group")

// objects reports whether err may be due to just some keys of a batch: one that
// is denied, damaged or too large. Halving the batch then spares the others.
func objects(err error) bool {
	return err != nil && fault.KindOf(err) != fault.Unavailable && fault.KindOf(err) != fault.Full
}

// same returns the encoder of a round that asks every replica the same.
func same(r *request) func(*member) []byte {
	encoded := sync.OnceValue(r.encode)
	return func(*member) []byte { return encoded() }
}
