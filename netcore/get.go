package netcore

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/routing"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/netcore/wire"
)

// Get asks the queryables that match a selector, "key?parameters", when the
// loop starts, and yields copies of their replies. Leaving the loop abandons
// the query.
//
// An error item has no reply, and more items may follow it. A loop that ends
// without one has had the whole answer of every queryable that was asked.
//
// A loop that falls behind slows the link that brings its replies, so in a long
// scan it should not wait for another query over that link.
func (s *Session) Get(ctx context.Context, selector string, opts ...Option) iter.Seq2[*Reply, error] {
	return s.replies(ctx, selector, options{}.with(opts))
}

func (s *Session) replies(ctx context.Context, selector string, o options) iter.Seq2[*Reply, error] {
	return func(yield func(*Reply, error) bool) {
		p := newPipe[*Reply]()
		g := &get{owned: true, done: p.finish, each: func(r *Reply, err error) bool {
			if err != nil {
				return p.send(nil, err, 0)
			}
			return p.send(r, nil, r.size())
		}}
		m, err := g.prepare(ctx, s, selector, &o)
		if err != nil {
			yield(nil, err)
			return
		}
		go g.ask(m, &o) // a local queryable runs there, and may fill the pipe
		defer g.cancel(nil)
		defer p.abandon()
		p.drain(ctx, nil, yield)
	}
}

// GetFunc is Get by callbacks. It calls each, one call at a
// time, with every borrowed reply or error until that returns false, and then
// done, unless it is nil. Both may run before GetFunc returns. If it returns an
// error, neither runs.
func (s *Session) GetFunc(ctx context.Context, selector string, each func(*Reply, error) bool, done func(), opts ...Option) error {
	o := options{}.with(opts)
	g := &get{each: each, done: done}
	m, err := g.prepare(ctx, s, selector, &o)
	if err != nil {
		return err
	}
	if ctx.Done() != nil {
		g.mu.Lock()
		g.unwatch = context.AfterFunc(ctx, func() { g.cancel(ctx.Err()) })
		g.mu.Unlock()
	}
	g.ask(m, &o)
	return nil
}

// CompleteFaces lists, nearest first, the faces that lead to a complete
// queryable outside any group whose expression includes keyExpr. See WithVia.
func (s *Session) CompleteFaces(keyExpr string) []uint64 {
	return s.local.CompleteFaces(s.namespace.wrap(keyExpr))
}

// get is the asking end of one query.
type get struct {
	session *Session
	id      uint32
	key     string // empty if replies may have any key
	owned   bool   // each is to have copies
	each    func(*Reply, error) bool
	done    func()

	cancelled atomic.Bool

	mu      sync.Mutex // held around each and done
	reply   Reply
	thinner consolidator
	unwatch func() bool
	stopped bool // each wants no more
}

func (g *get) prepare(ctx context.Context, s *Session, text string, o *options) (m wire.Request, err error) {
	key, parameters := selector.Split(strings.Clone(text))
	if err := cmp.Or(keyexpr.Validate(key), ctx.Err()); err != nil {
		return m, err
	}
	if s.closed.Load() {
		return m, ErrClosed
	}
	g.session, g.id = s, s.local.NextQuery()
	if !selector.Parameters(parameters).Has(anyKey) {
		g.key = key
	}
	if g.thinner.mode = o.consolidation; o.consolidation == ConsolidateAuto {
		g.thinner.mode = ConsolidateLatest
		if selector.Parameters(parameters).Has("_time") {
			g.thinner.mode = ConsolidateNone
		}
	}
	m = wire.Request{
		ID: g.id, Key: wire.Key{Suffix: s.namespace.wrap(key)}, QoS: o.sample.QoS.wire(), Target: o.target,
		Timeout: cmp.Or(max(o.timeout, 0), s.node.cfg.QueryTimeout),
		Query: wire.Query{
			Consolidation: g.thinner.mode, Parameters: parameters, Source: o.sample.Source, Attachment: o.sample.Attachment,
			HasPayload: o.hasPayload, Payload: o.sample.Payload, Encoding: o.sample.Encoding,
		},
	}
	if o.idle {
		routing.SetIdleTimeout(&m, m.Timeout)
	}
	return m, nil
}

func (g *get) ask(m wire.Request, o *options) {
	g.session.local.Ask(&m, routing.Reach{Locality: o.locality, Via: o.via, Trusts: o.trusts}, g)
	// A cancel that came first found nothing to cancel.
	if g.cancelled.Load() {
		g.session.local.Cancel(g.id)
	}
}

// cancel abandons the query, and reports cause unless it is nil.
func (g *get) cancel(cause error) {
	g.cancelled.Store(true)
	g.mu.Lock()
	if cause != nil && !g.stopped {
		g.each(nil, cause)
	}
	g.stopped = true
	g.mu.Unlock()
	g.session.local.Cancel(g.id)
}

// Distinct implements routing.Asker.
func (g *get) Distinct() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.thinner.mode == ConsolidateLatest {
		g.thinner.mode = ConsolidateNone
	}
}

// Respond implements routing.Asker.
func (g *get) Respond(m wire.Response, from *Origin) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.stopped:
	case m.Error:
		encoding := Encoding{ID: m.Sample.Encoding.ID, Schema: strings.Clone(m.Sample.Encoding.Schema)}
		g.stopped = !g.each(nil, &ReplyError{bytes.Clone(m.Sample.Payload), encoding, m.Responder.ID})
	case g.accept(&m, from) && g.thinner.admits(&g.reply):
		reply := &g.reply
		if g.owned {
			reply = reply.own()
		}
		g.stopped = !g.each(reply, nil)
	}
	return !g.stopped
}

// accept fills g.reply, unless m's key is not one that was asked for.
func (g *get) accept(m *wire.Response, from *Origin) bool {
	if keyexpr.Validate(m.Key.Suffix) != nil {
		return false
	}
	key, inside := g.session.namespace.unwrap(m.Key.Suffix)
	if !inside || g.key != "" && !keyexpr.Intersects(g.key, key) {
		return false
	}
	g.reply.fromWire(key, m.QoS, &m.Sample)
	g.reply.Responder, g.reply.From = m.Responder.ID, from
	return true
}

// Finish implements routing.Asker.
func (g *get) Finish() {
	g.mu.Lock()
	bytes := 0
	for _, reply := range g.thinner.rest() {
		bytes += reply.size() + itemOverhead
	}
	if bytes > maxHandedOverInline {
		go g.finish() // the link that brought the final has other traffic
	} else {
		g.finish()
	}
}

// maxHandedOverInline bounds the held replies that Finish delivers itself.
const maxHandedOverInline = 16 << 10

// finish takes over g.mu from its caller.
func (g *get) finish() {
	defer g.mu.Unlock()
	for _, reply := range g.thinner.rest() {
		g.stopped = g.stopped || !g.each(reply, nil)
	}
	g.stopped = true
	if g.unwatch != nil {
		g.unwatch()
	}
	if g.done != nil {
		g.done()
	}
}

// Querier asks on one key expression. Its node learns whether any queryable
// matches, and while none does, ends each query at once.
type Querier struct {
	*matcher
	defaults options
}

// Querier declares a querier, whose options apply to all that it asks.
func (s *Session) Querier(keyExpr string, opts ...Option) (*Querier, error) {
	o := options{}.with(opts)
	m, err := s.match(routing.Queryable, keyExpr, &o)
	if err != nil {
		return nil, err
	}
	return &Querier{m, o}, nil
}

// Get is Session.Get on the querier's expression, with these parameters.
func (q *Querier) Get(ctx context.Context, parameters string, opts ...Option) iter.Seq2[*Reply, error] {
	if q.isClosed() {
		return func(yield func(*Reply, error) bool) { yield(nil, ErrClosed) }
	}
	return q.session.replies(ctx, q.key+"?"+parameters, q.defaults.with(opts))
}
