// Package advanced makes publications durable: a publisher numbers its samples
// and keeps the latest, and a subscriber asks it for what it has missed.
//
// It follows the convention of Zenoh's advanced publishers and subscribers, so
// either end may be a stock one. A publisher of key K answers queries, holds a
// token and sends heartbeats on
//
//	K/@adv/pub/<node id>/<entity>/<meta>
package advanced

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
)

// Marker is the chunk that separates a data key from the convention's part.
const Marker = "@adv"

// origin names a publisher: by node and entity if it numbers its samples, and
// otherwise by its clock.
type origin struct {
	id       hlc.ID
	entity   uint32
	numbered bool
}

func originOf(s netcore.Source) origin { return origin{s.ID, s.Entity, true} }

func ownKey(keyExpr, side string, s netcore.Source, meta string) string {
	return fmt.Sprintf("%s/%s/%s/%v/%d/%s", keyExpr, Marker, side, s.ID, s.Entity, cmp.Or(meta, "_"))
}

// publishersOf is where the tokens and heartbeats of a key expression are.
func publishersOf(keyExpr string) string { return keyExpr + "/" + Marker + "/pub/**" }

// cachesOf is where the samples of one publisher may be had, from it or others.
func (o origin) cachesOf(keyExpr string) string {
	return fmt.Sprintf("%s/%s/*/%v/%d/**", keyExpr, Marker, o.id, o.entity)
}

// parseKey splits a key of the convention. The origin is zero if it names no
// single publisher.
func parseKey(key string) (data string, o origin, ok bool) {
	data, rest, ok := strings.Cut(key, "/"+Marker+"/")
	if chunks := strings.SplitN(rest, "/", 4); len(chunks) >= 3 {
		if id, err := hlc.ParseID(chunks[1]); err == nil {
			entity, err := strconv.ParseUint(chunks[2], 10, 32)
			o = origin{id: id, entity: uint32(entity), numbered: err == nil}
		}
	}
	return data, o, ok
}

// after reports whether a follows b. Sequence numbers wrap.
func after(a, b uint32) bool { return int32(a-b) > 0 }

// parseHeartbeat returns the last number that a publisher has used.
func parseHeartbeat(s *netcore.Sample) (o origin, last uint32, ok bool) {
	_, o, _ = parseKey(s.Key)
	if !o.numbered || len(s.Payload) != 4 {
		return o, 0, false
	}
	return o, binary.LittleEndian.Uint32(s.Payload), true
}

// askOptions are those of every query to a cache.
func askOptions(timeout time.Duration) []netcore.Option {
	return []netcore.Option{
		netcore.WithTarget(netcore.All), netcore.WithConsolidation(netcore.ConsolidateNone), netcore.WithTimeout(timeout),
	}
}

// Request is a query to a cache.
type Request struct {
	// KeyExpr selects the data keys.
	KeyExpr string
	// Span bounds the timestamps of the samples that have one.
	Span selector.Span
	// Max, unless zero, keeps only the newest that many of each publisher.
	Max int

	// PublisherOnly says that other caches are to stay silent.
	PublisherOnly bool

	publisher   origin
	first, last *uint32
}

// ParseRequest reads a query's key and parameters. As in Zenoh, a bound that
// cannot be read is no bound.
func ParseRequest(q *netcore.Query, now hlc.Time) (r Request, ok bool) {
	r.KeyExpr, r.publisher, ok = parseKey(q.Key)
	r.Span = selector.Span{To: hlc.MaxTime}
	parameters := selector.Parameters(q.Parameters)
	r.PublisherOnly = parameters.Has(ownCacheOnly)
	if text, set := parameters.Get("_time"); set {
		if span, err := selector.ParseTimeRange(text, now); err == nil {
			r.Span = span
		}
	}
	if text, set := parameters.Get("_max"); set {
		n, _ := strconv.ParseUint(text, 10, 31)
		r.Max = int(n)
	}
	if text, set := parameters.Get("_sn"); set {
		from, to, isRange := strings.Cut(text, "..")
		if !isRange {
			to = from
		}
		r.first, r.last = parseNumber(from), parseNumber(to)
	}
	return r, ok
}

func parseNumber(text string) *uint32 {
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return nil
	}
	return new(uint32(n))
}

// Selects reports whether a sample with this source and timestamp is wanted,
// leaving Max aside.
func (r *Request) Selects(source netcore.Source, t hlc.Timestamp) bool {
	switch {
	case !t.IsZero() && (t.Time < r.Span.From || t.Time > r.Span.To):
		return false
	case r.publisher.numbered && originOf(source) != r.publisher:
		return false
	case !r.publisher.numbered && !r.publisher.id.IsZero() && t.ID != r.publisher.id:
		return false
	case r.first == nil && r.last == nil:
		return true
	}
	return !source.ID.IsZero() && (r.first == nil || !after(*r.first, source.Sequence)) && (r.last == nil || !after(source.Sequence, *r.last))
}

// Recovers reports whether the request is for one publisher's samples from some
// number on.
func (r *Request) Recovers() bool { return r.publisher.numbered && r.first != nil }

// IsPast reports whether a sample comes before all that the request recovers.
func (r *Request) IsPast(source netcore.Source) bool {
	return r.Recovers() && originOf(source) == r.publisher && after(*r.first, source.Sequence)
}
