package alignment

import (
	"strings"

	"github.com/varve-io/varve/hlc"
)

// copying is the first stage of a pull by a replica that has next to nothing.
// Current events are read and written in key order, which costs both stores a
// fraction of what time order does. Ranges are compared afterwards, so a copy
// need not be exact.
type copying struct {
	// after is the last key copied. The Engine keeps it in resume, so that the
	// next pull, from any replica, goes on from there.
	after  string
	resume *string
	// waiting says that a page is in flight.
	active, waiting, done bool
}

// beginCopy reports whether the first difference of a pull calls for a copy.
func (p *nativePull) beginCopy(t task, mine uint64) bool {
	c := &p.copying
	if c.done || t.depth > 0 || t.Set != Current || p.live {
		return false
	}
	c.active = t.Count > mine+p.limits.many() && (*c.resume != "" || mine < t.Count/4)
	c.after = *c.resume
	return c.active
}

func (p *nativePull) nextCopy() *query {
	if p.copying.waiting {
		return nil
	}
	p.copying.waiting = true
	return p.query(rangeRequest{op: opCopy, budget: p.budget, after: p.copying.after})
}

func (p *nativePull) absorbCopy(request rangeRequest, payload []byte) error {
	last, err := p.holdKeys(request, payload)
	if err != nil {
		return err
	}
	c := &p.copying
	c.waiting, c.active, c.done = false, last != "", last == ""
	c.after, *c.resume = last, last
	return nil
}

// holdKeys takes a page in key order, and returns its last key, if it has any.
func (p *nativePull) holdKeys(request rangeRequest, payload []byte) (last string, err error) {
	page, err := decodePage(payload, nil)
	if err != nil || len(page.records) == 0 {
		return "", err
	}
	if last = page.records[len(page.records)-1].Key; last <= request.after {
		return "", errMalformed
	}
	return strings.Clone(last), p.hold(page.records, allValues)
}

// baselines is the last stage of a pull by a replica that has not been in step
// since the history horizon. The event that a key had at the horizon is in
// neither set, yet it is the key's state until the next one.
type baselines struct {
	// at is the horizon, or zero if there is nothing to ask for.
	at    hlc.Time
	after string
}

// nextBaselines waits for all else to be merged, so that none shows as current.
func (p *nativePull) nextBaselines() *query {
	b := &p.baselines
	if b.at == 0 || p.asked > 0 || p.heldBytes > 0 {
		return nil
	}
	asks := []rangeAsk{{Range: TimeRange(History, b.at, hlc.MaxTime)}}
	return p.query(rangeRequest{op: opBaselines, budget: p.budget, after: b.after, asks: asks})
}

func (p *nativePull) absorbBaselines(request rangeRequest, payload []byte) (err error) {
	b := &p.baselines
	if b.after, err = p.holdKeys(request, payload); b.after == "" {
		b.at = 0
	}
	return err
}
