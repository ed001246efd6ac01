package routing

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// idleCeiling is the plain timeout of a query that has an idle timeout. Only
// stock nodes apply it.
const idleCeiling = 24 * time.Hour

// SetIdleTimeout makes m time out only after d without a reply.
func SetIdleTimeout(m *wire.Request, d time.Duration) {
	m.Timeout = max(idleCeiling, d)
	m.Query.Unknown = m.Query.Unknown.AppendUint(extIdle, uint64(max(d.Milliseconds(), 1)))
}

// request routes a query. Whatever happens, its asker gets exactly one final.
func (r *Router) request(s *scratch, from *face, m *wire.Request, asker Asker, to Reach, flusher *transport.Flusher) {
	s.queries++
	q := r.newQuery(from, m, asker, flusher, s.arrival(r))
	if writes := r.hooks.Load().writes; writes != nil && m.Query.Parameters != "" && writes.is(m.Query.Parameters) {
		writes.run(q, s, flusher)
	} else {
		r.routeQuery(q, s, m, to, flusher)
	}
	q.Request, q.flusher = wire.Request{}, nil
	q.release(flusher)
	if s.queries >= earlyAnswers && bits.OnesCount64(s.queries) == 1 {
		flusher.Flush()
	}
}

// earlyAnswers is how many queries of a burst are done before the first write.
// The asker then works on their answers while we work on the rest, where the two
// would take turns. Each further write of the burst waits for twice as many.
const earlyAnswers = 16

func (r *Router) routeQuery(q *Query, s *scratch, m *wire.Request, to Reach, flusher *transport.Flusher) {
	from := q.from
	key, rt, err := r.lookUp(s, routeID{from, m.NodeID, filter.Query, to.Locality}, m.Key)
	q.Request.Key = wire.Key{Suffix: key}
	q.toCache = r.cfg.Filters.Access != nil && strings.Contains(key, "/@adv/")
	p := plan{choices: s.choices[:0]}
	if p.inherit(m.Query.Unknown) {
		q.Request.Target = wire.TargetBestMatching
	}
	if err == nil {
		err = from.shape(filter.Ingress, filter.Query, key, m.Query.Payload, m.Query.Attachment, &q.Request.QoS)
		q.qos = replyQoS(q.Request.QoS)
	}
	if err == nil && from.origin.rights != nil {
		err = q.addView()
	}
	if err == nil && to.Via != 0 {
		rt, err = rt.through(to.Via, q.Request.Target, &p)
	}
	if err == nil && to.Trusts != nil {
		rt, err = rt.trusted(to.Trusts, key)
	}
	if err == nil {
		err = from.asked.add(q)
	}
	switch {
	case err != nil:
		q.end(err, true, flusher)
	case rt.ignored && (!rt.chosen || m.Target != wire.TargetBestMatching):
	case !r.intercepted(q):
		r.dispatch(q, s, rt, &p)
	}
	s.choices = p.choices
}

// through returns the part of rt that leads through one face, and has the plan
// keep every group silent.
func (rt *route) through(face uint64, target wire.Target, p *plan) (*route, error) {
	part := &route{source: rt.source}
	ordinary := false
	for _, c := range rt.candidates {
		if c.group != 0 && p.find(c.group) == nil {
			p.choices = append(p.choices, choice{group: c.group})
		}
		if c.end().origin.Face == face && (c.group == 0 || target == wire.TargetBestMatching) {
			part.candidates, ordinary = append(part.candidates, c), ordinary || c.group == 0
		}
	}
	if !ordinary {
		return nil, errors.New("the queryable that was to be asked has gone")
	}
	return part, nil
}

// trusted returns the part of rt whose next steps are trusted.
func (rt *route) trusted(trusts func(*Origin) bool, key string) (*route, error) {
	refused := func(c candidate) bool { return !trusts(c.end().origin) }
	if !slices.ContainsFunc(rt.candidates, refused) {
		return rt, nil
	}
	part := &route{source: rt.source, candidates: slices.DeleteFunc(slices.Clone(rt.candidates), refused)}
	if len(part.candidates) == 0 {
		return nil, fmt.Errorf("%w: the link to %s may not be given what the query holds", filter.ErrDenied, key)
	}
	return part, nil
}

func (r *Router) intercepted(q *Query) bool {
	for _, take := range r.hooks.Load().intercepts {
		if take(q) {
			return true
		}
	}
	return false
}

// dispatch sends q to its neighbours, and then, while they work, runs its
// local queryables.
func (r *Router) dispatch(q *Query, s *scratch, rt *route, p *plan) {
	target := q.Request.Target
	if target == wire.TargetBestMatching {
		p.choose(rt.candidates, r.hooks.Load().prefer, q.Request.Query.Parameters)
		q.expectReceipts(p)
	}
	locals := 0
	for locals < len(rt.candidates) && rt.candidates[locals].face == nil {
		locals++
	}
	sent := false
	for rest := rt.candidates[locals:]; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].face == rest[0].face {
			n++
		}
		sent = q.offer(s, rt, p, rest[:n]) || sent
		rest = rest[n:]
	}
	if sent && locals > 0 && q.flusher != nil {
		q.flusher.Flush()
	}
	if q.asker != nil && !sent && distinct(rt.candidates[:locals]) {
		q.asker.Distinct()
	}
	for i := range rt.candidates[:locals] {
		c := &rt.candidates[i]
		if c.local.removed.Load() {
			continue
		}
		switch {
		case target == wire.TargetAllComplete && !c.complete:
			continue
		case target == wire.TargetBestMatching && !p.picks(c):
			continue
		case target == wire.TargetBestMatching && c.group != 0:
			q.served(c.group, p.find(c.group).ours)
		}
		c.local.entity.OnQuery(q)
	}
}

// distinct reports whether local candidates are all members, and share no key.
func distinct(locals []candidate) bool {
	for i := range locals {
		key := locals[i].local.entity.Key
		if locals[i].group == 0 || slices.ContainsFunc(locals[:i], func(c candidate) bool { return keyexpr.Intersects(c.local.entity.Key, key) }) {
			return false
		}
	}
	return len(locals) > 0
}

// offer sends q to the neighbour behind a run of candidates, if its target
// calls for that.
func (q *Query) offer(s *scratch, rt *route, p *plan, run []candidate) (sent bool) {
	f, m := run[0].face, q.Request
	switch m.Target {
	case wire.TargetAll:
	case wire.TargetAllComplete:
		wanted := false
		for i := range run {
			wanted = wanted || run[i].complete || run[i].unknown
		}
		if !wanted {
			return false
		}
	default:
		b := p.branchFor(run)
		if !b.wanted {
			return false
		}
		if m.Target = b.target; len(p.choices) > 0 || !b.ordinary {
			s.encoded = p.append(s.encoded[:0], f, b.ordinary)
			s.extensions = m.Query.Unknown.Without(s.extensions[:0], extPlan).AppendBytes(extPlan, s.encoded)
			m.Query.Unknown = s.extensions
		}
	}
	if q.hasViews() && !slices.ContainsFunc(run, func(c candidate) bool { return c.group != 0 || c.unknown }) {
		m.Query.Unknown = m.Query.Unknown.Without(nil, extViews) // the rules are for storages, not for applications
	}
	if err := f.shape(filter.Egress, filter.Query, m.Key.Suffix, m.Query.Payload, m.Query.Attachment, &m.QoS); err != nil {
		q.fail(fmt.Sprintf("the query for %v was %v", f.origin.ID, err), q.router.cfg.ID)
		return false
	}
	m.Key, m.NodeID = wireKey(m.Key.Suffix, run[0].scope), rt.nodeID(f)
	q.send(f, &m)
	return true
}

// send opens a branch.
func (q *Query) send(to *face, m *wire.Request) {
	q.mu.Lock()
	if q.ended.Load() {
		q.mu.Unlock()
		return
	}
	q.refs.Add(1)
	id, open := to.branches.add(q)
	if open {
		q.branches = append(q.branches, branchID{to, id})
	}
	q.mu.Unlock()
	if !open {
		q.lose(to, "it could be asked")
		return
	}
	m.ID = id
	if err := to.link.Send(m, q.flusher); err != nil && to.branches.take(id) != nil {
		q.router.counters.lostBranches.Add(1)
		q.fail(fmt.Sprintf("the query could not be sent to %v: %v", to.origin.ID, err), to.origin.ID)
		q.release(nil)
	}
}

// response passes a reply back to its asker. A late one is dropped.
func (r *Router) response(from *face, m *wire.Response, flusher *transport.Flusher) {
	q := from.branches.hold(m.ID)
	if q == nil {
		return
	}
	key, err := from.resolve(m.Key, &from.replyKey)
	switch {
	case err != nil:
		r.refuse(from, err)
		q.fail(fmt.Sprintf("a reply from %v has a key that cannot be read", from.origin.ID), from.origin.ID)
	case !m.Error || !q.takeReceipt(m):
		m.Key = wire.Key{Suffix: key}
		_ = q.respond(m, from, flusher) // a failure ends the query
	}
	q.release(flusher)
}
