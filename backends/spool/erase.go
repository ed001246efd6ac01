package spool

import (
	"errors"
	"strings"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
)

// Retention trims every key a little, again and again, and each time would cost
// a rewritten segment or a delete per key. So the erasure of events that a newer
// one below the history horizon supersedes is put off, and those of a period go
// together. A rebuild in between drops the same events by the horizon alone.
const (
	erasePeriod = time.Minute
	// erasuresPerRound bounds how long one round can hold up new samples.
	erasuresPerRound = 4096
)

func (x *Erasure) append(b []byte) []byte {
	return binenc.AppendTimestamp(binenc.AppendTimestamp(binenc.AppendTimestamp(b, x.First), x.Last), x.Before)
}

func readErasure(in *binenc.Reader) Erasure {
	return Erasure{in.Timestamp(), in.Timestamp(), in.Timestamp()}
}

// include widens x to all that another erasure of the key removes.
func (x *Erasure) include(other *Erasure) {
	if other.First.Before(x.First) {
		x.First = other.First
	}
	if x.Last.Before(other.Last) {
		x.Last, x.Before = other.Last, other.Before
	}
}

// erasureOf finds the events of key before a timestamp, and whether there is
// one at it. First is zero if there are none.
func erasureOf(r backends.Reader, key string, before hlc.Timestamp) (x Erasure, superseded bool, err error) {
	x.Before = before
	span := backends.Span{To: before.Time}
	for e, err := range r.History(key, span, backends.NewestFirst, backends.Heads) {
		if err != nil {
			return x, false, err
		}
		if superseded = superseded || e.Timestamp == before; e.Timestamp.Before(before) {
			x.Last = e.Timestamp
			break
		}
	}
	if !x.Last.IsZero() {
		for e, err := range r.History(key, span, backends.OldestFirst, backends.Heads) {
			if err == nil {
				x.First = e.Timestamp
			}
			return x, superseded, err
		}
	}
	return x, superseded, nil
}

// erase spools what an edit erases, or notes it for later.
func (t *tx) erase(key string, edit *backends.HistoryEdit) error {
	x, superseded, err := erasureOf(t.local, key, edit.EraseBefore)
	if err != nil || x.First.IsZero() {
		return err
	}
	name := append([]byte{laterSpace}, key...)
	earlier, err := t.local.Lookup(nil, name)
	if len(earlier) > 0 {
		x.include(new(readErasure(&binenc.Reader{Rest: earlier})))
	}
	horizons, failure := t.local.Horizons()
	if superseded && x.Before.Time < horizons.History && len(edit.Add) == 0 {
		t.local.SetIndex(name, x.append(nil))
		t.store.putOff.Store(true)
	} else {
		t.spoolErasure(key, &x, len(earlier) > 0)
	}
	return errors.Join(err, failure)
}

func (t *tx) spoolErasure(key string, x *Erasure, wasPutOff bool) {
	t.begin(opErase, key)
	if t.chunk = x.append(t.chunk); wasPutOff {
		t.local.DropIndex(append([]byte{laterSpace}, key...))
	}
}

// eraser spools the erasures that were put off, a round at a time.
type eraser struct {
	next time.Time
	from []byte // the key at which the next round starts
}

// round reports whether it has spooled any.
func (e *eraser) round(s *Store) (bool, error) {
	if time.Now().Before(e.next) || e.from == nil && !s.putOff.Swap(false) {
		return false, nil
	}
	t, from, count := new(tx), e.from, 0
	if err := s.begin(t); err != nil {
		return false, err
	}
	defer t.Abort()
	e.from = nil
	for entry, err := range spaceEntries(t.local, laterSpace, from, nil) {
		if err != nil {
			return false, err
		}
		if count++; count > erasuresPerRound {
			e.from = append(e.from, entry.Key...)
			break
		}
		t.spoolErasure(string(entry.Key), new(readErasure(&binenc.Reader{Rest: entry.Value})), true)
	}
	return count > 0, t.Commit()
}

// rest follows a round that took so long, and leaves most of the time to samples.
func (e *eraser) rest(took time.Duration) {
	if e.next = time.Now().Add(4 * took); e.from == nil {
		e.next = e.next.Add(erasePeriod)
	}
}

// dropSuperseded erases what a restore has found below the history horizon
// only because its erasure had been put off.
func (s *Store) dropSuperseded() error {
	for from, more := "", true; more; {
		t, err := s.Begin()
		if err != nil {
			return err
		}
		if from, more, err = dropSomeSuperseded(t, from); err != nil {
			t.Abort()
			return err
		}
		if err := t.Commit(); err != nil {
			return err
		}
	}
	return nil
}

func dropSomeSuperseded(t backends.Tx, from string) (next string, more bool, err error) {
	horizons, err := t.Horizons()
	if horizons.History == 0 {
		return "", false, err
	}
	records, err := t.Records(backends.Heads)
	if err != nil {
		return "", false, err
	}
	record := records.Seek(from)
	for count := 0; record != nil && err == nil && count < erasuresPerRound; record, count = records.Next(), count+1 {
		var edit backends.HistoryEdit
		for e, failure := range t.History(record.Key, backends.Span{To: horizons.History - 1}, backends.NewestFirst, backends.Heads) {
			if err = failure; err == nil {
				edit.EraseBefore = e.Timestamp
			}
			break
		}
		t.EditHistory(record.Key, edit)
	}
	if record != nil {
		next = strings.Clone(record.Key)
	}
	return next, record != nil, errors.Join(err, records.Close())
}
