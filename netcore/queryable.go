package netcore

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/routing"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/netcore/wire"
)

// anyKey is the parameter by which an asker accepts replies on any key.
const anyKey = "_anyke"

// Queryable is a declared queryable.
type Queryable struct{ *handle }

// Queryable calls handler with each query whose key intersects keyExpr. The
// query is borrowed, and ends when the handler returns unless it is kept.
func (s *Session) Queryable(keyExpr string, handler func(*Query), opts ...Option) (*Queryable, error) {
	o := options{}.with(opts)
	h, err := s.declare(&routing.Entity{
		Kind: routing.Queryable, Key: keyExpr, Locality: o.locality, Complete: o.complete, Group: o.group, Traits: o.traits,
		OnQuery: func(routed *routing.Query) {
			if q := borrowQuery(routed, s.namespace, s.ID()); q != nil {
				handler(q)
				q.giveBack()
			}
		},
	})
	if err != nil {
		return nil, err
	}
	return &Queryable{h}, nil
}

// Query is a request for values. One that is borrowed may be used only on its
// handler's goroutine; one from Keep is safe for concurrent use.
type Query struct {
	Key string
	// Parameters is the selector's text after the "?".
	Parameters string
	Payload    []byte
	HasPayload bool
	Encoding   Encoding
	// Attachment is nil if there is none.
	Attachment    []byte
	Source        Source
	Target        Target
	Consolidation Consolidation
	QoS           QoS
	// Timeout is how long the asker waits: in all, or if it asked so, for each reply.
	Timeout time.Duration
	From    *Origin

	routed    *routing.Query // nil once kept
	kept      *routing.Kept
	namespace namespace
	responder hlc.ID
	views     filter.Views
}

var queries = sync.Pool{New: func() any { return new(Query) }}

// borrowQuery returns nil for a query outside the namespace.
func borrowQuery(routed *routing.Query, space namespace, responder hlc.ID) *Query {
	m := &routed.Request
	key, inside := space.unwrap(m.Key.Suffix)
	if !inside {
		return nil
	}
	q := queries.Get().(*Query)
	q.Key, q.Parameters, q.Payload, q.HasPayload = key, m.Query.Parameters, m.Query.Payload, m.Query.HasPayload
	q.Encoding, q.Attachment, q.Source = m.Query.Encoding, m.Query.Attachment, m.Query.Source
	q.Target, q.Consolidation, q.QoS = m.Target, m.Query.Consolidation, qosFromWire(m.QoS)
	q.Timeout, q.From = routed.Timeout(), routed.From()
	q.routed, q.namespace, q.responder, q.views = routed, space, responder, routed.Views()
	return q
}

func (q *Query) giveBack() {
	q.Key, q.Parameters, q.Payload, q.Attachment, q.routed = "", "", nil, nil, nil
	queries.Put(q)
}

// Reply sends a sample, whose key must intersect the query's unless that has the
// parameter _anyke. It blocks while the asker's link is full, and fails once the
// asker has gone or timed out.
func (q *Query) Reply(s *Sample) error {
	if s.Key != q.Key {
		if err := keyexpr.Validate(s.Key); err != nil {
			return err
		}
		if !keyexpr.Intersects(q.Key, s.Key) && !selector.Parameters(q.Parameters).Has(anyKey) {
			return fmt.Errorf("cannot reply with %q to a query for %q", s.Key, q.Key)
		}
	}
	m := wire.Response{Key: wire.Key{Suffix: q.namespace.wrap(s.Key)}}
	s.toWire(&m.Sample)
	return q.respond(&m)
}

// MayReply reports whether access control here, and on the varve nodes that the
// query has passed, would pass on a reply with a valid key.
func (q *Query) MayReply(key string) bool {
	if !q.From.Restricted() && q.views == nil {
		return true
	}
	key = q.namespace.wrap(key)
	return q.From.Permits(filter.Egress, filter.Reply, key) && q.views.Show(key)
}

// ReplyError sends an error. Other replies may follow it.
func (q *Query) ReplyError(payload []byte, encoding Encoding) error {
	return q.respond(&wire.Response{
		Key: wire.Key{Suffix: q.namespace.wrap(q.Key)}, Error: true, Sample: wire.Sample{Payload: payload, Encoding: encoding},
	})
}

// Report sends an error reply that concerns the query and no key, so no filter
// holds it back. It must tell nothing of the data.
func (q *Query) Report(payload []byte, encoding Encoding) error {
	return q.respond(&wire.Response{Error: true, Sample: wire.Sample{Payload: payload, Encoding: encoding}})
}

func (q *Query) respond(m *wire.Response) error {
	m.Responder.ID = q.responder
	if q.kept != nil {
		return q.kept.Respond(m)
	}
	return q.routed.Respond(m)
}

// Keep returns a copy that stays open, after the handler has returned, until
// its Finish. Its payload must not be changed: a large one is shared.
func (q *Query) Keep() *Query {
	c := *q
	c.Key, c.Parameters, c.Encoding.Schema = strings.Clone(q.Key), strings.Clone(q.Parameters), strings.Clone(q.Encoding.Schema)
	if c.Attachment = bytes.Clone(q.Attachment); !q.From.Lasting(q.Payload) {
		c.Payload = bytes.Clone(q.Payload)
	}
	if q.kept != nil {
		c.kept = q.kept.Keep()
	} else {
		c.kept, c.routed = q.routed.Keep(), nil
	}
	return &c
}

// Finish ends a kept query. On a borrowed or finished one it does nothing.
func (q *Query) Finish() {
	if q.kept != nil {
		q.kept.Finish()
	}
}

// Context, of a kept query, ends when it is finished or times out, or when its
// asker goes. That of a borrowed query never ends.
func (q *Query) Context() context.Context {
	if q.kept != nil {
		return q.kept.Context()
	}
	return context.Background()
}
