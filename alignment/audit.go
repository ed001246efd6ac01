package alignment

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/varve-io/varve/hlc"
)

// Fingerprints cover keys and timestamps, but no values. An audit reads the
// values too, and so finds replicas that agree on an event but not its content.

// Asker sends one query of varve's dialect, and returns its reply. It is called
// for several replicas at once.
type Asker func(key string, query Message) (Message, error)

// Suspect is an event on which replicas disagreed as they were read.
type Suspect struct {
	Set      Set
	Position Position
	Key      string
}

// Audit compares the values of a range across varve replicas, this one too if
// it is named. It yields its suspects, and counts events as it compares them.
// It holds one page of checksums per replica.
func (r *Responder) Audit(ask Asker, replicas []hlc.ID, span Range, compared *uint64) iter.Seq2[*Suspect, error] {
	return func(yield func(*Suspect, error) bool) {
		cursors := make([]auditCursor, len(replicas))
		for i, replica := range replicas {
			cursors[i] = auditCursor{key: r.cfg.group().nativeAlignerKey(replica), rest: span, ask: ask, budget: r.cfg.Limits.PageBytes}
		}
		sums := make([]uint64, len(replicas))
		for {
			if err := refill(cursors); err != nil {
				yield(nil, err)
				return
			}
			var least *Record
			for i := range cursors {
				head, err := cursors[i].peek()
				if err != nil {
					yield(nil, err)
					return
				}
				if head != nil && (least == nil || head.Position.Compare(least.Position) < 0) {
					least = head
				}
			}
			if least == nil {
				return
			}
			*compared++
			agreed := true
			for i := range cursors {
				sums[i] = cursors[i].take(least.Position)
				agreed = agreed && sums[i] == sums[0]
			}
			if !agreed && !yield(&Suspect{span.Set, least.Position, least.Key}, nil) {
				return
			}
		}
	}
}

// Fetch returns the Body of a replica's version of a suspect, or nil if it has none.
func (r *Responder) Fetch(ask Asker, replica hlc.ID, f *Suspect) ([]byte, error) {
	request := rangeRequest{op: opFetch, budget: 1, inline: allValues, asks: []rangeAsk{{Range: Range{f.Set, f.Position, f.Position}}}}
	page, err := askPage(ask, r.cfg.group().nativeAlignerKey(replica), request)
	if len(page.records) == 0 {
		return nil, err
	}
	return page.records[0].Body, nil
}

func askPage(ask Asker, key string, request rangeRequest) (page, error) {
	reply, err := ask(key, Message{Payload: request.append(nil)})
	if err != nil {
		return page{}, err
	}
	_, payload, err := splitReply(reply)
	if err != nil {
		return page{}, err
	}
	return decodePage(payload, request.asks)
}

// SharedRange returns what this replica and the named ones all keep of a set.
func (e *Engine) SharedRange(set Set, replicas []hlc.ID) (r Range, err error) {
	err = e.read(func(data Snapshot) error {
		r = TimeRange(set, firstSecond(data, set), hlc.MaxTime)
		return nil
	})
	for _, replica := range replicas {
		if p := e.findPeer(replica); p != nil && p.heard != nil && int(set) < len(p.heard.sums) {
			r.From.Time = max(r.From.Time, p.heard.sums[set].From.Time)
		}
	}
	return r, err
}

type auditCursor struct {
	ask     Asker
	key     string
	budget  int
	rest    Range
	started bool
	done    bool
	records []Record
}

func (c *auditCursor) spent() bool {
	return len(c.records) == 0 && !c.done && c.rest.From.Compare(c.rest.To) <= 0
}

// refill has the replicas read their next pages at the same time.
func refill(cursors []auditCursor) error {
	if !slices.ContainsFunc(cursors, func(c auditCursor) bool { return c.spent() }) {
		return nil
	}
	errs := make([]error, len(cursors))
	var reading sync.WaitGroup
	for i := range cursors {
		reading.Go(func() { _, errs[i] = cursors[i].peek() })
	}
	reading.Wait()
	return errors.Join(errs...)
}

func (c *auditCursor) peek() (*Record, error) {
	for c.spent() {
		if !c.started {
			c.started = true
			refresh := rangeRequest{op: opSum}
			if _, err := c.ask(c.key, Message{Payload: refresh.append(nil)}); err != nil {
				return nil, err
			}
		}
		page, err := askPage(c.ask, c.key, rangeRequest{op: opAudit, budget: c.budget, inline: allValues, asks: []rangeAsk{{Range: c.rest}}})
		if err != nil {
			return nil, err
		}
		c.records, c.rest.From, c.done = page.records, page.resume, page.done > 0
	}
	if len(c.records) == 0 {
		return nil, nil
	}
	if head := &c.records[0]; head.Partial && len(head.Body) == 8 {
		return head, nil
	}
	return nil, errors.New("malformed checksum")
}

// take consumes the head if it lies at p, and returns its checksum.
func (c *auditCursor) take(p Position) uint64 {
	if len(c.records) == 0 || c.records[0].Position != p {
		return 0
	}
	sum := binary.BigEndian.Uint64(c.records[0].Body)
	c.records = c.records[1:]
	return sum | 1
}
