package routing

import (
	"github.com/varve-io/varve/hlc"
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
}

// Locality narrows traffic to one side of this node's links.
type Locality uint8

// The localities.
const (
	Anywhere Locality = iota
	LocalOnly
	RemoteOnly
)

func (l Locality) admits(local bool) bool { return l == Anywhere || (l == LocalOnly) == local }
