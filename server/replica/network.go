package replica

import (
	"bytes"
	"context"
	"strings"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore"
)

// messageOverhead stands for the memory of a message besides its bytes.
const messageOverhead = 256

// network is the session as the engine sees it.
type network struct{ *Replica }

// Publish ignores failure: a digest is repeated, and the node counts its drops.
func (n network) Publish(key string, m alignment.Message) {
	_ = n.session.Publish(&netcore.Sample{Key: key, Payload: m.Payload, Attachment: m.Attachment})
}

func (n network) Ask(request alignment.Request) {
	ctx, cancel := context.WithCancel(n.ctx)
	id := request.ID
	n.requests[id] = cancel
	var failure error
	each := func(reply *netcore.Reply, err error) bool {
		if err == nil && !n.mayWrite(reply.From) {
			err = errDenied
		}
		if failure = err; err != nil {
			return false
		}
		if full := n.inbox.full(); full != nil {
			select {
			case <-full:
			case <-ctx.Done():
			}
		}
		m := copyMessage(&reply.Sample)
		n.inbox.add(sizeOf(m), func() { n.engine.Reply(time.Now(), id, m) })
		return true
	}
	done := func() {
		n.inbox.add(0, func() {
			n.Cancel(id)
			n.engine.Finish(time.Now(), id, failure)
		})
	}
	if err := n.session.GetFunc(ctx, request.Key, each, done, getOptions(request)...); err != nil {
		failure = err
		done()
	}
}

func getOptions(request alignment.Request) []netcore.Option {
	options := []netcore.Option{
		netcore.WithTarget(netcore.All), netcore.WithConsolidation(netcore.ConsolidateNone),
		netcore.WithLocality(netcore.RemoteOnly), netcore.WithIdleTimeout(request.Timeout),
	}
	if request.Payload != nil {
		options = append(options, netcore.WithPayload(request.Payload))
	}
	if request.Attachment != nil {
		options = append(options, netcore.WithAttachment(request.Attachment))
	}
	if request.Bulk {
		options = append(options, netcore.WithQoS(netcore.QoS{Priority: netcore.DataLow}))
	}
	return options
}

func (n network) Cancel(id alignment.RequestID) {
	if cancel := n.requests[id]; cancel != nil {
		delete(n.requests, id)
		cancel()
	}
}

var errDenied = fault.Denied.Errorf("access control does not grant that link every key of the storage")

// mayWrite guards the storage: alignment carries its keys inside other keys,
// where access control cannot see them.
func (r *Replica) mayWrite(from *netcore.Origin) bool {
	keyExpr := r.session.FullKey(r.storage.Config().KeyExpr)
	return from.MayPut(keyExpr, 0) && from.MayDelete(keyExpr)
}

func (r *Replica) mayRead(to *netcore.Origin) bool {
	return to.MayRead(r.session.FullKey(r.storage.Config().KeyExpr))
}

func (r *Replica) receive(sample *netcore.Sample) {
	if sample.Kind != netcore.Put || r.inbox.full() != nil || !r.mayWrite(sample.From) {
		return
	}
	now, key, m := time.Now(), strings.Clone(sample.Key), copyMessage(sample)
	r.inbox.add(sizeOf(m), func() { r.engine.Receive(now, key, m) })
}

func (r *Replica) receiveToken(token *netcore.Sample) {
	r.inbox.add(messageOverhead, func() { r.engine.Token(time.Now(), token.Key, token.Kind == netcore.Put) })
}

func copyMessage(s *netcore.Sample) alignment.Message {
	return alignment.Message{
		Payload: bytes.Clone(s.Payload), Attachment: bytes.Clone(s.Attachment),
		Encoding: alignment.Encoding{ID: s.Encoding.ID, Schema: strings.Clone(s.Encoding.Schema)},
	}
}

func sizeOf(m alignment.Message) int { return messageOverhead + len(m.Payload) + len(m.Attachment) }
