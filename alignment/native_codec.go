package alignment

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// A native query is the payload
//
//	version, op      one byte each
//	budget, inline   uvarints, for opFetch
//	after            bytes, for opCopy and the ops after it
//	asks             to the end: range, uvarint count, uvarint n, n hashes
//
// and has one reply: a lack, and then what the op says.
const nativeVersion = 2

type op byte

const (
	// opSum starts a pull. The reply holds one summarized range per ask.
	opSum op = iota
	// opSplit's reply holds the non-empty parts of all asks, summarized.
	opSplit
	// opFetch's reply is a page of the events that the asks do not list.
	opFetch
	// opAudit is opFetch with a checksum in place of each record's body.
	opAudit
	// opCopy's reply is a page of current events in key order; empty at the end.
	opCopy
	// opBaselines is opCopy for the events in force when its one ask begins, or
	// at the history horizon if that is later.
	opBaselines
	// opRefusals is opCopy for the refusals.
	opRefusals
	// opReview is opCopy without the values from after its one ask begins.
	opReview
)

const (
	// maxAsks and maxBudget bound the work of one query, whoever sent it.
	maxAsks   = 4096
	maxBudget = 16 << 20
	// maxPageBytes bounds a decompressed page: a full budget and a last value.
	maxPageBytes = maxBudget + 1<<30
	// allValues is the inline limit that leaves no value out.
	allValues = math.MaxInt32
)

type rangeRequest struct {
	op op
	// budget is the size at which a page ends, and inline that of the largest
	// value that it includes.
	budget, inline int
	after          string
	asks           []rangeAsk
}

type rangeAsk struct {
	Range
	// count is how many events the responder was last known to hold there.
	count uint64
	// known lists the hashes of the events that the asker holds there.
	known []uint64
}

func (r *rangeRequest) paged() bool { return r.op >= opFetch }

func (r *rangeRequest) current() bool { return len(r.asks) == 0 || r.asks[0].Set == Current }

func (r *rangeRequest) append(b []byte) []byte {
	b = append(b, nativeVersion, byte(r.op))
	b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(r.budget)), uint64(r.inline))
	b = binenc.AppendBytes(b, r.after)
	var ranges rangeCoder
	for _, ask := range r.asks {
		b = binary.AppendUvarint(ranges.append(b, ask.Range), ask.count)
		b = binary.AppendUvarint(b, uint64(len(ask.known)))
		for _, hash := range ask.known {
			b = binary.BigEndian.AppendUint64(b, hash)
		}
	}
	return b
}

func decodeRangeRequest(b []byte) (*rangeRequest, error) {
	in := binenc.Reader{Rest: b}
	if err := checkVersion(&in); err != nil {
		return nil, err
	}
	r := &rangeRequest{op: op(in.Byte()), budget: int(min(in.Uvarint(), maxBudget)), inline: int(min(in.Uvarint(), allValues))}
	r.after = string(in.Bytes())
	var ranges rangeCoder
	for len(in.Rest) > 0 && len(r.asks) < maxAsks {
		ask := rangeAsk{Range: ranges.read(&in), count: in.Uvarint()}
		for n := in.Uvarint(); n > 0 && !in.Failed; n-- {
			ask.known = append(ask.known, in.Uint64())
		}
		r.asks = append(r.asks, ask)
	}
	if in.Failed || len(in.Rest) > 0 || r.op > opReview || (r.op == opBaselines || r.op == opReview) && len(r.asks) != 1 {
		return nil, errMalformed
	}
	return r, nil
}

func checkVersion(in *binenc.Reader) error {
	if version := in.Byte(); version != nativeVersion {
		return fmt.Errorf("the alignment message has version %d, and this varve speaks version %d", version, nativeVersion)
	}
	return nil
}

// rangeCoder writes each bound as its distance from the one before, less the
// trailing zero bits. Bounds are chosen round, so most take two or three bytes.
type rangeCoder struct{ last hlc.Time }

const (
	boundHasHash  = 0x80
	boundDistance = 0x7f // the number of zero bits left out; 64 if it is zero
)

func (c *rangeCoder) append(b []byte, r Range) []byte {
	return c.appendBound(c.appendBound(append(b, byte(r.Set)), r.From), r.To.Next())
}

func (c *rangeCoder) appendBound(b []byte, p Position) []byte {
	distance := uint64(p.Time - c.last)
	c.last = p.Time
	at, zeros := len(b), bits.TrailingZeros64(distance)
	if b = append(b, byte(zeros)); distance != 0 {
		b = binary.AppendUvarint(b, distance>>zeros)
	}
	if p.Hash != 0 {
		b[at] |= boundHasHash
		b = binary.BigEndian.AppendUint64(b, p.Hash)
	}
	return b
}

func (c *rangeCoder) read(in *binenc.Reader) Range {
	r := Range{Set(in.Byte()), c.readBound(in), c.readBound(in).previous()}
	if r.Set >= setCount || r.From.Compare(r.To) > 0 {
		in.Fail()
	}
	return r
}

func (c *rangeCoder) readBound(in *binenc.Reader) Position {
	head := in.Byte()
	if zeros := head & boundDistance; zeros < 64 {
		c.last += hlc.Time(in.Uvarint() << zeros)
	}
	if head&boundHasHash != 0 {
		return Position{c.last, in.Uint64()}
	}
	return Position{Time: c.last}
}

func appendSummarized(b []byte, list []summarized) []byte {
	var ranges rangeCoder
	b = binary.AppendUvarint(b, uint64(len(list)))
	for _, s := range list {
		b = binary.BigEndian.AppendUint64(binary.AppendUvarint(ranges.append(b, s.Range), s.Count), s.Fingerprint)
	}
	return b
}

func readSummarized(in *binenc.Reader) (list []summarized) {
	var ranges rangeCoder
	for n := in.Uvarint(); n > 0 && !in.Failed; n-- {
		list = append(list, summarized{ranges.read(in), Summary{in.Uvarint(), in.Uint64()}})
	}
	return list
}

// page is the reply to opFetch and the ops after it:
//
//	done        uvarint
//	resume      a bound
//	compressed  one byte; if 1, the rest is a Zstandard frame
//	records     to the end: key, body, one byte partial, and if so the position
type page struct {
	// done counts the asks that the page exhausts. The next one, if any, goes
	// on from resume.
	done    int
	resume  Position
	records []Record
}

// compressFrom is the size below which a page is not worth compressing.
const compressFrom = 1024

// Both fail only for invalid options. Each runs a bounded number of calls at once.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<18))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxPageBytes))
		return decoder
	})
)

func appendRecord(b []byte, r *Record) []byte {
	b = binenc.AppendFlags(binenc.AppendBytes(binenc.AppendBytes(b, r.Key), r.Body), r.Partial)
	if r.Partial {
		b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(r.Position.Time)), r.Position.Hash)
	}
	return b
}

func encodePage(done int, resume Position, records []byte) []byte {
	b := new(rangeCoder).appendBound(binary.AppendUvarint(nil, uint64(done)), resume)
	if len(records) < compressFrom {
		return append(append(b, 0), records...)
	}
	return compressor().EncodeAll(records, append(b, 1))
}

// decodePage checks a page against the asks that it answers. Its records may
// alias b.
func decodePage(b []byte, asks []rangeAsk) (page, error) {
	in := binenc.Reader{Rest: b}
	p := page{done: int(min(in.Uvarint(), uint64(len(asks)))), resume: new(rangeCoder).readBound(&in)}
	if in.Byte() == 1 {
		var err error
		if in.Rest, err = decompressor().DecodeAll(in.Rest, nil); err != nil {
			return page{}, fmt.Errorf("%w: %w", errMalformed, err)
		}
	}
	const typicalRecordBytes = 160
	p.records = make([]Record, 0, min(len(in.Rest), maxBudget)/typicalRecordBytes)
	for len(in.Rest) > 0 {
		r := Record{Key: binenc.Alias(in.Bytes()), Body: in.Bytes()}
		if in.Flags(&r.Partial); r.Partial {
			r.Position = Position{hlc.Time(in.Uint64()), in.Uint64()}
		}
		p.records = append(p.records, r)
	}
	if p.done < len(asks) {
		// A page that made no progress would be asked for again without end.
		ask := asks[p.done]
		if p.done == 0 && p.resume == ask.From || !ask.covers(Range{ask.Set, p.resume, p.resume}) {
			in.Fail()
		}
	}
	if in.Failed {
		return page{}, errMalformed
	}
	return p, nil
}
