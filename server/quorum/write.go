package quorum

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/receipt"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/selector"
)

// here, as a number of acknowledgements, waits for this node's storages.
const here = -1

var errRelayed = fault.Invalid.Errorf("an acknowledged write must come straight from its client, and a router relayed this one, " +
	"which could run it twice or past that router's access rules: connect the client to a varve node")

// order is one query that writes. A batch may split into several writes.
type order struct {
	q        *netcore.Query // kept
	counted  *outcomes
	priority netcore.Priority
	deadline time.Time
	acks     int
	last     *backends.Event

	mu     sync.Mutex
	writes int // not yet finished
	err    error
}

// write is the events of one order that need the same replicas.
type write struct {
	*order
	shares []share
	events []backends.Event // they alias the order's query
	// handovers are set once, before the round that stores the write.
	handovers []*handover
}

func (c *Coordinator) startWrite(borrowed *netcore.Query, options *selector.Options) error {
	if !borrowed.From.Local && borrowed.From.Mode == netcore.Router {
		return errRelayed
	}
	o := &order{q: borrowed.Keep(), counted: &c.counters.writes, priority: borrowed.QoS.Priority, deadline: time.Now().Add(patience(borrowed)), acks: options.Acks}
	writes, err := c.split(o, options)
	if err != nil {
		o.writes = 1
		o.finish(err)
		return nil
	}
	o.writes = len(writes)
	for _, w := range writes {
		lane, bytes := laneOf(w.shares...), 0
		if c.writeHere(w, lane) {
			continue
		}
		for i := range w.events {
			bytes += w.events[i].Size() + jobOverhead
		}
		if err := c.writes.add(lane, w, bytes, true); err != nil {
			w.finish(err)
		}
	}
	return nil
}

// split checks all of an order's events, and sorts them into writes.
func (c *Coordinator) split(o *order, options *selector.Options) (writes []*write, err error) {
	events, err := c.eventsOf(o.q, options)
	if err == nil {
		err = c.checkWrites(o.q.From, events)
	}
	if err != nil {
		return nil, err
	}
	acks := o.acks
	if has(o.q.Parameters, receipt.Here) {
		acks, o.acks = here, 0
	}
	v, limit := c.view.Load(), c.clock.Physical().Add(c.clock.MaxDelta())
	for i := range events {
		e := &events[i]
		if e.Timestamp.Time > limit {
			return nil, fault.Invalid.Errorf("the timestamp of %s, %s, is more than %v ahead of this node's clock",
				e.Key, e.Timestamp.Time.UTC().Format(time.RFC3339Nano), c.clock.MaxDelta())
		}
		shares, err := v.sharesOfWrite(e.Key, acks)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(writes, func(w *write) bool { return slices.Equal(w.shares, shares) })
		if at < 0 {
			// Capped, so that it stays a view of events only while nothing is added.
			at, writes = len(writes), append(writes, &write{order: o, shares: shares, events: events[i : i+1 : i+1]})
		} else {
			writes[at].events = append(writes[at].events, *e)
		}
		o.last = &writes[at].events[len(writes[at].events)-1]
		if acks == here && slices.ContainsFunc(shares, func(s share) bool { return s.need > 0 }) {
			o.acks = 1
		}
	}
	return writes, nil
}

// eventsOf returns what a query asks to write.
func (c *Coordinator) eventsOf(q *netcore.Query, options *selector.Options) ([]backends.Event, error) {
	if has(q.Parameters, receipt.Batch) {
		return c.batchOf(q.Payload)
	}
	e := backends.Event{
		Key: q.Key, Kind: backends.Kind(options.Op - selector.Put), Timestamp: options.Timestamp,
		Value: backends.Value{Attachment: q.Attachment, Source: backends.Source(q.Source)},
	}
	if e.Kind == backends.Put {
		if !q.HasPayload {
			return nil, fault.Invalid.Errorf("_op=put takes its value from the query's payload, and this query has none")
		}
		e.Payload, e.Encoding = q.Payload, backends.Encoding(q.Encoding)
	}
	return []backends.Event{e}, nil
}

func (c *Coordinator) batchOf(payload []byte) ([]backends.Event, error) {
	in := binenc.Reader{Rest: payload}
	events := receipt.ReadEvents(&in, receipt.MaxBatchEvents)
	if in.Failed || len(in.Rest) > 0 || len(events) == 0 {
		return nil, fault.Invalid.Errorf("the payload is no list of 1 to %d events", receipt.MaxBatchEvents)
	}
	for i := range events {
		e := &events[i]
		if err := keyexpr.Validate(e.Key); err != nil {
			return nil, fault.Invalid.Errorf("%w", err)
		}
		key, inside := c.session.OwnKey(e.Key)
		if !inside {
			return nil, fault.Invalid.Errorf("%s lies outside this node's namespace", e.Key)
		}
		*e = backends.Event{Key: key, Kind: e.Kind, Timestamp: e.Timestamp, Value: e.Value} // a client rewrites nothing
		if e.Kind != backends.Put {
			e.Payload, e.Encoding = nil, backends.Encoding{}
		}
	}
	return events, nil
}

// sharesOfWrite says whose acknowledgements a write waits for. Each group that
// matches gives acks of them, so that a read of any one group finds the write.
// A smaller group gives all that it has, as long as one is large enough.
//
// With one acknowledgement, a storage on this node that includes the key is
// enough, so that a node that is cut off still takes writes.
func (v *view) sharesOfWrite(key string, acks int) ([]share, error) {
	all := v.matching(key)
	groups := slices.DeleteFunc(all, func(g *group) bool { return g.count(writable) == 0 })
	switch {
	case len(groups) > 0:
	case len(all) > 0 && acks != 0 && acks != here:
		return nil, fault.Denied.Errorf("the storages that cover %s are read-only", key)
	case acks > 0:
		return nil, fault.Unavailable.Errorf("0 of %d replicas answered: no storage that can be reached covers %s", acks, key)
	}
	if acks == 1 && slices.ContainsFunc(groups, func(g *group) bool { return g.count(writable|local) > 0 && keyexpr.Includes(g.keyExpr, key) }) {
		acks = here
	}
	shares, largest := make([]share, len(groups)), 0
	for i, g := range groups {
		shares[i] = share{group: g.id, keyExpr: g.keyExpr, need: min(acks, g.size), demands: writable}
		if acks == here {
			shares[i].need, shares[i].demands = g.count(writable|local), writable|local
		} else if acks > 1 {
			shares[i].demands |= counting
		}
		if g.size > groups[largest].size {
			largest = i
		}
	}
	if acks > 0 {
		shares[largest].need = acks
	}
	return shares, nil
}

// expect adds to the calls of finish that the order waits for.
func (o *order) expect(more int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writes += more
}

// finish ends one of the order's writes, and with the last answers the query.
func (o *order) finish(err error) {
	o.mu.Lock()
	o.writes, o.err = o.writes-1, cmp.Or(o.err, err)
	last := o.writes == 0
	o.mu.Unlock()
	if !last {
		return
	}
	defer o.q.Finish()
	if o.counted.count(o.err) != nil {
		refuse(o.q, o.err)
		return
	}
	ack := receipt.Ack{Acks: o.acks, Timestamp: o.last.Timestamp}
	reply := netcore.Sample{Key: o.q.Key, Payload: ack.Append(make([]byte, 0, 96)), Encoding: jsonEncoding, Timestamp: ack.Timestamp}
	if nonce, ok := selector.Parameters(o.q.Parameters).Get(receipt.Nonce); ok {
		reply.Attachment = []byte(nonce)
	}
	_ = o.q.Reply(&reply) // an asker that is gone must take the write as uncertain
}
