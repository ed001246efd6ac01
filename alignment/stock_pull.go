package alignment

import (
	"cmp"
	"slices"
	"time"
)

// stockPull takes what a zenohd holds. zenohd splits no reply, so memory is
// bounded by asking for little at a time: one listing is in flight, and the next
// is asked for only once the last is used up.
type stockPull struct {
	cfg   *Config
	store Store

	// cold says that the intervals of the cold era are yet to be asked for.
	cold bool
	// intervals and slots hold zenohd's fingerprints that are yet to be compared
	// and followed up, the newest last.
	intervals []intervalSum
	slots     []slotSum
	// listings hold events that are yet to be judged.
	listings []listing
	// listing says that a query with an unbounded reply is in flight.
	listing bool
	// width is how many sub-intervals one query lists.
	width int

	states    []State
	heldBytes int
}

type listing struct {
	stockReader
	left int
}

func newStockPull(cfg *Config, store Store, theirs *stockDigest, cold bool) *stockPull {
	p := &stockPull{cfg: cfg, store: store, cold: cold, width: 1}
	p.queue(theirs.warm, theirs.hot)
	return p
}

func (p *stockPull) queue(intervals []intervalSum, slots []slotSum) {
	if len(intervals) > 0 {
		p.intervals = append(p.intervals, intervals...)
		slices.SortFunc(p.intervals, func(a, b intervalSum) int { return cmp.Compare(a.interval, b.interval) })
	}
	if len(slots) > 0 {
		p.slots = append(p.slots, slots...)
		slices.SortFunc(p.slots, func(a, b slotSum) int { return a.compare(b.slot) })
	}
}

func (p *stockPull) next(data Snapshot) (*query, error) {
	if q, err := p.nextValues(data); q != nil || err != nil {
		return q, err
	}
	if p.listing || len(p.listings) > 0 {
		return nil, nil
	}
	ask, err := p.nextSlots(data)
	if ask == nil && err == nil {
		ask, err = p.nextIntervals(data)
	}
	if err != nil {
		return nil, err
	}
	if ask == nil && p.cold {
		p.cold = false
		ask = appendSlots(appendIntervals(append(appendTag(nil, askDiff), 1), nil), nil, false)
	}
	if ask == nil {
		return nil, nil
	}
	p.listing = true
	return &query{Message: Message{Attachment: ask}, listing: true, bulk: true}, nil
}

// nextValues judges listed events until it has a batch of puts to ask for. A
// delete needs no value, and is merged as it is.
func (p *stockPull) nextValues(data Snapshot) (*query, error) {
	var wanted eventList
	for len(p.listings) > 0 && wanted.count < p.cfg.Limits.Batch && p.heldBytes < p.cfg.Limits.PageBytes {
		list := &p.listings[0]
		if list.left == 0 {
			p.listings = slices.Delete(p.listings, 0, 1)
			continue
		}
		list.left--
		state := list.state(p.cfg.StripPrefix)
		if list.Failed {
			return nil, errMalformed
		}
		switch wants, err := data.WantsState(&state); {
		case err != nil:
			return nil, err
		case wants && state.Deleted:
			p.hold(state)
		case wants:
			wanted.add(askEvents, &state, p.cfg.StripPrefix)
		}
	}
	if wanted.count == 0 {
		return nil, nil
	}
	return &query{Message: wanted.take(), bulk: true}, nil
}

func (p *stockPull) nextSlots(data Snapshot) ([]byte, error) {
	var differing []slotSum
	for len(p.slots) > 0 && len(differing) < p.width {
		theirs := pop(&p.slots)
		from, to, ok := p.cfg.slotSpan(theirs.slot)
		if !ok || theirs.fingerprint == 0 {
			continue
		}
		var mine uint64
		for bucket, err := range data.Buckets(from, to) {
			if err != nil {
				return nil, err
			}
			mine ^= bucket.Fingerprint
		}
		if mine != theirs.fingerprint {
			differing = append(differing, theirs)
		}
	}
	if len(differing) == 0 {
		return nil, nil
	}
	return appendSlots(appendTag(nil, askSubIntervals), differing, false), nil
}

func (p *stockPull) nextIntervals(data Snapshot) ([]byte, error) {
	var differing []interval
	for len(p.intervals) > 0 && len(differing) < p.cfg.Limits.Batch {
		theirs := pop(&p.intervals)
		var mine uint64
		for sum, err := range slotSums(data, p.cfg.Settings, theirs.interval, theirs.interval) {
			if err != nil {
				return nil, err
			}
			mine ^= sum.fingerprint
		}
		if theirs.fingerprint != 0 && mine != theirs.fingerprint {
			differing = append(differing, theirs.interval)
		}
	}
	if len(differing) == 0 {
		return nil, nil
	}
	return appendIntervals(appendTag(nil, askIntervals), differing), nil
}

func pop[T any](stack *[]T) T {
	last := len(*stack) - 1
	top := (*stack)[last]
	*stack = (*stack)[:last]
	return top
}

func (p *stockPull) absorb(_ *query, reply Message) error {
	r := readStock(reply.Attachment)
	switch r.tag() {
	case tellIntervals:
		p.queue(r.intervalSums(), nil)
	case tellSubIntervals:
		p.queue(nil, r.slots(true))
	case tellEvents:
		left := r.count(minEventBytes)
		p.listings = append(p.listings, listing{r, left})
		if len(reply.Attachment) < p.cfg.Limits.PageBytes/4 {
			p.width = min(4*p.width, p.cfg.Limits.Batch)
		} else {
			p.width = max(p.width/4, 1)
		}
	case tellRetrieval:
		state := r.state(p.cfg.StripPrefix)
		if state.Payload, state.Encoding = reply.Payload, reply.Encoding; !r.Failed {
			p.hold(state)
		}
	default:
		r.Fail()
	}
	if r.Failed {
		return errMalformed
	}
	return nil
}

func (p *stockPull) hold(s State) {
	p.states = append(p.states, s)
	p.heldBytes += minEventBytes + len(s.Key) + len(s.Payload)
}

// finish accepts silence about values, which zenohd keeps for any that it has
// overwritten since it listed them.
func (p *stockPull) finish(q *query, _ time.Duration) error {
	if !q.listing {
		return nil
	}
	p.listing = false
	if q.replies == 0 {
		return errNoAnswer
	}
	return nil
}

func (p *stockPull) held() int { return p.heldBytes }

func (p *stockPull) merge(terms Terms) (int, error) {
	states := p.states
	p.states, p.heldBytes = nil, 0
	return p.store.MergeStates(states, terms)
}

func (p *stockPull) expected() uint64 { return 0 }
