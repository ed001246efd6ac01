package ledger

import (
	"errors"
	"iter"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/binenc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/storage/merge"
)

// A refusal is the head of a put that another replica holds and this one lacks,
// since some volume found it too large. While that put matters, the ledger
// cannot vouch for its key. Whether it does is worked out at each read.

// The index key is refusalSpace, the put's key with each zero byte followed by
// 0xff, two zeros, and its timestamp. That keeps the order of keys. The value is
// a flag for Refuse's "here", the key, and the head.
func refusalPrefix(key string) []byte {
	return append([]byte{refusalSpace}, strings.ReplaceAll(key, "\x00", "\x00\xff")...)
}

func refusalKey(e *backends.Event) []byte {
	return binenc.AppendTimestamp(append(refusalPrefix(e.Key), 0, 0), e.Timestamp)
}

// refusals notes whether there may be any, and any of a wildcard put.
type refusals struct{ any, wild atomic.Bool }

func (r *refusals) note(put *backends.Event) {
	if r.any.Store(true); put.IsWildcard() {
		r.wild.Store(true)
	}
}

// Refuses reports whether there may be any refusal.
func (l *Ledger) Refuses() bool { return l.refusals.any.Load() }

func (l *Ledger) loadRefusals(s *Snapshot) error {
	for put, err := range s.Refusals("") {
		if err != nil {
			return err
		}
		l.refusals.note(put)
	}
	return nil
}

// Refuse makes refusals of those events that matter; here says that this
// ledger's own volume cannot hold them. It is a write.
func (l *Ledger) Refuse(events []backends.Event, here bool) error {
	entries := map[string][]byte{}
	err := l.Read(func(s *Snapshot) error {
		for _, e := range events {
			e.Value = backends.Value{}
			if matters, err := s.misses(&e); err != nil {
				return err
			} else if matters {
				l.refusals.note(&e)
				entries[string(refusalKey(&e))] = e.Append(binenc.AppendBytes(binenc.AppendFlags(nil, here), e.Key), hlc.Timestamp{})
			}
		}
		return nil
	})
	if err != nil || len(entries) == 0 {
		return err
	}
	return l.write(func() error {
		for key, value := range entries {
			l.tx.SetIndex([]byte(key), value)
		}
		return nil
	})
}

// Refusals yields the refusals in key order, starting at key "from".
func (s *Snapshot) Refusals(from string) iter.Seq2[*backends.Event, error] {
	return events(func(emit func(*backends.Event) error) error {
		var e backends.Event
		for entry, err := range s.Index(refusalPrefix(from), []byte{refusalSpace + 1}) {
			if err == nil {
				in := binenc.Reader{Rest: entry.Value}
				in.Byte()
				e.Key = binenc.Alias(in.Bytes())
				_, err = e.Decode(in.Rest, hlc.Timestamp{})
			}
			if err == nil {
				err = emit(&e)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// HasRefused reports whether this ledger's own volume has refused an event.
func (s *Snapshot) HasRefused(head *backends.Event) (bool, error) {
	if !s.ledger.Refuses() || head.Kind != backends.Put {
		return false, nil
	}
	entry, err := s.Lookup(nil, refusalKey(head))
	return len(entry) > 0 && entry[0] != 0, err
}

// misses reports whether a put would change a record or a history.
func (s *Snapshot) misses(put *backends.Event) (bool, error) {
	if wanted, err := s.Wants(put); wanted || err != nil {
		return wanted, err
	}
	// The tombstone horizon shuts the put out, but not what it did elsewhere.
	if horizons := s.ledger.Horizons(); put.Origin().Time >= horizons.Tombstones || put.Origin().Time < horizons.Expiry {
		return false, nil
	}
	return s.outdates(put, put.Key)
}

// Outdates reports whether a put would change a record whose key it matches.
func Outdates(put, record *backends.Event) bool {
	if !put.IsWildcard() {
		return merge.Compare(put, record) > 0
	}
	_, changes := merge.Rewrite(record, merge.MarkOf(put))
	return changes && record.Origin().Before(put.Timestamp)
}

// outdates reports whether a put would change a record that expr matches.
func (s *Snapshot) outdates(put *backends.Event, expr string) (bool, error) {
	if !put.IsWildcard() {
		for record, err := range s.Scan(put.Key, "", backends.Heads) {
			return err == nil && Outdates(put, record), err
		}
		return true, nil
	}
	for record, err := range s.Scan(expr, "", backends.Heads) {
		if err != nil {
			return false, err
		}
		if Outdates(put, record) && keyexpr.Intersects(put.Key, record.Key) {
			return true, nil
		}
	}
	return false, nil
}

func (s *Snapshot) eachRefusalOn(expr string, visit func(*backends.Event) error) error {
	if !s.ledger.Refuses() {
		return nil
	}
	from := ""
	if !keyexpr.IsWild(expr) && !s.ledger.refusals.wild.Load() {
		from = expr
	}
	for put, err := range s.Refusals(from) {
		if err == nil && from != "" && put.Key != from {
			break
		}
		if err == nil && keyexpr.Intersects(expr, put.Key) {
			err = visit(put)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Vouch returns an error if the records that expr matches from key "from" on,
// or else their histories, are known to lack a refused put.
func (s *Snapshot) Vouch(expr, from string, history bool) error {
	return s.eachRefusalOn(expr, func(put *backends.Event) error {
		missing, err := s.misses(put)
		if missing && !history {
			missing, err = s.outdates(put, expr)
		}
		if missing && (put.Key >= from || put.IsWildcard()) {
			return LackOf(put.Key)
		}
		return err
	})
}

// LackOf is the error of a read that needs refused puts of some keys.
func LackOf(keys string) error {
	return fault.Failed.Errorf("it lacks a value of %s that was too large for a replica's volume", keys)
}

// Missing returns, in key order, the heads of the refused puts that intersect
// expr and would change a record or a history.
func (s *Snapshot) Missing(expr string) (puts []backends.Event, err error) {
	err = s.eachRefusalOn(expr, func(put *backends.Event) error {
		missing, err := s.misses(put)
		if missing {
			puts = append(puts, put.Clone())
		}
		return err
	})
	return puts, err
}

// Shows reports whether a refused put belongs within span: itself, or what a
// wildcard event there would have made of it.
func (s *Snapshot) Shows(put *backends.Event, span backends.Span) (bool, error) {
	if put.Timestamp.Time >= span.From || put.IsWildcard() {
		return span.Contains(put.Timestamp.Time), nil
	}
	var mark merge.Mark
	var covered bool
	err := s.withMarks(func(marks *merge.Wildcards) { mark, covered = marks.Cover(put.Key, put.Origin(), span.To) })
	if err != nil || !covered || mark.Timestamp.Time < span.From {
		return false, err
	}
	opening, err := newestBefore(s.View, put.Key, span.From)
	return err == nil && (opening == nil || opening.Timestamp.Before(put.Timestamp)), err
}

// NewestRefusal returns the timestamp of the newest refusal that intersects
// key, or zero.
func (s *Snapshot) NewestRefusal(key string) (newest hlc.Timestamp, err error) {
	err = s.eachRefusalOn(key, func(put *backends.Event) error {
		if newest.Before(put.Timestamp) {
			newest = put.Timestamp
		}
		return nil
	})
	return newest, err
}

// OverruledRefusals names, for DropRefusals, those that no longer matter.
func (l *Ledger) OverruledRefusals() (names [][]byte, err error) {
	if !l.Refuses() {
		return nil, nil
	}
	err = l.Read(func(s *Snapshot) error {
		for put, err := range s.Refusals("") {
			var matters bool
			if err == nil {
				matters, err = s.misses(put)
			}
			if err != nil {
				return err
			}
			if !matters {
				names = append(names, refusalKey(put))
			}
		}
		return nil
	})
	return names, err
}

// DropRefusals is a write.
func (l *Ledger) DropRefusals(names [][]byte) (err error) {
	for step := range slices.Chunk(names, stepEvents) {
		err = errors.Join(err, l.write(func() error {
			for _, name := range step {
				l.tx.DropIndex(name)
			}
			return nil
		}))
	}
	return err
}
