package membership

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// formatVersion leads an encoded roster, on disk and on the wire alike.
const formatVersion = 1

// Append appends the roster's encoding to b.
func (r *Roster) Append(b []byte) []byte {
	b = binenc.AppendFlags(append(b, formatVersion), r.Stale, true, r.blank)
	b = binenc.AppendTimestamp(binenc.AppendTimestamp(b, r.Group), r.heritage)
	b = r.Self.append(appendTimes(b, r.Collected, r.informed))
	b = binary.AppendUvarint(b, uint64(len(r.Others)))
	for i := range r.Others {
		b = r.Others[i].append(b)
	}
	return appendTimes(b, r.cleared, r.settled)
}

func (e *Entry) append(b []byte) []byte {
	b = binenc.AppendBytes(binenc.AppendID(binenc.AppendID(b, e.Replica), e.Node), e.Storage)
	b = binenc.AppendFlags(b, e.Durable, e.History, e.Zenohd, e.Forgotten)
	return appendTimes(binenc.AppendTimestamp(b, e.Group), e.Born, e.Floor, e.Seen, e.Pulled, e.Delivered)
}

func appendTimes(b []byte, times ...hlc.Time) []byte {
	for _, t := range times {
		b = binary.BigEndian.AppendUint64(b, uint64(t))
	}
	return b
}

// Decode reads what Append wrote. The result shares no memory with b.
func Decode(b []byte) (*Roster, error) {
	in := binenc.Reader{Rest: b}
	if version := in.Byte(); version != formatVersion {
		return nil, fmt.Errorf("the list of replicas has format %d, and this varve reads format %d", version, formatVersion)
	}
	r := &Roster{}
	var longer bool // the last two times are there
	in.Flags(&r.Stale, &longer, &r.blank)
	r.Group, r.heritage = in.Timestamp(), in.Timestamp()
	r.Collected, r.informed = hlc.Time(in.Uint64()), hlc.Time(in.Uint64())
	r.Self = decodeEntry(&in)
	count := in.Uvarint()
	if count > MaxEntries {
		in.Fail()
	}
	for ; count > 0 && !in.Failed; count-- {
		r.Others = append(r.Others, decodeEntry(&in))
	}
	if longer {
		r.cleared, r.settled = hlc.Time(in.Uint64()), hlc.Time(in.Uint64())
	}
	if in.Failed {
		return nil, errors.New("the list of replicas is malformed")
	}
	return r, nil
}

func decodeEntry(in *binenc.Reader) Entry {
	e := Entry{Replica: in.ID(), Node: in.ID(), Storage: string(in.Bytes())}
	in.Flags(&e.Durable, &e.History, &e.Zenohd, &e.Forgotten)
	e.Group = in.Timestamp()
	for _, t := range [...]*hlc.Time{&e.Born, &e.Floor, &e.Seen, &e.Pulled, &e.Delivered} {
		*t = hlc.Time(in.Uint64())
	}
	if e.Replica.IsZero() {
		in.Fail()
	}
	return e
}
