package ledger

import (
	"encoding/binary"
	"fmt"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// Level is a way to cut time into cells. The first three form a tree, in which
// a cell sums 256 of the level below.
type Level uint8

const (
	// Seconds are cells of one second.
	Seconds Level = iota
	// Minutes are cells of 256 seconds.
	Minutes
	// Days are cells of 65,536 seconds.
	Days
	// SubIntervals are zenohd's, and hold only the View set.
	SubIntervals
	levelCount

	fanoutBits = 8
)

// shift is how far a time moves right to become a place on the level.
func (level Level) shift() uint {
	if level == SubIntervals {
		return 0
	}
	return 32 + fanoutBits*uint(level)
}

type cell struct {
	level Level
	place uint64
}

func secondOf(t hlc.Time) uint64 { return uint64(t >> Seconds.shift()) }

func (c cell) start() hlc.Time { return hlc.Time(c.place << c.level.shift()) }
func (c cell) parent() cell    { return cell{c.level + 1, c.place >> fanoutBits} }

func (c cell) appendKey(b []byte) []byte {
	return binary.BigEndian.AppendUint64(append(b, tallySpace, byte(c.level)), c.place)
}

// tally is what is known of the events in one cell. An empty one is not stored.
type tally struct {
	sums   [setCount]Sum
	values int64 // records that are not tombstones
	bytes  int64 // of history

	// Of a second's log: the keys in it, repeats and stale ones included, and
	// the number of its next block. They are not summed up the tree.
	logged, blocks int64
}

func (t *tally) add(other *tally) {
	for set := range t.sums {
		t.sums[set].add(other.sums[set])
	}
	t.values += other.values
	t.bytes += other.bytes
}

// largest returns the count of the largest set.
func (t *tally) largest() int64 {
	return max(t.sums[Current].Count, t.sums[History].Count, t.sums[View].Count)
}

func (t *tally) numbers() [4]*int64 { return [...]*int64{&t.values, &t.bytes, &t.logged, &t.blocks} }

func (t *tally) append(b []byte) []byte {
	if t.largest() == 0 {
		return b
	}
	for _, sum := range t.sums {
		if b = binary.AppendUvarint(b, uint64(sum.Count)); sum.Count != 0 {
			b = binary.BigEndian.AppendUint64(b, sum.Fingerprint)
		}
	}
	for _, n := range t.numbers() {
		b = binary.AppendUvarint(b, uint64(*n))
	}
	return b
}

func (t *tally) decode(b []byte) error {
	*t = tally{}
	if len(b) == 0 {
		return nil
	}
	r := binenc.Reader{Rest: b}
	for set := range t.sums {
		if t.sums[set].Count = int64(r.Uvarint()); t.sums[set].Count != 0 {
			t.sums[set].Fingerprint = r.Uint64()
		}
	}
	for _, n := range t.numbers() {
		*n = int64(r.Uvarint())
	}
	if r.Failed {
		return fmt.Errorf("%w: a stored fingerprint does not decode", backends.ErrCorrupt)
	}
	return nil
}

// eachTally visits the stored cells of a level from place "from" up to but
// without "to", until visit returns false.
func eachTally(r backends.Reader, level Level, from, to uint64, visit func(cell, *tally) bool) error {
	var t tally
	for entry, err := range r.Index(cell{level, from}.appendKey(nil), cell{level, to}.appendKey(nil)) {
		if err == nil {
			err = t.decode(entry.Value)
		}
		if err != nil {
			return err
		}
		place := binenc.Reader{Rest: entry.Key[2:]}
		if !visit(cell{level, place.Uint64()}, &t) {
			break
		}
	}
	return nil
}

// sumTallies adds up the whole seconds that span touches, from the fewest cells.
func sumTallies(r backends.Reader, span backends.Span) (total tally, err error) {
	add := func(level Level, from, to uint64) {
		if err == nil && from < to {
			err = eachTally(r, level, from, to, func(_ cell, t *tally) bool {
				total.add(t)
				return true
			})
		}
	}
	from, to := secondOf(span.From), secondOf(span.To)+1
	for level := Seconds; span.From <= span.To; level++ {
		firstParent, endParent := (from+1<<fanoutBits-1)>>fanoutBits, to>>fanoutBits
		if level == Days || firstParent >= endParent {
			add(level, from, to)
			break
		}
		add(level, from, firstParent<<fanoutBits)
		add(level, endParent<<fanoutBits, to)
		from, to = firstParent, endParent
	}
	return total, err
}
