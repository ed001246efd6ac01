package routing

import (
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// Origin says where a message entered this node: from which neighbour, or from
// which local session. It never changes, and may be kept.
type Origin struct {
	// Face is unique to one transport or local session.
	Face uint64
	ID   hlc.ID
	Mode wire.Mode
	// Local is set for a session of this node.
	Local bool
	// Varve is set if the other end runs this routing core.
	Varve bool
	// User is the name that the neighbour proved with a password, if any.
	User string

	rights *filter.Rights
	shaper *filter.Shaper
}

// The next methods are for services that act on a sender's behalf, or whose
// messages carry other keys inside. A nil Origin may do everything.

// MayPut reports whether the sender could publish a value of this size, payload
// and attachment together, on every key of a valid expression.
func (o *Origin) MayPut(keyExpr string, size int) bool {
	return o == nil || o.rights.Permits(filter.Ingress, filter.Put, keyExpr) &&
		o.shaper.Fits(filter.Traffic{Flow: filter.Ingress, Kind: filter.Put, Key: keyExpr, Payload: size})
}

// MayDelete reports whether the sender could delete every key of a valid expression.
func (o *Origin) MayDelete(keyExpr string) bool {
	return o == nil || o.rights.Permits(filter.Ingress, filter.Delete, keyExpr)
}

// MayRead reports whether the sender could get every key of a valid expression.
func (o *Origin) MayRead(keyExpr string) bool { return o == nil || o.rights.MayRead(keyExpr) }

// MayInspect reports whether the sender may see a report of the node's own state.
func (o *Origin) MayInspect(key string) bool { return o == nil || o.rights.MayInspect(key) }

// Permits reports whether a message on a valid key could come from there, or go there.
func (o *Origin) Permits(flow filter.Flow, kind filter.Message, key string) bool {
	return o == nil || o.rights.Permits(flow, kind, key)
}

// Restricted reports whether any access rule applies to it.
func (o *Origin) Restricted() bool { return o != nil && o.rights != nil }

// Lasting reports whether a payload or attachment that came from there will never
// change, and so may be kept without a copy by whoever only reads it.
func (o *Origin) Lasting(b []byte) bool { return o != nil && !o.Local && len(b) > transport.MaxReused }

// Locality narrows traffic to one side of this node's links.
type Locality uint8

// The localities.
const (
	Anywhere Locality = iota
	LocalOnly
	RemoteOnly
)

func (l Locality) admits(local bool) bool { return l == Anywhere || (l == LocalOnly) == local }
