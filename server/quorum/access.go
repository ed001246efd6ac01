package quorum

import (
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// Routing filters a Complete(N) read and its replies as it does any other. It
// cannot see the keys inside a write or inside a request to a replica.

// checkWrites refuses events unless their sender could have published each. A
// nil sender is this node's coordinator, which has checked its own.
func (c *Coordinator) checkWrites(from *netcore.Origin, events []backends.Event) error {
	for i := range events {
		e := &events[i]
		if err := keyexpr.Validate(e.Key); err != nil {
			return fault.Invalid.Errorf("%w", err)
		}
		key := c.session.FullKey(e.Key)
		if e.Kind == backends.Put && !from.MayPut(key, len(e.Payload)+len(e.Attachment)) || e.Kind != backends.Put && !from.MayDelete(key) {
			return fault.Denied.Errorf("access control or a size filter denies this %v of %s", e.Kind, e.Key)
		}
	}
	return nil
}

// checkReads refuses a request unless its sender may read all that it names. A
// probe shows only a timestamp, so a right to write is enough for that.
func (c *Coordinator) checkReads(from *netcore.Origin, r *request) error {
	for _, key := range r.keys {
		if err := keyexpr.Validate(key); err != nil {
			return fault.Invalid.Errorf("%w", err)
		}
		full := c.session.FullKey(key)
		if !from.MayRead(full) && (r.op != opProbe || !from.MayPut(full, 0) && !from.MayDelete(full)) {
			return fault.Denied.Errorf("access control denies a read of %s", key)
		}
	}
	return nil
}

// mayBeAsked reports whether a link could be sent the queries or publications
// that an encoded request stands for.
func (c *Coordinator) mayBeAsked(to *netcore.Origin, encoded []byte) bool {
	if !to.Restricted() {
		return true
	}
	r, err := decodeRequest(encoded)
	if err != nil {
		return false
	}
	for _, key := range r.keys {
		key = c.session.FullKey(key)
		if !to.Permits(filter.Egress, filter.Query, key) && (r.op != opProbe || !to.Permits(filter.Egress, filter.Put, key)) {
			return false
		}
	}
	for i := range r.events {
		if e := &r.events[i]; !to.Permits(filter.Egress, messageOf(e), c.session.FullKey(e.Key)) {
			return false
		}
	}
	return true
}

// checkAnswer refuses a response unless its link could have replied with each
// event. If it may spread, by a repair of other replicas, that is a write too.
func (c *Coordinator) checkAnswer(r *response, spreads bool) error {
	if r == nil || !r.from.Restricted() {
		return nil
	}
	for _, events := range [][]backends.Event{r.events, r.overrides} {
		for i := range events {
			key := c.session.FullKey(events[i].Key)
			if keyexpr.Validate(key) != nil || !r.from.Permits(filter.Ingress, filter.Reply, key) ||
				spreads && !r.from.Permits(filter.Ingress, messageOf(&events[i]), key) {
				return errUntrusted
			}
		}
	}
	return nil
}

var errUntrusted = fault.Denied.Errorf("access control denies the link to it some of these keys")

func messageOf(e *backends.Event) filter.Message {
	if e.Kind == backends.Put {
		return filter.Put
	}
	return filter.Delete
}
