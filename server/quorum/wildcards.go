package quorum

import (
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage/merge"
)

// wildcardSet is the wildcard events that one read has learned of. A replica
// may hold a wildcard and not the key that it covers, and another the reverse.
type wildcardSet struct {
	marks  *merge.Wildcards
	byTime map[hlc.Time][]*backends.Event
	all    []*backends.Event // in the order of their arrival
	// told has an entry for each replica that has sent its own: how many of all
	// it has been compared with, and so has or is about to be sent.
	told map[hlc.ID]int
}

func newWildcardSet(marks *merge.Wildcards) *wildcardSet {
	return &wildcardSet{marks: marks, byTime: map[hlc.Time][]*backends.Event{}, told: map[hlc.ID]int{}}
}

// mergeRecords merges pages of records, under all wildcards known so far.
func (w *wildcardSet) mergeRecords(answers []answer) *page {
	p := newPage(answers)
	for _, a := range answers {
		for i := range a.overrides {
			if mark := merge.MarkOf(&a.overrides[i]); w.find(mark) == nil {
				e := new(a.overrides[i].Clone()) // so as not to pin the page
				w.byTime[e.Timestamp.Time], w.all = append(w.byTime[e.Timestamp.Time], e), append(w.all, e)
				w.marks.Add(mark)
			}
		}
	}
	p.overrides = w.all
	for i, a := range answers {
		own := make(map[merge.Mark]bool, len(a.overrides))
		for i := range a.overrides {
			own[merge.MarkOf(&a.overrides[i])] = true
		}
		for _, e := range w.all[w.told[a.member.Replica]:] {
			if !own[merge.MarkOf(e)] {
				p.lacks(i, e, 0)
			}
		}
		w.told[a.member.Replica] = len(w.all)
	}
	p.merge(byKey, false, w.cover)
	return p
}

// cover returns what the wildcards make of a record.
func (w *wildcardSet) cover(record *backends.Event) *backends.Event {
	mark, ok := w.marks.Cover(record.Key, record.Origin(), hlc.MaxTime)
	if !ok {
		return record
	}
	next, ok := merge.Rewrite(record, mark)
	if !ok {
		return record
	}
	if next.Kind == backends.Put {
		next.Value = w.find(mark).Value
	}
	return &next
}

func (w *wildcardSet) find(mark merge.Mark) *backends.Event {
	for _, e := range w.byTime[mark.Timestamp.Time] {
		if merge.MarkOf(e) == mark {
			return e
		}
	}
	return nil
}
