package ordered

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// spaces are in the order in which their events are cheapest to merge.
var spaces = []byte{wildcardSpace, HistorySpace, recordSpace, horizonsSpace, indexSpace}

// IsSpace reports whether a map key may start with b.
func IsSpace(b byte) bool { return bytes.IndexByte(spaces, b) >= 0 }

// These bound the seeks into one damaged stretch. Pebble spends some 30 ms on
// each that fails, in search of a flipped bit.
const evenProbes, maxProbes = 8, 40

// Damaged implements backends.Scrubber. A map tells of damage by the same method.
func (s *store) Damaged() context.Context {
	if m, ok := s.m.(interface{ Damaged() context.Context }); ok {
		return m.Damaged()
	}
	return context.Background()
}

// Scrub implements backends.Scrubber.
func (s *store) Scrub(ctx context.Context) ([]error, error) {
	damage, err := salvage(ctx, s, func(*backends.Event) error { return nil }, false)
	if cause := context.Cause(s.Damaged()); len(damage) == 0 && cause != nil {
		damage = append(damage, cause) // in what newer data hides, or a cache stands in for
	}
	return damage, err
}

// Salvage visits every record, history event and wildcard event of a store from
// New that can still be read, in no useful order. It returns an ErrCorrupt for
// each stretch that cannot.
func Salvage(ctx context.Context, from backends.Store, visit func(*backends.Event) error) (damage []error, err error) {
	return salvage(ctx, from, visit, true)
}

func salvage(ctx context.Context, from backends.Store, visit func(*backends.Event) error, searches bool) (damage []error, err error) {
	view, err := from.View()
	if err != nil {
		return nil, err
	}
	r := view.(*reader)
	for _, space := range spaces {
		s := salvager{ctx: ctx, visit: visit, searches: searches}
		if s.walker, err = r.walk(space, nil, nil); err != nil {
			break
		}
		err = s.read(s.from, s.to)
		_ = s.Close() // it would repeat the last move's error
		if damage = append(damage, s.damage...); err != nil {
			break
		}
	}
	return damage, errors.Join(err, view.Close())
}

type salvager struct {
	*walker
	ctx      context.Context
	visit    func(*backends.Event) error
	damage   []error
	searches bool // for what can be read between two damaged places
}

// read takes the keys from "from" up to but without "to". No move gets past a
// damaged block or page, so it closes in on the damage from both sides, and
// then looks for readable stretches in what is left.
func (s *salvager) read(from, to []byte) error {
	from, to = bytes.Clone(from), bytes.Clone(to)
	within := func(e backends.Entry) bool {
		return e.Key != nil && bytes.Compare(from, e.Key) <= 0 && bytes.Compare(e.Key, to) < 0
	}
	for entry := s.SeekGE(from); within(entry); entry = s.Next() {
		if err := s.take(entry); err != nil {
			return err
		}
		from = append(append(from[:0], entry.Key...), 0)
	}
	cause := s.Err()
	if !errors.Is(cause, backends.ErrCorrupt) {
		return cause
	}
	for entry := s.SeekLT(to); within(entry); entry = s.Prev() {
		if err := s.take(entry); err != nil {
			return err
		}
		to = append(to[:0], entry.Key...)
	}
	if err := s.Err(); err != nil && !errors.Is(err, backends.ErrCorrupt) {
		return err
	}
	found, err := s.search(from, to)
	switch {
	case err != nil:
		return err
	case found != nil:
		return errors.Join(s.read(from, found), s.read(found, to))
	}
	s.damage = append(s.damage, fmt.Errorf("%s cannot be read: %w", describe(from, to), cause))
	return nil
}

// search returns a key between two damaged places that a seek can reach, if it
// finds one. It tries even steps, and then bisects for where the damage ends.
func (s *salvager) search(from, to []byte) ([]byte, error) {
	shared := 0
	for shared < min(len(from), len(to)) && from[shared] == to[shared] {
		shared++
	}
	number := func(key []byte) uint64 {
		var b [8]byte
		copy(b[:], key[shared:])
		return binary.BigEndian.Uint64(b[:])
	}
	low, high := number(from), number(to)
	step := (high - low) / evenProbes
	for probe := 1; s.searches && probe < maxProbes && high-low > 1; probe++ {
		at := low + (high-low)/2
		if probe < evenProbes {
			at = min(at, low+step)
		}
		entry := s.SeekGE(binary.BigEndian.AppendUint64(bytes.Clone(from[:shared]), at))
		switch err := cmp.Or(s.Err(), context.Cause(s.ctx)); {
		case errors.Is(err, backends.ErrCorrupt):
			low = at
		case err != nil:
			return nil, err
		case entry.Key != nil && bytes.Compare(from, entry.Key) <= 0 && bytes.Compare(entry.Key, to) < 0:
			return bytes.Clone(entry.Key), nil
		default:
			high = at
		}
	}
	return nil, nil
}

// take visits the events of an entry.
func (s *salvager) take(entry backends.Entry) error {
	var key []byte
	switch entry.Key[0] {
	case recordSpace:
		key = entry.Key[1:]
	case HistorySpace:
		key = entry.Key[1:max(1, len(entry.Key)-binenc.TimestampSize-1)]
	case wildcardSpace:
		key = entry.Key[min(wildcardKeyHead, len(entry.Key)):]
	default:
		return context.Cause(s.ctx)
	}
	e := backends.Event{Key: binenc.Alias(key)}
	for rest, previous := entry.Value, (hlc.Timestamp{}); len(rest) > 0; previous = e.Timestamp {
		var err error
		if rest, err = e.Decode(rest, previous); err != nil {
			s.damage = append(s.damage, err)
			break
		}
		if err := s.visit(&e); err != nil {
			return err
		}
	}
	return context.Cause(s.ctx)
}

// describe names a stretch of one space by the readable keys around it.
func describe(from, to []byte) string {
	var text string
	switch from[0] {
	case recordSpace:
		text = "the records"
	case HistorySpace:
		text = "the history"
	case wildcardSpace:
		return "some wildcard events"
	default:
		return "a part of the index"
	}
	name := func(key []byte) []byte {
		name, _, _ := bytes.Cut(bytes.TrimRight(key[1:], "\x00"), []byte{keyEnd})
		return name
	}
	if len(from) > 1 {
		text += fmt.Sprintf(" from after %q", name(from))
	}
	if len(to) > 1 {
		text += fmt.Sprintf(" up to %q", name(to))
	}
	return text
}
