package backends

import (
	"bytes"
	"strings"

	"github.com/varve-io/varve/hlc"
)

// Kind says what an event does. Between two events with one key and one
// timestamp, the greater Kind wins.
type Kind uint8

const (
	// Put sets a value.
	Put Kind = iota
	// Delete removes the current value.
	Delete
	// Purge is a Delete that also erases the history up to its timestamp.
	Purge
)

// String returns the kind's lower-case name.
func (k Kind) String() string { return [...]string{"put", "delete", "purge"}[k] }

// Encoding is Zenoh's encoding as it travels: a well-known id and a schema.
type Encoding struct {
	ID     uint16
	Schema string
}

// Source names the publisher of a sample and its place in that publisher's
// sequence. A zero ID means that the sample had none.
type Source struct {
	ID       hlc.ID
	Entity   uint32
	Sequence uint32
}

// Value is all that a sample carries besides its key, kind and timestamp. A
// delete has no payload or encoding, but may have the rest.
type Value struct {
	Payload  []byte
	Encoding Encoding
	// Attachment is nil if there was none, which differs from an empty one.
	Attachment []byte
	Source     Source
}

// Event is one put, delete or purge, or the state that events left on a key.
type Event struct {
	// Key is the full key, or the key expression of a wildcard event.
	Key       string
	Kind      Kind
	Timestamp hlc.Timestamp
	// Base is set only if a wildcard event rewrote the key. It is then the
	// timestamp of the key's own newest put, while Kind, Timestamp and Value
	// are the wildcard's.
	Base hlc.Timestamp
	Value
	// Withheld is how many bytes of Value a read of Heads has left out.
	Withheld int
}

// IsWildcard reports whether the event's key is an expression for many keys.
func (e *Event) IsWildcard() bool { return strings.IndexByte(e.Key, '*') >= 0 }

// Origin returns the timestamp of the key's own newest event.
func (e *Event) Origin() hlc.Timestamp {
	if e.Base.IsZero() {
		return e.Timestamp
	}
	return e.Base
}

// Size returns the bytes of variable length that the event holds.
func (e *Event) Size() int {
	return len(e.Key) + len(e.Payload) + len(e.Encoding.Schema) + len(e.Attachment)
}

// Clone returns a copy that shares no memory with e.
func (e *Event) Clone() Event {
	c := *e
	c.Key = strings.Clone(e.Key)
	c.Payload = bytes.Clone(e.Payload)
	c.Encoding.Schema = strings.Clone(e.Encoding.Schema)
	c.Attachment = bytes.Clone(e.Attachment)
	return c
}
