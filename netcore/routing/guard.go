package routing

import (
	"fmt"
	"strings"

	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/wire"
)

// Access control depends only on the key, so samples and queries meet it when
// their route is computed. Shaping depends on size and time, and runs on each.

func (k Kind) message() filter.Message {
	return [...]filter.Message{filter.DeclareSubscriber, filter.DeclareQueryable, filter.LivelinessToken}[k]
}

func messageOf(m *wire.Sample) filter.Message {
	if m.Delete {
		return filter.Delete
	}
	return filter.Put
}

func (f *face) permits(flow filter.Flow, kind filter.Message, key string) bool {
	if f.origin.rights == nil || f.origin.rights.Permits(flow, kind, key) {
		return true
	}
	if r := f.router; flow == filter.Ingress && filter.IsReplication(key) && r.replicationWarning.allows(r.now()) {
		r.cfg.Logger.Warn("access control stopped a message between replicas; if this neighbour is trusted with all stored data, "+
			`allow it "@varve/**", "@zid/**" and "@-digest/**"`, "neighbour", f.origin.ID, "key", strings.Clone(key))
	}
	return false
}

// check returns an error if f may not send this.
func (f *face) check(kind filter.Message, key string) error {
	if f.permits(filter.Ingress, kind, key) {
		return nil
	}
	return fmt.Errorf("%w: %s", filter.ErrDenied, key)
}

// mayHear reports whether f may be told of a declaration, in answer to a
// lasting interest or to a liveliness query.
func (f *face) mayHear(kind Kind, key string, lasting bool) bool {
	rights := f.origin.rights
	return rights == nil || rights.Permits(filter.Egress, kind.message(), key) &&
		(kind != Token || !rights.Forbids(filter.Ingress, livelinessMessage(lasting), key))
}

func livelinessMessage(lasting bool) filter.Message {
	if lasting {
		return filter.LivelinessSubscriber
	}
	return filter.LivelinessQuery
}

// mayCross reports whether the part of i that concerns tokens may come from or go to f.
func (i *interest) mayCross(flow filter.Flow, f *face) bool {
	key := i.key
	if key == "" {
		key = "**"
	}
	return !i.wants(Token) || f.permits(flow, livelinessMessage(i.future), key)
}

// shape applies f's shaper to a message, and may change its QoS.
func (f *face) shape(flow filter.Flow, kind filter.Message, key string, payload, attachment []byte, qos *wire.QoS) error {
	if f.origin.shaper == nil {
		return nil
	}
	return f.shapeTraffic(filter.Traffic{Flow: flow, Kind: kind, Key: key, Payload: len(payload), Attachment: len(attachment), QoS: *qos}, qos)
}

func (f *face) shapeTraffic(m filter.Traffic, qos *wire.QoS) error {
	shaped, err := f.origin.shaper.Shape(m)
	if err != nil {
		f.router.counters.filtered.Add(1)
		return err
	}
	*qos = shaped
	return nil
}

// screen reports whether a reply may come from or go to f. The asker hears
// nothing of one that it may not see, but is told if one was held back for its
// size or rate, and is told that there was an error, if not what.
func (q *Query) screen(flow filter.Flow, f *face, m *wire.Response) bool {
	if f.origin.rights == nil && f.origin.shaper == nil || q.isWrite {
		return true
	}
	key := m.Key.Suffix
	if m.Error && (key == "" || len(m.Sample.Payload) == 0) {
		return true // a node's own report, or a receipt
	}
	// A storage stores what a publisher's cache replies, so that is a write too.
	writes := q.toCache && flow == filter.Ingress && !m.Error
	if keyexpr.Validate(key) != nil || !f.permits(flow, filter.Reply, key) || writes && !f.permits(flow, messageOf(&m.Sample), key) {
		q.router.counters.filtered.Add(1)
		if m.Error {
			*m = errorReply("an error reply was withheld by access control", q.router.cfg.ID)
			m.QoS = q.qos
		}
		return m.Error
	}
	err := f.shape(flow, filter.Reply, key, m.Sample.Payload, m.Sample.Attachment, &m.QoS)
	if err != nil && !q.thinned.Swap(true) {
		q.fail("a reply was "+err.Error(), q.router.cfg.ID)
	}
	if m.QoS != q.qos {
		q.priorities.Or(1 << m.QoS.Priority())
	}
	return err == nil
}

// addView lets storages on other nodes know which keys the asker may not see.
// Only parameters can make those keys bear on the rest of an answer.
func (q *Query) addView() error {
	m, rights := &q.Request, q.from.origin.rights
	if m.Query.Parameters == "" || q.toCache || rights.MayRead(m.Key.Suffix) {
		return nil
	}
	earlier, _ := m.Query.Unknown.Bytes(extViews)
	views, err := rights.AddView(earlier, m.Key.Suffix)
	m.Query.Unknown = m.Query.Unknown.Without(nil, extViews).AppendBytes(extViews, views)
	return err
}

func (q *Query) hasViews() bool {
	if len(q.Request.Query.Unknown) == 0 {
		return false
	}
	_, has := q.Request.Query.Unknown.Bytes(extViews)
	return has
}

// Views returns the rules that the query has met on its way. Call it in a handler.
func (q *Query) Views() filter.Views {
	if !q.hasViews() {
		return nil
	}
	encoded, _ := q.Request.Query.Unknown.Bytes(extViews)
	return filter.DecodeViews(encoded)
}
