package merge

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// Mark is a wildcard event without its value.
type Mark struct {
	Key       string
	Kind      backends.Kind
	Timestamp hlc.Timestamp
}

// MarkOf returns e's mark, which shares e's key.
func MarkOf(e *backends.Event) Mark { return Mark{e.Key, e.Kind, e.Timestamp} }

// Head returns the mark as an event.
func (m Mark) Head() *backends.Event {
	return &backends.Event{Key: m.Key, Kind: m.Kind, Timestamp: m.Timestamp}
}

// Compare orders marks by time. Of those that share a timestamp, the one that
// prevails comes first.
func (m Mark) Compare(other Mark) int {
	return cmp.Or(m.Timestamp.Compare(other.Timestamp), cmp.Compare(other.Kind, m.Kind), strings.Compare(m.Key, other.Key))
}

// Wildcards is a set of marks, indexed by the keys that they cover. The zero
// value is empty. It is safe for concurrent use.
type Wildcards struct {
	// after is above the time of every mark. Nearly every live sample is too,
	// and so needs neither the lock nor the tree.
	after atomic.Uint64
	mu    sync.RWMutex
	tree  keyexpr.Tree[*series]
}

// series holds the timestamps of one expression's marks, by kind, rising.
type series [backends.Purge + 1][]hlc.Timestamp

func search(times []hlc.Timestamp, t hlc.Timestamp) (int, bool) {
	return slices.BinarySearchFunc(times, t, hlc.Timestamp.Compare)
}

// countUpTo returns how many of times are at or before t.
func countUpTo(times []hlc.Timestamp, t hlc.Time) int {
	return sort.Search(len(times), func(i int) bool { return times[i].Time > t })
}

// Add inserts m, and copies its key.
func (w *Wildcards) Add(m Mark) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s, ok := w.tree.Get(m.Key)
	if !ok {
		s = new(series)
		w.tree.Set(strings.Clone(m.Key), s)
	}
	if at, found := search(s[m.Kind], m.Timestamp); !found {
		s[m.Kind] = slices.Insert(s[m.Kind], at, m.Timestamp)
	}
	w.after.Store(max(w.after.Load(), uint64(min(m.Timestamp.Time, hlc.MaxTime-1)+1)))
}

// Remove takes m out.
func (w *Wildcards) Remove(m Mark) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s, ok := w.tree.Get(m.Key)
	if !ok {
		return
	}
	if at, found := search(s[m.Kind], m.Timestamp); found {
		// Marks mostly go oldest first, so the front is the cheap end to move.
		copy(s[m.Kind][1:], s[m.Kind][:at])
		s[m.Kind] = s[m.Kind][1:]
	}
	if !slices.ContainsFunc(s[:], func(times []hlc.Timestamp) bool { return len(times) > 0 }) {
		w.tree.Delete(m.Key)
	}
}

// Take replaces the set with other, which must not be used again.
func (w *Wildcards) Take(other *Wildcards) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tree = other.tree
	w.after.Store(other.after.Load())
}

// Has reports whether m is in the set.
func (w *Wildcards) Has(m Mark) (found bool) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if s, ok := w.tree.Get(m.Key); ok {
		_, found = search(s[m.Kind], m.Timestamp)
	}
	return found
}

// Newest returns, by kind, the timestamp of the newest mark on exactly expr
// that is not after until. It is zero where there is none.
func (w *Wildcards) Newest(expr string, until hlc.Time) (newest [backends.Purge + 1]hlc.Timestamp) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if s, ok := w.tree.Get(expr); ok {
		for kind, times := range s {
			if n := countUpTo(times, until); n > 0 {
				newest[kind] = times[n-1]
			}
		}
	}
	return newest
}

// noneSince reports that no mark is at or after t.
func (w *Wildcards) noneSince(t hlc.Time) bool { return uint64(t) >= w.after.Load() && t < hlc.MaxTime }

// each visits the timestamps of every expression that intersects key.
func (w *Wildcards) each(key string, visit func(expr string, kind backends.Kind, times []hlc.Timestamp)) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	w.tree.Intersecting(key, func(expr string, s *series) bool {
		for kind, times := range s {
			if len(times) > 0 {
				visit(expr, backends.Kind(kind), times)
			}
		}
		return true
	})
}

// Cover returns the mark, not after until, that decides what becomes of a put
// on key at origin.
func (w *Wildcards) Cover(key string, origin hlc.Timestamp, until hlc.Time) (Mark, bool) {
	if w.noneSince(origin.Time) {
		return Mark{}, false
	}
	var put, gone Mark
	w.each(key, func(expr string, kind backends.Kind, times []hlc.Timestamp) {
		first, _ := search(times, origin)
		switch end := countUpTo(times, until); {
		case first >= end:
		case kind != backends.Put:
			if m := (Mark{expr, kind, times[first]}); gone.Key == "" || m.Compare(gone) < 0 {
				gone = m
			}
		case put.Timestamp.Before(times[end-1]) || put.Timestamp == times[end-1] && expr < put.Key:
			put = Mark{expr, kind, times[end-1]}
		}
	})
	if gone.Key != "" {
		return gone, true
	}
	return put, put.Key != ""
}

// PurgedUpTo returns the timestamp of the newest purge that includes key, a
// key or an expression, if that is at or after since; otherwise zero.
func (w *Wildcards) PurgedUpTo(key string, since hlc.Time) (upTo hlc.Timestamp) {
	if w.noneSince(since) {
		return upTo
	}
	w.each(key, func(expr string, kind backends.Kind, times []hlc.Timestamp) {
		last := times[len(times)-1]
		if kind == backends.Purge && last.Time >= since && upTo.Before(last) && keyexpr.Includes(expr, key) {
			upTo = last
		}
	})
	return upTo
}

// Intersecting returns, in order, the marks that bear on key within span:
// those inside it, and each expression's newest of each kind before it.
func (w *Wildcards) Intersecting(key string, span backends.Span) (marks []Mark) {
	if w.noneSince(0) {
		return nil
	}
	w.each(key, func(expr string, kind backends.Kind, times []hlc.Timestamp) {
		first, _ := search(times, hlc.Timestamp{Time: span.From})
		for i := max(first-1, 0); i < countUpTo(times, span.To); i++ {
			marks = append(marks, Mark{expr, kind, times[i]})
		}
	})
	slices.SortFunc(marks, Mark.Compare)
	return marks
}

// Narrow returns the part of span, from its end that a walk in this order starts
// at, in which no expression that bears on key has more than about "most" marks
// of one kind.
func (w *Wildcards) Narrow(key string, span backends.Span, order backends.Order, most int) backends.Span {
	if w.noneSince(span.From) {
		return span
	}
	w.each(key, func(_ string, _ backends.Kind, times []hlc.Timestamp) {
		first, _ := search(times, hlc.Timestamp{Time: span.From})
		switch end := countUpTo(times, span.To); {
		case end-first <= most:
		case order == backends.OldestFirst:
			span.To = times[first+most].Time
		default:
			span.From = times[end-1-most].Time
		}
	})
	return span
}
