package replica

import (
	"bytes"
	"errors"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/storage/ledger"
)

// auditZenohd compares what a zenohd answers to a get with this replica's
// current values. It repairs nothing: zenohd ignores a timestamp that it has.
func (v *verifier) auditZenohd(node hlc.ID) error {
	if err := v.awaitSettled(); err != nil {
		return err
	}
	own, keyExpr := []hlc.ID{v.session.ID()}, v.storage.Config().KeyExpr
	expiry := v.store.ledger.Expiry(v.session.Node().Clock().Physical())
	compared := func(t hlc.Timestamp) bool { return expiry <= t.Time && t.Time < v.started }
	answered := map[uint64]struct{}{}
	var scratch backends.Scratch
	for reply, err := range v.session.Get(v.ctx, keyExpr, netcore.WithTarget(netcore.All), netcore.WithLocality(netcore.RemoteOnly),
		netcore.WithConsolidation(netcore.ConsolidateNone), netcore.WithIdleTimeout(verifyTimeout)) {
		if other, ok := errors.AsType[*netcore.ReplyError](err); ok && !other.Responder.IsZero() && other.Responder != node {
			continue
		}
		if err = errors.Join(err, v.showProgress()); err != nil {
			return err
		}
		if reply.Responder != node {
			continue
		}
		answered[xxh3.HashString(reply.Key)] = struct{}{}
		record, err := v.store.ledger.Get(reply.Key, backends.Values, &scratch)
		switch {
		case err != nil || !compared(reply.Timestamp):
		case record == nil:
			err = v.found(Finding{Key: reply.Key, Timestamp: reply.Timestamp, Agree: []hlc.ID{node}, Lack: own})
		case compared(record.Timestamp) && (record.Kind != backends.Put || record.Timestamp != reply.Timestamp || !bytes.Equal(record.Payload, reply.Payload)):
			err = v.found(Finding{Key: reply.Key, Timestamp: record.Timestamp, Agree: own, Differ: []hlc.ID{node}})
		}
		if err != nil {
			return err
		}
	}
	return v.storage.ReadPart(func(s *ledger.Snapshot) error {
		for record, err := range s.Scan(keyExpr, "", backends.Heads) {
			if err = errors.Join(err, v.ctx.Err(), v.showProgress()); err != nil {
				return err
			}
			if _, has := answered[xxh3.HashString(record.Key)]; !has && record.Kind == backends.Put && compared(record.Timestamp) && compared(record.Origin()) {
				if err := v.found(Finding{Key: record.Key, Timestamp: record.Timestamp, Agree: own, Lack: []hlc.ID{node}}); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// awaitSettled waits for the writes that were on their way at the start.
func (v *verifier) awaitSettled() error {
	select {
	case <-time.After(time.Until(v.settled)):
		return nil
	case <-v.ctx.Done():
		return v.ctx.Err()
	}
}
