package backends

import (
	"encoding/binary"
	"fmt"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// An encoded event leaves out its key, and is relative to the timestamp of the
// event before it (the zero timestamp if it stands alone):
//
//	flags    one byte: the kind in bits 1..0, and the bits below
//	time     uvarint, the step from the previous time, modulo 2^64
//	id       if flagNewID
//	base     if flagBase: uvarint, how much earlier it is; id
//	encoding uvarint id; if flagSchema, bytes
//	source   if flagSource: id, uvarint entity, uvarint sequence
//	attach   if flagAttachment: bytes
//	payload  bytes
const (
	kindMask byte = 3
	flagBase byte = 2 << iota
	flagNewID
	flagSchema
	flagSource
	flagAttachment
	flagUnknown
)

// Append appends the event without its key. It is shortest when previous is a
// slightly earlier timestamp from the same clock.
func (e *Event) Append(b []byte, previous hlc.Timestamp) []byte {
	return append(e.AppendHead(b, previous), e.Payload...)
}

// AppendHead appends all that Append does before the bytes of the payload.
func (e *Event) AppendHead(b []byte, previous hlc.Timestamp) []byte {
	flags, at := byte(e.Kind), len(b)
	b = binary.AppendUvarint(append(b, 0), uint64(e.Timestamp.Time-previous.Time))
	if e.Timestamp.ID != previous.ID {
		flags |= flagNewID
		b = binenc.AppendID(b, e.Timestamp.ID)
	}
	if !e.Base.IsZero() {
		flags |= flagBase
		b = binenc.AppendID(binary.AppendUvarint(b, uint64(e.Timestamp.Time-e.Base.Time)), e.Base.ID)
	}
	b = binary.AppendUvarint(b, uint64(e.Encoding.ID))
	if e.Encoding.Schema != "" {
		flags |= flagSchema
		b = binenc.AppendBytes(b, e.Encoding.Schema)
	}
	if !e.Source.ID.IsZero() {
		flags |= flagSource
		b = binary.AppendUvarint(binenc.AppendID(b, e.Source.ID), uint64(e.Source.Entity))
		b = binary.AppendUvarint(b, uint64(e.Source.Sequence))
	}
	if e.Attachment != nil {
		flags |= flagAttachment
		b = binenc.AppendBytes(b, e.Attachment)
	}
	b[at] = flags
	return binary.AppendUvarint(b, uint64(len(e.Payload)))
}

// Decode fills all of e but its key from what Append wrote with the same
// previous timestamp. The value aliases b.
func (e *Event) Decode(b []byte, previous hlc.Timestamp) (rest []byte, err error) {
	r := binenc.Reader{Rest: b}
	flags := r.Byte()
	*e = Event{Key: e.Key, Kind: Kind(flags & kindMask), Timestamp: previous}
	e.Timestamp.Time += hlc.Time(r.Uvarint())
	if flags&flagNewID != 0 {
		e.Timestamp.ID = r.ID()
	}
	if flags&flagBase != 0 {
		e.Base = hlc.Timestamp{Time: e.Timestamp.Time - hlc.Time(r.Uvarint()), ID: r.ID()}
	}
	e.Encoding.ID = uint16(r.Uvarint())
	if flags&flagSchema != 0 {
		e.Encoding.Schema = binenc.Alias(r.Bytes())
	}
	if flags&flagSource != 0 {
		e.Source = Source{ID: r.ID(), Entity: uint32(r.Uvarint()), Sequence: uint32(r.Uvarint())}
	}
	if flags&flagAttachment != 0 {
		e.Attachment = r.Bytes()
	}
	e.Payload = r.Bytes()
	nameless := flags&flagBase != 0 && e.Base.IsZero() || flags&flagSource != 0 && e.Source.ID.IsZero()
	if r.Failed || flags&flagUnknown != 0 || e.Kind > Purge || e.Timestamp.IsZero() || nameless {
		return nil, fmt.Errorf("%w: an event of key %q does not decode", ErrCorrupt, e.Key)
	}
	return r.Rest, nil
}
