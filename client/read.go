package client

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/receipt"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/selector"
)

// Get reads, as netcore's Session.Get does. It also chooses a consolidation that
// suits the selector, and ends with an error if a storage's answer was cut
// short. With _complete=N it yields only what a varve node read from N replicas.
// It never writes.
func (c *Client) Get(ctx context.Context, sel string, options ...netcore.Option) iter.Seq2[*netcore.Reply, error] {
	return func(yield func(*netcore.Reply, error) bool) {
		r, err := c.prepare(sel, options)
		if err != nil {
			yield(nil, err)
			return
		}
		r.each = yield
		for reply, err := range c.session.Get(ctx, r.selector, r.options...) {
			if !r.take(reply, err) {
				return
			}
		}
		r.finish()
	}
}

// GetFunc is Get in the form of netcore's Session.GetFunc.
func (c *Client) GetFunc(ctx context.Context, sel string, each func(*netcore.Reply, error) bool, done func(), options ...netcore.Option) error {
	r, err := c.prepare(sel, options)
	if err != nil {
		return err
	}
	r.each = each
	return c.session.GetFunc(ctx, r.selector, r.take, func() {
		if r.finish(); done != nil {
			done()
		}
	}, r.options...)
}

// read checks the replies to one query.
type read struct {
	selector string
	options  []netcore.Option
	complete int
	each     func(*netcore.Reply, error) bool

	open        int    // answers that have begun and not ended
	coordinated bool   // a quorum has begun
	coordinator hlc.ID // the node that runs it
	settled     bool   // the caller has had an error, or wants no more
}

func (c *Client) prepare(sel string, theirs []netcore.Option) (*read, error) {
	key, parameters := selector.Split(sel)
	if err := keyexpr.Validate(key); err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	var now hlc.Time
	if parameters != "" {
		now = c.session.Node().Clock().Physical()
	}
	parsed, err := selector.Parse(parameters, now)
	if err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	if parsed.Op != selector.Read {
		return nil, fault.Invalid.Errorf("_op makes a write, and this is a read")
	}

	r := &read{selector: sel, complete: parsed.Complete}
	consolidation, timeout := netcore.ConsolidateLatest, netcore.WithTimeout(c.timeout)
	if parsed.ManyPerKey() {
		consolidation = netcore.ConsolidateNone
	}
	streams := keyexpr.IsWild(key) || parsed.ManyPerKey()
	if streams {
		timeout = netcore.WithIdleTimeout(c.timeout)
	}
	if streams || r.complete > 0 {
		r.selector = selector.With(sel, receipt.Marks)
	}
	r.options = slices.Concat([]netcore.Option{netcore.WithConsolidation(consolidation), timeout}, theirs)
	if r.complete > 0 {
		// Consolidating would let another responder displace the quorum's answer.
		r.options = append(r.options, netcore.WithConsolidation(netcore.ConsolidateNone))
	}
	return r, nil
}

func (r *read) take(reply *netcore.Reply, err error) bool {
	if err == nil && r.complete > 0 && (!r.coordinated || reply.Responder != r.coordinator) {
		return true
	}
	if mark, ok := errors.AsType[*netcore.ReplyError](err); ok && r.mark(mark) {
		return true
	}
	more := r.each(reply, ours(err))
	r.settled = r.settled || !more || err != nil && !isApplications(ours(err))
	return more
}

// isApplications reports whether err is an error reply that says nothing about
// varve's own answers.
func isApplications(err error) bool {
	_, ok := errors.AsType[*netcore.ReplyError](err)
	return ok && !errors.Is(err, netcore.ErrTimeout)
}

// mark reports whether reply is a mark, and if so notes it.
func (r *read) mark(reply *netcore.ReplyError) bool {
	switch string(reply.Payload) {
	case receipt.BeginQuorum:
		if r.complete > 0 && !r.coordinated {
			r.coordinated, r.coordinator, r.open = true, reply.Responder, 1
		}
	case receipt.Begin:
		if r.complete == 0 {
			r.open++
		}
	case receipt.End:
		if r.complete == 0 || r.coordinated && reply.Responder == r.coordinator {
			r.open--
		}
	default:
		return false
	}
	return true
}

func (r *read) finish() {
	switch {
	case r.settled:
	case r.complete > 0 && !r.coordinated:
		r.each(nil, fault.Unavailable.Errorf("0 of %d replicas answered: the query reached no varve node that runs quorums", r.complete))
	case r.open > 0:
		r.each(nil, fault.Unavailable.Errorf("the answer is incomplete: it stopped before its end, as it does when a router on the way loses a link"))
	}
}
