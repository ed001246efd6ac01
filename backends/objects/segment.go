package objects

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"sort"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// A segment holds the history events of a range of positions, by key and then
// by time. It is a row of zstd frames:
//
//	blocks   runs of events, each run of one key; about blockBytes unpacked
//	heads    for each run its key, a count, and each event's size and head
//	index    for each run its key, first and last timestamp, and place;
//	         in pages of about indexPageBytes, with all of a key on one
//
// A read takes one page and one block; a rebuild takes only the heads.
const (
	blockBytes     = 64 << 10
	indexPageBytes = 16 << 10
)

// segment is what the catalog knows of one.
type segment struct {
	first, last uint64 // positions
	written     uint64 // tells apart the batches that have written these positions
	span        backends.Span
	events      uint64
	bytes       uint64 // unpacked
	// The offsets at which the heads and the index start, and the object ends.
	heads, index, end int64
	// pages has, for each page of the index but the first, a text that parts its
	// keys from the earlier ones, and its offset. It aliases the catalog's entry.
	pages []byte
}

func (s *segment) name() string {
	return fmt.Sprintf("%s%016x-%016x-%x.seg", historyFolder, s.first, s.last, s.written)
}

func (s *segment) key() string { return segmentSpace + positionText(s.last) }

func (s *segment) encode() (b []byte) {
	for _, n := range []uint64{
		s.first, s.last, s.written, uint64(s.span.From), uint64(s.span.To), s.events, s.bytes,
		uint64(s.heads), uint64(s.index), uint64(s.end),
	} {
		b = binary.AppendUvarint(b, n)
	}
	return append(b, s.pages...)
}

// page returns the offsets between which the index lists key.
func (s *segment) page(key string) (from, to int64) {
	from = s.index
	for in := (binenc.Reader{Rest: s.pages}); len(in.Rest) > 0 && !in.Failed; from = to {
		if start := in.Bytes(); key < string(start) {
			return from, int64(in.Uvarint())
		}
		to = int64(in.Uvarint())
	}
	return from, s.end
}

func decodeSegment(c *spool.Catalog, b []byte) segment {
	in := binenc.Reader{Rest: b}
	s := segment{
		in.Uvarint(), in.Uvarint(), in.Uvarint(), backends.Span{From: hlc.Time(in.Uvarint()), To: hlc.Time(in.Uvarint())},
		in.Uvarint(), in.Uvarint(), int64(in.Uvarint()), int64(in.Uvarint()), int64(in.Uvarint()), nil,
	}
	if s.pages = in.Rest; in.Failed || s.heads < 0 || s.index <= s.heads || s.end <= s.index {
		c.Fail()
	}
	return s
}

// run is some events of one key that follow each other in a block.
type run struct {
	key         string
	first, last hlc.Timestamp
	// offset and length place the block in the object, from and to the run in
	// the unpacked block.
	offset, length int64
	from, to       uint64
}

// packSegment returns the object for each key's sorted events, and fills in s.
func packSegment(s *segment, keys iter.Seq[[]*backends.Event]) []byte {
	var object, block, heads []byte
	var runs []run
	closed := 0 // the runs before this one are in the object
	closeBlock := func() {
		offset := len(object)
		object = packer.EncodeAll(block, object)
		for ; closed < len(runs); closed++ {
			runs[closed].offset, runs[closed].length = int64(offset), int64(len(object)-offset)
		}
		s.bytes += uint64(len(block))
		block = block[:0]
	}
	s.span = backends.Span{From: hlc.MaxTime}
	for events := range keys {
		for len(events) > 0 {
			r, n := run{key: events[0].Key, first: events[0].Timestamp, from: uint64(len(block))}, 0
			for ; n < len(events) && len(block) < blockBytes; n++ {
				block, r.last = events[n].Append(block, r.last), events[n].Timestamp
			}
			r.to, heads = uint64(len(block)), appendHeads(heads, events[:n])
			s.events, events = s.events+uint64(n), events[n:]
			s.span = backends.Span{From: min(s.span.From, r.first.Time), To: max(s.span.To, r.last.Time)}
			if runs = append(runs, r); len(block) >= blockBytes {
				closeBlock()
			}
		}
	}
	if closed < len(runs) {
		closeBlock()
	}
	s.heads = int64(len(object))
	object = packer.EncodeAll(heads, object)
	s.index = int64(len(object))
	object = s.appendIndex(object, runs)
	s.end = int64(len(object))
	return object
}

func (s *segment) appendIndex(object []byte, runs []run) []byte {
	var page []byte
	for i, r := range runs {
		if len(page) >= indexPageBytes && r.key != runs[i-1].key {
			object, page = packer.EncodeAll(page, object), page[:0]
			length := sort.Search(len(r.key), func(n int) bool { return r.key[:n] > runs[i-1].key })
			s.pages = binary.AppendUvarint(binenc.AppendBytes(s.pages, r.key[:length]), uint64(len(object)))
		}
		page = binenc.AppendTimestamp(binenc.AppendTimestamp(binenc.AppendBytes(page, r.key), r.first), r.last)
		for _, n := range []uint64{uint64(r.offset), uint64(r.length), r.from, r.to} {
			page = binary.AppendUvarint(page, n)
		}
	}
	return packer.EncodeAll(page, object)
}

func appendHeads(b []byte, events []*backends.Event) []byte {
	b = binary.AppendUvarint(binenc.AppendBytes(b, events[0].Key), uint64(len(events)))
	var previous hlc.Timestamp
	for _, e := range events {
		head := backends.Event{Kind: e.Kind, Timestamp: e.Timestamp, Base: e.Base}
		b, previous = head.Append(binary.AppendUvarint(b, uint64(spool.ValueSize(e))), previous), e.Timestamp
	}
	return b
}

// eachHead decodes the unpacked heads of s.
func (s *segment) eachHead(heads []byte, visit func(*spool.Head) error) (err error) {
	in := binenc.Reader{Rest: heads}
	for len(in.Rest) > 0 {
		h := spool.Head{Event: backends.Event{Key: binenc.Alias(in.Bytes())}, Position: s.last}
		for range in.Uvarint() {
			h.ValueSize = int(in.Uvarint())
			if in.Rest, err = h.Decode(in.Rest, h.Timestamp); err == nil {
				err = visit(&h)
			}
			if err != nil {
				return err
			}
		}
	}
	if in.Failed {
		return corrupt(s.name())
	}
	return nil
}

// decodeIndex returns runs that alias the unpacked index.
func (s *segment) decodeIndex(index []byte) (runs []run, err error) {
	for in := (binenc.Reader{Rest: index}); len(in.Rest) > 0; {
		r := run{binenc.Alias(in.Bytes()), in.Timestamp(), in.Timestamp(), int64(in.Uvarint()), int64(in.Uvarint()), in.Uvarint(), in.Uvarint()}
		if in.Failed || r.offset < 0 || r.length <= 0 || r.length > s.heads-r.offset || r.from > r.to {
			return nil, corrupt(s.name())
		}
		runs = append(runs, r)
	}
	return runs, nil
}

// runsFrom returns the runs from the first that holds an event of key at or after t.
func runsFrom(runs []run, key string, t hlc.Timestamp) []run {
	return runs[sort.Search(len(runs), func(i int) bool {
		return cmp.Or(cmp.Compare(runs[i].key, key), runs[i].last.Compare(t)) >= 0
	}):]
}

// eachEvent decodes r, until visit returns false. Events alias the block.
func (r *run) eachEvent(block []byte, visit func(*backends.Event) bool) (err error) {
	if r.to > uint64(len(block)) {
		return fmt.Errorf("%w: a block of history is too short", backends.ErrCorrupt)
	}
	e := backends.Event{Key: r.key}
	for rest := block[r.from:r.to]; len(rest) > 0; {
		if rest, err = e.Decode(rest, e.Timestamp); err != nil || !visit(&e) {
			return err
		}
	}
	return nil
}
