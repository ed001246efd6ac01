package quorum

import (
	"encoding/binary"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/receipt"
	"github.com/varve-io/varve/netcore"
)

// A coordinator sends a replica a request as the payload of a query on
// keyPrefix + the replica's id, and gets one reply. Both start with a version.
const (
	keyPrefix       = "@varve/quorum/"
	protocolVersion = 2
	// maxListed bounds the keys or events of one message.
	maxListed = 1 << 20
)

type operation byte

const (
	// opProbe asks for the newest timestamp that bears on each key.
	opProbe operation = iota
	// opStore asks for events to be put on disk.
	opStore
	// opRepair is opStore for events that another replica holds already.
	opRepair
	// opGet asks for the records of keys, which are in order.
	opGet
	// opScan asks for the records that match keys[0], from the key "from" on.
	opScan
	// opHistory asks for the events of keys[0] within span, past "after".
	opHistory
)

// request is what a coordinator asks of one replica.
type request struct {
	op operation
	// mustCount makes a replica that does not count in quorums refuse.
	mustCount bool
	keys      []string
	events    []backends.Event

	limit int // of a page's events
	from  string
	// withWildcards asks a scan for the wildcard events that bear on span.
	withWildcards bool
	span          backends.Span
	order         backends.Order
	after         hlc.Timestamp
	// past is the time of an _at. A replica with a gap in its history there gives
	// the gap's end as its horizon.
	past hlc.Time
}

func (r *request) encode() []byte {
	size := 128
	for _, key := range r.keys {
		size += len(key) + 2
	}
	for i := range r.events {
		size += r.events[i].Size() + 64
	}
	b := append(make([]byte, 0, size), protocolVersion, byte(r.op))
	b = binenc.AppendFlags(b, r.mustCount, r.withWildcards, bool(r.order))
	b = appendTimes(binenc.AppendBytes(binary.AppendUvarint(b, uint64(r.limit)), r.from), r.span.From, r.span.To, r.past)
	b = binary.AppendUvarint(appendTimestamp(b, r.after), uint64(len(r.keys)))
	for _, key := range r.keys {
		b = binenc.AppendBytes(b, key)
	}
	return receipt.AppendEvents(b, r.events)
}

// decodeRequest returns a request that aliases b.
func decodeRequest(b []byte) (*request, error) {
	in, err := open(b)
	if err != nil {
		return nil, err
	}
	r := &request{op: operation(in.Byte())}
	in.Flags(&r.mustCount, &r.withWildcards, (*bool)(&r.order))
	r.limit, r.from = int(min(in.Uvarint(), maxListed)), binenc.Alias(in.Bytes())
	readTimes(in, &r.span.From, &r.span.To, &r.past)
	r.after = readTimestamp(in)
	for n := readCount(in); n > 0 && !in.Failed; n-- {
		r.keys = append(r.keys, binenc.Alias(in.Bytes()))
	}
	r.events = receipt.ReadEvents(in, maxListed)
	if r.op > opHistory || r.op >= opScan && (len(r.keys) != 1 || r.limit == 0) {
		in.Fail()
	}
	return r, finish(in)
}

// response is a replica's answer. All that it shows of the data is on disk.
type response struct {
	// newest has a timestamp for each key of a probe.
	newest []hlc.Timestamp
	// events is a page: records in key order, or one key's history.
	events []backends.Event
	// more says that the page stops after its last event, short of the end.
	more bool
	// overrides are the events outside the page that may overrule those in it:
	// wildcard events for records, the key's purge for history.
	overrides []backends.Event
	// horizons.Expiry includes what the time to live has expired by now.
	horizons backends.Horizons

	// from is the link that brought it, or nil for a replica on this node.
	from *netcore.Origin
}

// responseWriter encodes a response as it is read, since events are borrowed.
type responseWriter struct {
	response // but for its events
	page     receipt.EventList
	count    int
}

func newResponseWriter() *responseWriter {
	return &responseWriter{page: receipt.EventList{Bytes: append(make([]byte, 0, 256), protocolVersion)}}
}

func (w *responseWriter) encode() []byte {
	b := receipt.AppendEvents(w.page.End(), w.overrides)
	b = appendTimes(binenc.AppendFlags(b, w.more), w.horizons.History, w.horizons.Expiry, w.horizons.Tombstones)
	b = binary.AppendUvarint(b, uint64(len(w.newest)))
	for _, t := range w.newest {
		b = appendTimestamp(b, t)
	}
	return b
}

// decodeResponse returns a response that aliases b.
func decodeResponse(b []byte) (*response, error) {
	in, err := open(b)
	if err != nil {
		return nil, err
	}
	r := &response{events: receipt.ReadEvents(in, maxListed), overrides: receipt.ReadEvents(in, maxListed)}
	in.Flags(&r.more)
	readTimes(in, &r.horizons.History, &r.horizons.Expiry, &r.horizons.Tombstones)
	for n := readCount(in); n > 0 && !in.Failed; n-- {
		r.newest = append(r.newest, readTimestamp(in))
	}
	if r.more && len(r.events) == 0 {
		in.Fail()
	}
	return r, finish(in)
}

func open(b []byte) (*binenc.Reader, error) {
	in := &binenc.Reader{Rest: b}
	if version := in.Byte(); version != protocolVersion {
		return nil, fault.Failed.Errorf("a quorum message has version %d, and this varve speaks version %d", version, protocolVersion)
	}
	return in, nil
}

func finish(in *binenc.Reader) error {
	if in.Failed || len(in.Rest) > 0 {
		return fault.Invalid.Errorf("a quorum message is malformed")
	}
	return nil
}

func readCount(in *binenc.Reader) uint64 {
	n := in.Uvarint()
	if n > maxListed {
		in.Fail()
	}
	return n
}

func appendTimes(b []byte, times ...hlc.Time) []byte {
	for _, t := range times {
		b = binary.AppendUvarint(b, uint64(t))
	}
	return b
}

func readTimes(in *binenc.Reader, times ...*hlc.Time) {
	for _, t := range times {
		*t = hlc.Time(in.Uvarint())
	}
}

func appendTimestamp(b []byte, t hlc.Timestamp) []byte {
	return binenc.AppendID(appendTimes(b, t.Time), t.ID)
}

func readTimestamp(in *binenc.Reader) hlc.Timestamp {
	return hlc.Timestamp{Time: hlc.Time(in.Uvarint()), ID: in.ID()}
}
