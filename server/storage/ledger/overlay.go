package ledger

import (
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/storage/merge"
)

// Overlay returns a snapshot of data that was merged elsewhere, as a quorum's
// is, so that its timelines are worked out like a ledger's. The caller adds to
// Marks the wildcard events that view holds.
func Overlay(view backends.View, history bool) *Snapshot {
	return &Snapshot{View: view, ledger: &Ledger{settings: Settings{History: history}}}
}

// Marks returns the index of the wildcard events. It is not part of the
// snapshot, and may be ahead of it.
func (s *Snapshot) Marks() *merge.Wildcards { return &s.ledger.wildcards }

// NewestWildcard returns the timestamp of the newest wildcard event that
// intersects key, or zero.
func (l *Ledger) NewestWildcard(key string) (newest hlc.Timestamp) {
	if marks := l.wildcards.Intersecting(key, backends.Span{From: hlc.MaxTime, To: hlc.MaxTime}); len(marks) > 0 {
		newest = marks[len(marks)-1].Timestamp
	}
	return newest
}

// WildcardsOf returns copies of the events behind marks, all of which intersect
// key. If one is newer than the snapshot it may have displaced an older one, so
// then the result is every wildcard event of the snapshot that intersects key.
func (s *Snapshot) WildcardsOf(key string, marks []merge.Mark) (found []backends.Event, err error) {
	for _, mark := range marks {
		e, err := findWildcard(s.View, mark)
		if err != nil {
			return nil, err
		}
		if e == nil {
			return s.wildcardsOn(key)
		}
		found = append(found, *e)
	}
	return found, nil
}

func (s *Snapshot) wildcardsOn(key string) (found []backends.Event, err error) {
	for e, err := range s.Wildcards(backends.AllTime, backends.Values) {
		if err != nil {
			return nil, err
		}
		if keyexpr.Intersects(e.Key, key) {
			found = append(found, e.Clone())
		}
	}
	return found, nil
}
