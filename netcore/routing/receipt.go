package routing

import (
	"fmt"
	"slices"

	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// expectReceipts notes the members that this node has chosen. Each must be
// seen to finish, or the asker gets an error.
func (q *Query) expectReceipts(p *plan) {
	for _, ch := range p.choices {
		if ch.ours && !ch.via.stock {
			q.mu.Lock()
			q.awaited = append(q.awaited, choice{group: ch.group, id: ch.id})
			q.mu.Unlock()
		}
	}
}

// served notes that a local member is answering for its group.
func (q *Query) served(group uint64, ourChoice bool) {
	if ourChoice {
		q.strikeOff(group)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.receipts = append(q.receipts, group)
	q.key = append(q.key[:0], q.Request.Key.Suffix...)
}

func (q *Query) strikeOff(group uint64) (awaited bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.awaited, func(ch choice) bool { return ch.group == group })
	if i >= 0 {
		q.awaited = slices.Delete(q.awaited, i, i+1)
	}
	return i >= 0
}

// takeReceipt reports whether m is a receipt that ends its way here.
func (q *Query) takeReceipt(m *wire.Response) bool {
	group, isReceipt := m.Sample.Unknown.Uint(extReceipt)
	return isReceipt && (q.strikeOff(group) || q.asker != nil)
}

// settleReceipts runs once all work on the query is over, so it needs no lock.
func (q *Query) settleReceipts(flusher *transport.Flusher) {
	if q.ended.Load() {
		return
	}
	if !q.failed {
		for _, ch := range q.awaited {
			q.router.counters.lostBranches.Add(1)
			q.fail(fmt.Sprintf("the replica on %v went away before it finished answering", ch.id), ch.id)
		}
	}
	for _, group := range q.receipts {
		q.extensions = q.extensions[:0].AppendUint(extReceipt, group)
		m := wire.Response{Error: true, QoS: q.lastQoS(), Key: wire.Key{Suffix: borrow(q.key)}, Sample: wire.Sample{Unknown: q.extensions}}
		_ = q.deliver(&m, nil, flusher) // without it the chooser reports the failure
	}
}
