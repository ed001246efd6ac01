package quorum

import (
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage/merge"
)

// page is the merge of the pages that a quorum sent for one request.
type page struct {
	answers []answer
	events  []*backends.Event
	// overrides are the wildcard events or the purge that shaped events.
	overrides []*backends.Event
	// last is the position up to which every replica has spoken; nil at the end.
	last *backends.Event
	// horizons are the widest reach of history, and the strictest expiry.
	horizons backends.Horizons
	// lacking lists what each of the answers was missing.
	lacking [][]backends.Event
}

// position orders the events of a page.
type position func(a, b *backends.Event) int

func byKey(a, b *backends.Event) int { return strings.Compare(a.Key, b.Key) }

func inTime(order backends.Order) position {
	if order == backends.NewestFirst {
		return func(a, b *backends.Event) int { return b.Timestamp.Compare(a.Timestamp) }
	}
	return func(a, b *backends.Event) int { return a.Timestamp.Compare(b.Timestamp) }
}

func newPage(answers []answer) *page {
	p := &page{answers: answers, horizons: answers[0].horizons, lacking: make([][]backends.Event, len(answers))}
	for _, a := range answers[1:] {
		p.horizons.History = min(p.horizons.History, a.horizons.History)
		p.horizons.Expiry = max(p.horizons.Expiry, a.horizons.Expiry)
	}
	return p
}

// lacks notes that a replica is missing e, unless it has outlived it.
func (p *page) lacks(replica int, e *backends.Event, horizon hlc.Time) {
	h := &p.answers[replica].horizons
	if e.Origin().Time >= max(h.Expiry, h.Tombstones, horizon) {
		p.lacking[replica] = append(p.lacking[replica], *e)
	}
}

// merge keeps, at each position, the greatest event by the one merge rule.
// settle gives what the overrides make of an event, which may be nothing.
func (p *page) merge(compare position, history bool, settle func(*backends.Event) *backends.Event) {
	rest, held := make([][]backends.Event, len(p.answers)), make([]*backends.Event, len(p.answers))
	for i, a := range p.answers {
		rest[i] = a.events
		if a.more && (p.last == nil || compare(&a.events[len(a.events)-1], p.last) < 0) {
			p.last = &a.events[len(a.events)-1]
		}
	}
	p.events = make([]*backends.Event, 0, len(rest[0]))
	for {
		var next, best *backends.Event
		for _, events := range rest {
			if len(events) > 0 && (next == nil || compare(&events[0], next) < 0) {
				next = &events[0]
			}
		}
		if next == nil || p.last != nil && compare(next, p.last) > 0 {
			return
		}
		for i, events := range rest {
			if held[i] = nil; len(events) > 0 && compare(&events[0], next) == 0 {
				held[i], rest[i] = settle(&events[0]), events[1:]
			}
			if held[i] != nil && (best == nil || merge.Compare(held[i], best) > 0) {
				best = held[i]
			}
		}
		if best == nil {
			continue
		}
		p.events = append(p.events, best)
		for i, own := range held {
			switch {
			case own != nil && merge.Compare(own, best) == 0:
			case history:
				p.lacks(i, best, p.answers[i].horizons.History)
			default:
				p.lacks(i, best, 0)
			}
		}
	}
}

// mergeHistory merges pages of one key's history. A purge at any replica, of the
// key or by a wildcard, erases what the others still hold.
func mergeHistory(answers []answer, order backends.Order, wildcardPurge hlc.Timestamp) *page {
	p := newPage(answers)
	purge := &backends.Event{}
	for _, a := range answers {
		if len(a.overrides) > 0 && purge.Timestamp.Before(a.overrides[0].Timestamp) {
			purge = &a.overrides[0]
		}
	}
	if wildcardPurge.Before(purge.Timestamp) {
		p.overrides = []*backends.Event{purge}
		for i, a := range answers {
			if len(a.overrides) == 0 || a.overrides[0].Timestamp != purge.Timestamp {
				p.lacks(i, purge, a.horizons.History)
			}
		}
	}
	p.merge(inTime(order), true, func(e *backends.Event) *backends.Event {
		if e.Timestamp.Before(purge.Timestamp) || !wildcardPurge.Before(e.Timestamp) {
			return nil
		}
		return e
	})
	return p
}

// repair returns once enough replicas have all of the page on disk. One that
// stands in for a replica of the quorum is sent the whole page, since nothing
// is known of it.
func (c *Coordinator) repair(s share, p *page, deadline time.Time) error {
	r := round{share: s, deadline: deadline, bulk: true}
	for i, a := range p.answers {
		if len(p.lacking[i]) == 0 {
			r.have = append(r.have, a.member.Replica)
		} else {
			r.first = append(r.first, a.member.Replica)
			c.counters.repairedEvents.Add(uint64(len(p.lacking[i])))
		}
	}
	if len(r.first) == 0 {
		return nil
	}
	r.encoded = func(m *member) []byte {
		repairs := request{op: opRepair}
		if i := slices.IndexFunc(p.answers, func(a answer) bool { return a.member.Replica == m.Replica }); i >= 0 {
			repairs.events = p.lacking[i]
			return repairs.encode()
		}
		for _, e := range slices.Concat(p.overrides, p.events) {
			repairs.events = append(repairs.events, *e)
		}
		return repairs.encode()
	}
	_, err := c.gather(&r)
	return err
}
