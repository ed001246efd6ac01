package spool

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/binenc"
)

// The first byte of a key in the local store's index names its space.
const (
	catalogSpace  = 'c' // the Remote's key → the Remote's value
	doneSpace     = 'd' // → the progress of uploading
	endSpace      = 'e' // → the progress of committing
	heritageSpace = 'h' // → that of the lease when the index was built
	identitySpace = 'i' // → identity
	largeSpace    = 'l' // → present once any record has not been inline
	nextSpace     = 'n' // → the position at which the upload under way ends
	laterSpace    = 'p' // key → an erasure that was put off
	chunkSpace    = 's' // position → chunk
	callerSpace   = 'u' // the caller's key → the caller's value
)

func chunkKey(b []byte, position uint64) []byte {
	return binary.BigEndian.AppendUint64(append(b, chunkSpace), position)
}

// progress is a place in the spool, and how much came before it.
type progress struct{ position, events, bytes uint64 }

func (p progress) append(b []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(b, p.position), p.events), p.bytes)
}

func readProgress(r backends.Reader, space byte) (progress, error) {
	b, err := r.Lookup(nil, []byte{space})
	if len(b) == 0 {
		return progress{}, err
	}
	in := binenc.Reader{Rest: b}
	p := progress{in.Uvarint(), in.Uvarint(), in.Uvarint()}
	if in.Failed {
		err = corrupt("the spool's progress")
	}
	return p, err
}

func corrupt(what string) error {
	return fmt.Errorf("%w: %s does not decode", backends.ErrCorrupt, what)
}

// identity ties a local store to the lease in its place.
type identity struct {
	Owner       string `json:"owner"`
	StripPrefix string `json:"strip_prefix"`
	// Built is false until a restore has finished.
	Built bool `json:"built"`
}

func readIdentity(r backends.Reader) (id identity, err error) {
	text, err := r.Lookup(nil, []byte{identitySpace})
	if len(text) > 0 {
		err = json.Unmarshal(text, &id)
	}
	return id, err
}

func (id identity) write(tx backends.Tx) {
	text, _ := json.Marshal(id) // strings and a bool always encode
	tx.SetIndex([]byte{identitySpace}, text)
}

// In the local store an event's payload is one of these:
//
//	nothing                    the event has no value
//	tagInline payload          the rest of the value is in its usual place
//	tagPointer position size   uvarints; the value is elsewhere
const (
	tagInline = iota
	tagPointer
)

// localForm returns what the local store keeps of h. It appends to b.
func localForm(b []byte, h *Head, inline bool) (backends.Event, []byte) {
	e, start := h.Event, len(b)
	switch {
	case h.ValueSize == 0:
		return e, b
	case inline:
		b = append(append(b, tagInline), e.Payload...)
	default:
		b = binary.AppendUvarint(binary.AppendUvarint(append(b, tagPointer), h.Position), uint64(h.ValueSize))
		e.Value = backends.Value{}
	}
	e.Payload = b[start:]
	return e, b
}

// load is the inverse of localForm. ValueSize is zero if h is then whole.
func (h *Head) load(local *backends.Event) error {
	*h = Head{Event: *local}
	if len(local.Payload) == 0 {
		return nil
	}
	if h.Payload = local.Payload[1:]; local.Payload[0] == tagInline {
		return nil
	}
	in := binenc.Reader{Rest: h.Payload}
	h.Payload, h.Position, h.ValueSize = nil, in.Uvarint(), int(in.Uvarint())
	if in.Failed || h.ValueSize <= 0 {
		return corrupt(fmt.Sprintf("the pointer of %q", h.Key))
	}
	h.Withheld = h.ValueSize - 1
	return nil
}

// A chunk is a header and operations. An operation is its code, a key, and:
//
//	opRecord, opHistory or both   an event
//	opDropRecord                  nothing
//	opErase                       an Erasure's three timestamps
//	opWildcard, opDropWildcard    an event
//	opHorizons                    three times
const (
	opRecord = 1 << iota
	opHistory
	opDropRecord
	opErase
	opWildcard
	opDropWildcard
	opHorizons

	// The header is whether the chunk ends a commit, and the time of that.
	chunkHeaderSize = 1 + 8
	// chunkBytes is the size at which a chunk is closed. Reading one spooled
	// value costs a copy and a walk of its chunk.
	chunkBytes = 16 << 10
)

func chunkTime(chunk []byte) time.Time {
	in := binenc.Reader{Rest: chunk[1:]}
	return time.Unix(0, int64(in.Uint64()))
}

// operation is one change. It aliases its chunk.
type operation struct {
	code     byte
	event    backends.Event
	erasure  Erasure
	horizons backends.Horizons
}

// eachOperation decodes a chunk until visit returns false.
func eachOperation(chunk []byte, visit func(*operation) bool) (err error) {
	var op operation
	in := binenc.Reader{Rest: chunk}
	for in.Take(chunkHeaderSize); len(in.Rest) > 0; {
		op.code, op.event.Key = in.Byte(), binenc.Alias(in.Bytes())
		switch op.code {
		case opDropRecord:
		case opErase:
			op.erasure = readErasure(&in)
		case opHorizons:
			op.horizons = ReadHorizons(&in)
		default:
			if in.Rest, err = op.event.Decode(in.Rest, noTimestamp); err != nil {
				return err
			}
		}
		if in.Failed || !visit(&op) {
			break
		}
	}
	if in.Failed {
		return corrupt("a chunk of the spool")
	}
	return nil
}
