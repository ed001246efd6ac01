package ledger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// The log answers "which keys have an event in this second?". An index entry
// per event would triple the cost of a write, so a commit appends one block of
// keys per second that it touches, and nothing is removed when a key moves on.
// Readers check each key against its record. A second's blocks go when its
// last event does, and are tidied when most of their keys are stale.
const (
	staleFactor    = 4
	staleSlack     = 64
	maxUntidy      = 1 << 12
	logPlaceLength = 16
	allTidied      = math.MaxUint64
)

// logPlace names a block.
type logPlace struct{ second, block uint64 }

func (p logPlace) append(b []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, p.second), p.block)
}

func (p logPlace) key() []byte { return p.append(append(make([]byte, 0, 1+logPlaceLength), logSpace)) }

func decodeLogPlace(b []byte) logPlace {
	r := binenc.Reader{Rest: b}
	return logPlace{r.Uint64(), r.Uint64()}
}

// logBlock holds keys, each as the length that it shares with the one before
// and then the rest.
type logBlock struct {
	bytes, last []byte
	keys        int64
}

func (b *logBlock) emptied() logBlock { return logBlock{bytes: b.bytes[:0], last: b.last[:0]} }

func (b *logBlock) add(key string) {
	shared := 0
	for shared < min(len(key), len(b.last)) && key[shared] == b.last[shared] {
		shared++
	}
	if shared == len(key) && shared == len(b.last) {
		return
	}
	b.bytes = binenc.AppendBytes(binary.AppendUvarint(b.bytes, uint64(shared)), key[shared:])
	b.last = append(b.last[:shared], key[shared:]...)
	b.keys++
}

// eachLoggedKey visits a block's keys, each valid only during its visit.
func eachLoggedKey(block []byte, visit func(key string)) error {
	var key []byte
	for r := (binenc.Reader{Rest: block}); len(r.Rest) > 0; {
		shared, rest := r.Uvarint(), r.Bytes()
		if r.Failed || shared > uint64(len(key)) {
			return fmt.Errorf("%w: a block of the key log does not decode", backends.ErrCorrupt)
		}
		key = append(key[:shared], rest...)
		visit(binenc.Alias(key))
	}
	return nil
}

// storeLog writes a second's new block, or drops them all, and updates next.
func (w *writer) storeLog(c *change, next *tally) {
	if next.largest() == 0 {
		for block := range next.blocks {
			w.tx.DropIndex(logPlace{c.place, uint64(block)}.key())
		}
		*next = tally{}
		return
	}
	next.logged += c.logged + c.log.keys
	if c.log.keys > 0 {
		w.tx.SetIndex(logPlace{c.place, uint64(next.blocks)}.key(), c.log.bytes)
		next.blocks++
	}
	untidy := w.ledger.untidy
	if _, known := untidy[c.place]; !known && len(untidy) < maxUntidy && next.logged > staleFactor*next.largest()+staleSlack {
		untidy[c.place] = 0
	}
}

// tidy takes the stale keys out of some blocks of the oldest untidy second.
func (l *Ledger) tidy() error {
	second := slices.Min(slices.Collect(maps.Keys(l.untidy)))
	err := l.write(func() error { return l.tidyBlocks(second) })
	if l.untidy[second] == allTidied {
		delete(l.untidy, second)
	}
	return err
}

func (l *Ledger) tidyBlocks(second uint64) error {
	records, err := l.tx.Records(backends.Heads)
	if err != nil {
		return err
	}
	from := logPlace{second, l.untidy[second]}
	for entry, err := range l.tx.Index(from.key(), logPlace{second: second + 1}.key()) {
		if err != nil || l.full() {
			return errors.Join(err, records.Close())
		}
		place := decodeLogPlace(entry.Key[1:])
		if err := l.tidyBlock(records, place, entry.Value); err != nil {
			return errors.Join(err, records.Close())
		}
		l.untidy[second] = place.block + 1
	}
	l.untidy[second] = allTidied
	return records.Close()
}

func (l *Ledger) tidyBlock(records backends.Cursor, place logPlace, block []byte) (err error) {
	start := cell{Seconds, place.second}.start()
	span := backends.Span{From: start, To: start + hlc.Second - 1}
	c := l.second(start)
	var kept logBlock
	blockErr := eachLoggedKey(block, func(key string) {
		l.events++
		c.logged--
		record := records.Find(key)
		if record == nil {
			return
		}
		live := span.Contains(record.Timestamp.Time) || span.Contains(record.Origin().Time)
		if !live && l.settings.History && err == nil {
			var e *backends.Event
			e, err = first(l.tx.History(key, span, backends.OldestFirst, backends.Heads))
			live = e != nil
		}
		if live {
			kept.add(key)
		}
	})
	c.logged += kept.keys
	l.tx.SetIndex(place.key(), kept.bytes)
	return errors.Join(err, blockErr)
}
