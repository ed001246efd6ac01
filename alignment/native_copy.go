package alignment

import "strings"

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
	page, err := decodePage(payload, nil)
	if err != nil {
		return err
	}
	c := &p.copying
	if c.waiting = false; len(page.records) == 0 {
		c.active, c.done, *c.resume = false, true, ""
		return nil
	}
	last := page.records[len(page.records)-1].Key
	if last <= request.after {
		return errMalformed
	}
	c.after = strings.Clone(last)
	*c.resume = c.after
	return p.hold(page.records, allValues)
}
