// Package receipt is what a varve node adds to Zenoh's replies so that a client
// can be sure of them: the acknowledgement of a write, and marks around a read.
package receipt

import (
	"strconv"
	"strings"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// Selector parameters that only varve's own clients need.
const (
	// Marks asks each varve responder to frame its answer with marks.
	Marks = "_marks"
	// Nonce is sent back as the attachment of the acknowledgement, which tells it
	// from a stored value that merely looks like one.
	Nonce = "_nonce"
	// Here makes a write wait for the storages of the node that runs it, if any.
	Here = "_here"
	// Batch says that the payload of a write is a list of events.
	Batch = "_batch"
)

// Marks are the payloads of error replies, since those pass every consolidation
// and cannot be mistaken for data.
const (
	// Begin opens the answer of one storage.
	Begin = "varve: begin"
	// BeginQuorum opens the answer of a Complete(N) read.
	BeginQuorum = "varve: begin quorum"
	// End closes either, after its last sample or its error.
	End = "varve: end"
)

// Ack acknowledges a write.
type Ack struct {
	// Acks is how many replicas had the write on disk.
	Acks int `json:"acks"`
	// Timestamp is the write's; of a batch, its last event's.
	Timestamp hlc.Timestamp `json:"timestamp"`
}

// Append appends the acknowledgement's JSON.
func (a Ack) Append(b []byte) []byte {
	b = strconv.AppendInt(append(b, `{"acks":`...), int64(a.Acks), 10)
	return append(a.Timestamp.Append(append(b, `,"timestamp":"`...)), `"}`...)
}

// ParseAck reads exactly what Append wrote.
func ParseAck(b []byte) (a Ack, ok bool) {
	text, opened := strings.CutPrefix(binenc.Alias(b), `{"acks":`)
	text, closed := strings.CutSuffix(text, `"}`)
	acks, timestamp, _ := strings.Cut(text, `,"timestamp":"`)
	var acksErr, timestampErr error
	a.Acks, acksErr = strconv.Atoi(acks)
	a.Timestamp, timestampErr = hlc.ParseTimestamp(timestamp)
	return a, opened && closed && acksErr == nil && timestampErr == nil
}
