package ledger

import (
	"errors"
	"slices"
	"strings"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage/merge"
)

// Apply merges events in any order, and finishes the sweeps of any wildcards
// among them. It returns how many keys and wildcards changed. It does not sync.
func (l *Ledger) Apply(events []backends.Event) (changed int, err error) {
	if changed, err = l.Merge(events); err != nil {
		return changed, err
	}
	return changed, l.runSweeps()
}

// Merge is Apply, but leaves the sweeps to Sweep. The events must have valid
// keys within the ledger's key expression, and timestamps; Merge may turn their
// deletes into purges.
func (l *Ledger) Merge(events []backends.Event) (changed int, err error) {
	return l.merge(events, l.floor())
}

func (l *Ledger) merge(events []backends.Event, floor hlc.Time) (changed int, err error) {
	defer l.groups.reset()
	var wildcards []*backends.Event
	for i := range events {
		e := &events[i]
		e.Kind = l.kindOf(e)
		switch {
		case e.Origin().Time < floor:
		case e.IsWildcard():
			wildcards = append(wildcards, e)
		default:
			l.groups.add(e)
			if e.Kind == backends.Purge && l.settings.History {
				err = errors.Join(err, l.shortenHistory(e))
			}
		}
	}
	if err == nil && len(wildcards) > 0 {
		err = l.write(func() error {
			changed = l.mergeWildcards(wildcards)
			return nil
		})
	}
	if err == nil && len(l.groups.groups) > 0 {
		err = l.write(func() error {
			keys, err := l.mergeKeys()
			changed += keys
			return err
		})
	}
	return changed, err
}

// kindOf returns what e does to this storage.
func (l *Ledger) kindOf(e *backends.Event) backends.Kind {
	if l.settings.PurgeOnDelete && e.Kind == backends.Delete && e.Base.IsZero() {
		return backends.Purge
	}
	return e.Kind
}

func (l *Ledger) mergeKeys() (changed int, err error) {
	records, err := l.tx.Records(backends.Heads)
	if err != nil {
		return 0, err
	}
	groups := l.groups.sorted()
	for i, g := range groups {
		if i%warmRun == 0 {
			l.heads.warm(groups[i:min(i+warmRun, len(groups))])
		}
		before := l.events
		record := l.heads.find(g.key)
		if record == nil {
			record = records.Find(g.key)
		}
		if err = l.mergeKey(record, l.groups.events(g)); err != nil {
			break
		}
		if l.events > before {
			changed++
		}
	}
	return changed, errors.Join(err, records.Close())
}

// mergeKey merges one key's events into its record, which may be nil, and into
// its history.
func (l *Ledger) mergeKey(record *backends.Event, events []*backends.Event) error {
	best := events[0]
	for _, e := range events[1:] {
		if merge.Compare(e, best) > 0 {
			best = e
		}
	}
	if l.settings.History {
		if err := l.mergeHistory(record, events); err != nil {
			return err
		}
	}
	if record != nil && merge.Compare(best, record) <= 0 {
		return nil
	}
	next, err := l.cover(best)
	if err == nil {
		l.setRecord(record, next)
	}
	return err
}

// grouper gathers a batch's events by key, so that a key is read and written
// once however often the batch rewrites it, and in key order.
type grouper struct {
	places map[string]int32 // in groups
	groups []group
	links  []link
	run    []*backends.Event
}

type group struct {
	key         string
	first, last int32 // in links
}

type link struct {
	event *backends.Event
	next  int32 // 0 at the end of a group
}

func (g *grouper) add(e *backends.Event) {
	if g.places == nil {
		g.places = map[string]int32{}
	}
	at := int32(len(g.links))
	g.links = append(g.links, link{event: e})
	if place, ok := g.places[e.Key]; ok {
		g.links[g.groups[place].last].next = at
		g.groups[place].last = at
		return
	}
	g.places[e.Key] = int32(len(g.groups))
	g.groups = append(g.groups, group{e.Key, at, at})
}

func (g *grouper) sorted() []group {
	slices.SortFunc(g.groups, func(a, b group) int { return strings.Compare(a.key, b.key) })
	return g.groups
}

// events returns a group's events in their order of arrival, in a slice that
// the caller may reorder until the next call.
func (g *grouper) events(of group) []*backends.Event {
	g.run = append(g.run[:0], g.links[of.first].event)
	for at := g.links[of.first].next; at != 0; at = g.links[at].next {
		g.run = append(g.run, g.links[at].event)
	}
	return g.run
}

func (g *grouper) reset() {
	// Clearing costs as much as the largest batch ever did.
	if len(g.groups) > stepEvents/16 {
		clear(g.places)
	} else {
		for _, group := range g.groups {
			delete(g.places, group.key)
		}
	}
	clear(g.groups)
	clear(g.links)
	clear(g.run)
	g.groups, g.links = g.groups[:0], g.links[:0]
}
