package alignment

import (
	"strings"

	"github.com/varve-io/varve/hlc"
)

// keyWalk reads what an op yields in key order, one page at a time.
type keyWalk struct {
	op op
	// after is the last key read. It is empty again at the end.
	after string
	// waiting says that a page is in flight.
	active, waiting, done bool
}

func (w *keyWalk) next(budget int) (_ rangeRequest, ok bool) {
	if !w.active || w.waiting {
		return rangeRequest{}, false
	}
	w.waiting = true
	return rangeRequest{op: w.op, budget: budget, after: w.after}, true
}

func (w *keyWalk) absorb(payload []byte) ([]Record, error) {
	page, err := decodePage(payload, nil)
	if err != nil {
		return nil, err
	}
	last := ""
	for _, record := range page.records {
		if record.Partial || record.Key <= w.after || record.Key < last {
			return nil, errMalformed
		}
		last = record.Key
	}
	w.after, w.waiting, w.active, w.done = strings.Clone(last), false, last != "", last == ""
	return page.records, nil
}

// beginCopy reports whether the first difference of a pull calls for a copy,
// the first stage of a pull by a replica that has next to nothing. Current
// events are read and written in key order, which costs both stores a fraction
// of what time order does. Ranges are compared afterwards, so a copy need not
// be exact, and the next pull, from any replica, resumes one that was cut.
func (p *nativePull) beginCopy(t task, mine uint64) bool {
	c := &p.copying
	if c.done || t.depth > 0 || t.Set != Current || p.live {
		return false
	}
	c.active = t.Count > mine+p.limits.many() && (*p.copiedUpTo != "" || mine < t.Count/4)
	c.after = *p.copiedUpTo
	return c.active
}

func (p *nativePull) nextPage(w *keyWalk, asks ...rangeAsk) *query {
	request, ok := w.next(p.budget)
	if request.asks = asks; !ok {
		return nil
	}
	return p.query(request)
}

// nextLast waits for all else to be merged, and then asks for what is in
// neither set.
//
// A newcomer takes over the other's refusals. A replica that has not been in
// step since the history horizon takes the baselines: the events that were in
// force there, and so make each key's state until the next. Either horizon may
// have moved during the pull.
func (p *nativePull) nextLast(data Snapshot) *query {
	if p.asked > 0 || p.heldBytes > 0 {
		return nil
	}
	if p.refusals.active = p.joining && p.lack.refused && !p.refusals.done; p.refusals.active {
		return p.nextPage(&p.refusals)
	}
	at := max(firstSecond(data, History), p.lack.history.Skip(0))
	if p.inStep < at && p.baselinesAt == 0 {
		p.baselines.active, p.baselinesAt = true, at
	}
	return p.nextPage(&p.baselines, rangeAsk{Range: TimeRange(History, firstSecond(data, History), hlc.MaxTime)})
}

func (p *nativePull) absorbKeys(op op, payload []byte) error {
	if op == opRefusals {
		records, err := p.refusals.absorb(payload)
		if err == nil && len(records) > 0 {
			err = p.store.Refuse(records)
		}
		return err
	}
	walk := &p.baselines
	if op == opCopy {
		walk = &p.copying
	}
	records, err := walk.absorb(payload)
	if err != nil {
		return err
	}
	if op == opCopy {
		*p.copiedUpTo = walk.after
	}
	return p.hold(records, allValues)
}
