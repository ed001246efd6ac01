package client

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/receipt"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// Here, as a number of acknowledgements, waits for the matching storages of the
// node that runs the write, and succeeds if it has none.
const Here = -1

// MaxBatch is the most events that WriteBatch takes.
const MaxBatch = receipt.MaxBatchEvents

// Ack says how many replicas have a write on disk, and with what timestamp.
type Ack = receipt.Ack

// Put stores a value, and returns once it is on the disks of acks replicas. A
// write that returns an error may still take effect.
func (c *Client) Put(ctx context.Context, key string, payload []byte, acks int) (Ack, error) {
	return c.Write(ctx, &backends.Event{Key: key, Value: backends.Value{Payload: payload}}, acks)
}

// Delete removes the values that keyExpr matches.
func (c *Client) Delete(ctx context.Context, keyExpr string, acks int) (Ack, error) {
	return c.Write(ctx, &backends.Event{Key: keyExpr, Kind: backends.Delete}, acks)
}

// Purge removes the values that keyExpr matches, and their history.
func (c *Client) Purge(ctx context.Context, keyExpr string, acks int) (Ack, error) {
	return c.Write(ctx, &backends.Event{Key: keyExpr, Kind: backends.Purge}, acks)
}

// Write is the general form of Put, Delete and Purge. varve stamps an event
// whose timestamp is zero.
func (c *Client) Write(ctx context.Context, e *backends.Event, acks int) (Ack, error) {
	return await(func(done func(Ack, error)) { c.WriteFunc(ctx, e, acks, done) })
}

// WriteFunc is Write, pipelined. It is done with e when it returns, and calls
// done exactly once, perhaps before that; done must not block. Writes to one key
// with the same acks are stamped in the order of the calls.
func (c *Client) WriteFunc(ctx context.Context, e *backends.Event, acks int, done func(Ack, error)) {
	if err := check(e); err != nil {
		done(Ack{}, err)
		return
	}
	parameters := "_op=" + e.Kind.String()
	if !e.Timestamp.IsZero() {
		parameters += ";_ts=" + e.Timestamp.String()
	}
	options := make([]netcore.Option, 0, 6)
	if e.Kind == backends.Put {
		payload := e.Payload
		if payload == nil {
			payload = []byte{}
		}
		options = append(options, netcore.WithPayload(payload), netcore.WithEncoding(netcore.Encoding(e.Encoding)))
	}
	if e.Attachment != nil {
		options = append(options, netcore.WithAttachment(e.Attachment))
	}
	if !e.Source.ID.IsZero() {
		options = append(options, netcore.WithSource(netcore.Source(e.Source)))
	}
	c.send(ctx, e.Key, parameters, acks, options, done)
}

// WriteBatch writes events in one query, and returns once each is on the disks
// of acks replicas. About 1 MiB is a good size. If one event is malformed or
// has no storage, none is written; after another error, any may have been.
func (c *Client) WriteBatch(ctx context.Context, events []backends.Event, acks int) error {
	if len(events) == 0 {
		return nil
	}
	if len(events) > MaxBatch {
		return fault.TooLarge.Errorf("a batch takes at most %d events, and this one has %d", MaxBatch, len(events))
	}
	var list receipt.EventList
	for _, e := range events {
		if err := check(&e); err != nil {
			return err
		}
		e.Key = c.session.FullKey(e.Key)
		list.Add(&e)
	}
	options := []netcore.Option{netcore.WithPayload(list.End())}
	_, err := await(func(done func(Ack, error)) { c.send(ctx, events[0].Key, "_op=put;"+receipt.Batch, acks, options, done) })
	return err
}

func check(e *backends.Event) error {
	if err := keyexpr.Validate(e.Key); err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	if e.Kind > backends.Purge {
		return fault.Invalid.Errorf("the event on %q is no put, delete or purge", e.Key)
	}
	return nil
}

func await(start func(done func(Ack, error))) (ack Ack, err error) {
	finished := make(chan struct{})
	start(func(a Ack, e error) {
		ack, err = a, e
		close(finished)
	})
	<-finished
	return ack, err
}

// pendingWrite gathers the replies to one write.
type pendingWrite struct {
	key, nonce string
	acks       int
	done       func(Ack, error)

	ack   Ack
	acked bool
	err   error
}

func (c *Client) send(ctx context.Context, key, parameters string, acks int, options []netcore.Option, done func(Ack, error)) {
	w := &pendingWrite{key: key, nonce: strconv.FormatUint(rand.Uint64(), 36), acks: acks, done: done}
	count := receipt.Here
	if acks != Here {
		count = "_acks=" + strconv.Itoa(acks)
	}
	options = append(options, netcore.WithConsolidation(netcore.ConsolidateNone), netcore.WithTimeout(c.timeout))
	if err := c.session.GetFunc(ctx, key+"?"+parameters+";"+count+";"+receipt.Nonce+"="+w.nonce, w.take, w.finish, options...); err != nil {
		done(Ack{}, err)
	}
}

func (w *pendingWrite) take(reply *netcore.Reply, err error) bool {
	switch {
	case err != nil:
		w.err = cmp.Or(w.err, ours(err))
	case !w.acked && string(reply.Attachment) == w.nonce:
		ack, ok := receipt.ParseAck(reply.Payload)
		w.ack, w.acked = ack, ok && ack.Acks >= w.acks
	}
	return true
}

func (w *pendingWrite) finish() {
	switch {
	case w.acked:
		w.done(w.ack, nil)
	case w.err != nil:
		w.done(Ack{}, fmt.Errorf("the write to %s was not acknowledged: %w", w.key, w.err))
	default:
		w.done(Ack{}, fault.Unavailable.Errorf(
			"the write to %s was not acknowledged: no varve node answered, and only one that the session is attached to can", w.key))
	}
}
