package alignment

import (
	"slices"
	"time"

	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

const (
	// smallValue is the size up to which a value travels before it is known to
	// be wanted: asking again would cost about as much.
	smallValue = 512
	// maxDepth ends the splitting of a range that keeps changing.
	maxDepth = 24

	// A page's budget follows the link, so that a page waits about pageTime
	// behind the others, and live traffic no longer than that behind them all.
	pageTime       = 250 * time.Millisecond
	firstPageShare = 32
	leastPageShare = 256
)

// nativePull takes what a varve replica holds: range-based set reconciliation,
// depth first and newest first. Fresh values thus arrive first, and settle the
// older ranges that held what they replace before those are looked into.
type nativePull struct {
	limits Limits
	store  Store

	// start lists the ranges of the first query, until that is sent.
	start                        []rangeAsk
	copying, refusals, baselines keyWalk
	// copiedUpTo is the Engine's.
	copiedUpTo *string
	// lack is that of the latest reply, and firstLack that of the first.
	lack, firstLack lack
	// joining and inStep say what the pull's last stages must ask for.
	joining bool
	inStep  hlc.Time
	// baselinesAt is the horizon at which the first baselines were asked for.
	baselinesAt hlc.Time
	// spare is the time before which crowded seconds are left for a later pull,
	// and spared says that one was.
	spare  hlc.Time
	spared bool
	// live says that the ranges have a gap, so their counts are no totals.
	live bool
	// unsure holds the other's summaries that are yet to be compared.
	unsure []task
	// heads holds events that came without their value, until they are judged.
	heads []Record
	// fetches holds ranges whose events are to be asked for, and exact holds
	// the wanted heads.
	fetches, exact []task
	// depths holds the depth of each split in flight.
	depths map[*query]int
	// asked counts the queries in flight, and busy those for the set Current.
	asked, busy int

	// differed says that the first comparison found a difference.
	differed bool
	// deficit is how many more events the other held than this replica.
	deficit uint64
	// inline is the size up to which values of uncertain use are asked for.
	inline int
	budget int
	// quickest is the shortest round trip seen.
	quickest time.Duration

	records   []Record
	heldBytes int
}

type task struct {
	summarized
	depth int
	// listed says that a fetch lists the events that are here already.
	listed bool
}

func (e *Engine) newNativePull(from *peer, ranges []Range, spare hlc.Time) *nativePull {
	limits := e.cfg.Limits
	p := &nativePull{
		limits: limits, store: e.store, depths: map[*query]int{}, copiedUpTo: &e.copiedUpTo, spare: spare,
		copying: keyWalk{op: opCopy}, refusals: keyWalk{op: opRefusals}, baselines: keyWalk{op: opBaselines},
		joining: e.standing != membership.Member, inStep: hlc.MaxTime,
		inline: smallValue, budget: max(limits.PageBytes/firstPageShare, 1),
	}
	if e.cfg.History && from.keepsHistory() {
		p.inStep = e.roster.Find(from.id).Pulled
	}
	for _, r := range ranges {
		p.start = append(p.start, rangeAsk{Range: r})
	}
	// The last is looked into first.
	slices.SortStableFunc(p.start, func(a, b rangeAsk) int { return int(b.Set) - int(a.Set) })
	return p
}

func (p *nativePull) next(data Snapshot) (*query, error) {
	if p.start != nil {
		p.store.Refresh()
		asks := p.start
		p.start = nil
		return p.query(rangeRequest{op: opSum, asks: asks}), nil
	}
	for ; len(p.heads) > 0; p.heads = p.heads[1:] {
		if wants, err := data.WantsRecord(&p.heads[0]); err != nil {
			return nil, err
		} else if at := p.heads[0].Position; wants {
			p.exact = append(p.exact, task{summarized: summarized{Range{Current, at, at}, Summary{Count: 1}}})
		}
	}
	for {
		if len(p.exact) > 0 || len(p.fetches) > 0 {
			return p.nextFetch(data)
		}
		if p.copying.active {
			return p.nextPage(&p.copying), nil
		}
		if !p.canCompare() {
			return p.nextLast(data), nil
		}
		if q, err := p.nextSplit(data); q != nil || err != nil {
			return q, err
		}
	}
}

// canCompare holds history back until the current values are in, since those
// are part of it and would travel twice.
func (p *nativePull) canCompare() bool {
	if len(p.unsure) == 0 {
		return false
	}
	if p.copying.done && p.heldBytes > 0 {
		return false
	}
	return p.unsure[len(p.unsure)-1].Set == Current || p.busy == 0 && p.heldBytes == 0
}

// nextSplit compares ranges of one set until it has a batch to split or fetch.
func (p *nativePull) nextSplit(data Snapshot) (*query, error) {
	var (
		asks   []rangeAsk
		depth  int
		walked uint64
	)
	set, leaf := p.unsure[len(p.unsure)-1].Set, uint64(p.limits.Leaf)
	for len(p.unsure) > 0 && p.unsure[len(p.unsure)-1].Set == set &&
		len(asks) <= p.limits.Batch/fanout && len(p.fetches) < p.limits.Batch && walked < p.limits.bulk() {
		t := pop(&p.unsure)
		mine, err := summarize(data, t.Range)
		if err != nil {
			return nil, err
		}
		if t.depth == 0 && mine != t.Summary {
			p.differed = true
			p.deficit = max(p.deficit, t.Count-min(t.Count, mine.Count))
		}
		if mine == t.Summary || t.Count == 0 {
			continue
		}
		if len(asks) == 0 && len(p.fetches) == 0 && p.beginCopy(t, mine.Count) {
			p.unsure = append(p.unsure, t)
			return nil, nil
		}
		if !p.worthSplitting(t, mine.Count) {
			// A list of what is here helps unless it is longer than what is there.
			t.listed = mine.Count > 0 && mine.Count <= leaf*max(t.Count, 1)
			p.fetches = append(p.fetches, t)
			continue
		}
		if !t.severalSeconds() && t.To.Time < p.spare && max(t.Count, mine.Count) > p.limits.crowd() {
			p.spared = true
			continue
		}
		asks, depth = append(asks, rangeAsk{Range: t.Range, count: t.Count}), max(depth, t.depth)
		if !t.severalSeconds() {
			walked += t.Count
		}
	}
	if len(asks) == 0 {
		return nil, nil
	}
	slices.Reverse(asks)
	q := p.query(rangeRequest{op: opSplit, asks: asks})
	p.depths[q] = depth + 1
	return q, nil
}

func (p *nativePull) worthSplitting(t task, mine uint64) bool {
	leaf := uint64(p.limits.Leaf)
	switch {
	case t.depth >= maxDepth:
		return false
	case mine == 0:
		return t.severalSeconds() && t.Count > p.limits.bulk()
	case mine <= leaf, t.Count <= max(leaf/2, 1):
		return false
	}
	// Where a fifth is missing, splitting would find it everywhere.
	return mine > p.limits.crowd() || t.Count < mine+mine/4
}

// nextFetch asks for about a page of ranges that take the same inline limit.
func (p *nativePull) nextFetch(data Snapshot) (*query, error) {
	queue := &p.fetches
	if len(p.exact) > 0 {
		queue = &p.exact
	}
	request := rangeRequest{op: opFetch, budget: p.budget, inline: p.inlineFor((*queue)[0])}
	const typicalRecordBytes = 64
	for expected := uint64(0); len(*queue) > 0 && len(request.asks) < p.limits.Batch &&
		expected*typicalRecordBytes < uint64(p.budget) && p.inlineFor((*queue)[0]) == request.inline; {
		t := (*queue)[0]
		*queue = (*queue)[1:]
		ask := rangeAsk{Range: t.Range, count: t.Count}
		if t.listed {
			for position, err := range data.Positions(t.Range) {
				if err != nil {
					return nil, err
				}
				if ask.known = append(ask.known, position.Hash); uint64(len(ask.known)) == p.limits.crowd() {
					break
				}
			}
		}
		request.asks, expected = append(request.asks, ask), expected+t.Count
	}
	return p.query(request), nil
}

// inlineFor asks for all values where they are sure to be wanted. Elsewhere the
// other's event may be one that this replica has already overwritten.
func (p *nativePull) inlineFor(t task) int {
	if t.Set == History || t.From == t.To || !t.listed && t.Count <= p.deficit {
		return allValues
	}
	return p.inline
}

func (p *nativePull) query(request rangeRequest) *query {
	if p.asked++; request.current() {
		p.busy++
	}
	return &query{Message: Message{Payload: request.append(nil)}, ranges: request, bulk: request.paged()}
}

func (p *nativePull) absorb(q *query, reply Message) error {
	switch p.lack = q.lack; {
	case q.ranges.op == opSum:
		p.firstLack = q.lack
	case q.ranges.op == opFetch:
		return p.absorbPage(q.ranges, reply.Payload)
	case q.ranges.paged():
		return p.absorbKeys(q.ranges.op, reply.Payload)
	}
	in := binenc.Reader{Rest: reply.Payload}
	parts := readSummarized(&in)
	if in.Failed || q.ranges.op == opSum && len(parts) != len(q.ranges.asks) {
		return errMalformed
	}
	for _, part := range parts {
		if !slices.ContainsFunc(q.ranges.asks, func(ask rangeAsk) bool { return ask.covers(part.Range) }) {
			return errMalformed
		}
		p.unsure = append(p.unsure, task{summarized: part, depth: p.depths[q]})
	}
	return nil
}

func (p *nativePull) absorbPage(request rangeRequest, payload []byte) error {
	page, err := decodePage(payload, request.asks)
	if err != nil {
		return err
	}
	rest := make([]task, 0, len(request.asks)-page.done)
	for _, ask := range request.asks[page.done:] {
		rest = append(rest, task{summarized: summarized{ask.Range, Summary{Count: ask.count}}, listed: ask.known != nil})
	}
	if len(rest) > 0 {
		rest[0].From = page.resume
		p.fetches = append(rest, p.fetches...)
	}
	return p.hold(page.records, request.inline)
}

func (p *nativePull) hold(records []Record, inline int) error {
	whole := records[:0]
	for _, record := range records {
		if !record.Partial {
			whole = append(whole, record)
			p.heldBytes += 1 + len(record.Key) + len(record.Body)
			continue
		}
		if inline == allValues {
			return errMalformed
		}
		p.heads = append(p.heads, record)
	}
	if p.records == nil {
		p.records = whole
	} else {
		p.records = append(p.records, whole...)
	}
	return nil
}

func (p *nativePull) finish(q *query, took time.Duration) error {
	delete(p.depths, q)
	if p.asked--; q.ranges.current() {
		p.busy--
	}
	if p.quickest == 0 || took < p.quickest {
		p.quickest = took
	}
	switch {
	case q.replies == 0:
		return errNoAnswer
	case !q.ranges.paged():
	case took < p.quickest+pageTime:
		p.budget = min(max(p.budget, 2*q.ranges.budget), p.limits.PageBytes)
	case took > p.quickest+2*pageTime:
		p.budget = max(q.ranges.budget/2, p.limits.PageBytes/leastPageShare, 1)
	}
	return nil
}

func (p *nativePull) held() int { return p.heldBytes }

func (p *nativePull) merge(terms Terms) (int, error) {
	records := p.records
	p.records, p.heldBytes = nil, 0
	changed, err := p.store.MergeRecords(records, terms)
	// The other replica is behind this one: look at its events before their values.
	if len(records) >= p.limits.Leaf && changed == 0 {
		p.inline = 0
	}
	return changed, err
}

func (p *nativePull) expected() uint64 { return p.deficit }
