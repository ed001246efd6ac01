package netcore

import "github.com/varve-io/varve/netcore/wire"

// Priority selects a queue on each link. Order holds only within one priority.
// The zero value means Data.
type Priority uint8

// The priorities, from the most urgent.
const (
	RealTime        = Priority(wire.RealTime)
	InteractiveHigh = Priority(wire.InteractiveHigh)
	InteractiveLow  = Priority(wire.InteractiveLow)
	DataHigh        = Priority(wire.DataHigh)
	Data            = Priority(wire.Data)
	DataLow         = Priority(wire.DataLow)
	Background      = Priority(wire.Background)
)

// Congestion says what stock nodes do with a message when a link is full. The
// zero value means Block.
type Congestion uint8

// The policies.
const (
	// Block slows the sender.
	Block Congestion = iota + 1
	// Drop discards the message.
	Drop
	// BlockFirst lets one message wait, and discards those behind it.
	BlockFirst
)

// QoS says how a message travels. The zero value suits most.
type QoS struct {
	Priority   Priority
	Congestion Congestion
	// Express sends the message without waiting for others to share its batch.
	Express bool
	// BestEffort prefers an unreliable link, if there is one.
	BestEffort bool
}

func (q QoS) wire() wire.QoS {
	w := wire.QoS(0).With(wire.Block, q.Congestion <= Block).With(wire.BlockFirst, q.Congestion == BlockFirst).
		With(wire.Express, q.Express).With(wire.BestEffort, q.BestEffort)
	if q.Priority != 0 {
		w = w.WithPriority(wire.Priority(q.Priority))
	}
	return w
}

func qosFromWire(w wire.QoS) QoS {
	q := QoS{Priority: Priority(w.Priority()), Congestion: Drop, Express: w.Has(wire.Express), BestEffort: w.Has(wire.BestEffort)}
	if w.Has(wire.Block) {
		q.Congestion = Block
	} else if w.Has(wire.BlockFirst) {
		q.Congestion = BlockFirst
	}
	return q
}
