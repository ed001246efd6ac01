package wire

// Priority selects one of eight queues. A lower number goes first.
type Priority uint8

// The priorities. Control is for the protocol's own messages.
const (
	Control Priority = iota
	RealTime
	InteractiveHigh
	InteractiveLow
	DataHigh
	Data
	DataLow
	Background

	// Priorities is how many there are.
	Priorities = 8
)

var priorityNames = [Priorities]string{
	"control", "real_time", "interactive_high", "interactive_low", "data_high", "data", "data_low", "background",
}

// String returns the name that Zenoh's configuration uses.
func (p Priority) String() string { return priorityNames[p%Priorities] }

// QoS is a priority and a set of flags. The zero value is the default for a
// publication: priority Data, droppable, reliable.
type QoS uint8

const (
	// Block asks that the message not be dropped under congestion.
	Block QoS = 0x08
	// Express asks that the message not wait for others to share its batch.
	Express QoS = 0x10
	// BlockFirst asks that one message wait under congestion, and not the rest.
	BlockFirst QoS = 0x20
	// BestEffort travels in the frame around a message and not in the message.
	BestEffort QoS = 0x80

	// ControlQoS is what declarations, interests and link states are sent with.
	ControlQoS = Block | QoS(Control^Data)

	priorityMask QoS = 0x07 // holds the priority xor Data, to make zero the default
)

// Priority returns the priority.
func (q QoS) Priority() Priority { return Priority(q&priorityMask) ^ Data }

// WithPriority returns q with another priority.
func (q QoS) WithPriority(p Priority) QoS { return q&^priorityMask | QoS(p^Data)&priorityMask }

// Has reports whether a flag is set.
func (q QoS) Has(flag QoS) bool { return q&flag != 0 }

// With returns q with a flag set or cleared.
func (q QoS) With(flag QoS, set bool) QoS {
	if set {
		return q | flag
	}
	return q &^ flag
}

func qosFromWire(v uint64) QoS { return (QoS(v) ^ QoS(Data)) &^ BestEffort }

func (c *chain) qos(b []byte, q QoS) []byte {
	if q &^= BestEffort; q == 0 {
		return b
	}
	return append(c.unit(b, extQoS), byte(q^QoS(Data)))
}
