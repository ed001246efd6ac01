package quorum

import (
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore"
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
