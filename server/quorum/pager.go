package quorum

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/merge"
)

// A page ends with the event that takes it past either bound. The second is for
// volumes that fetch each value from a service.
const (
	maxPageBytes = 1 << 20
	maxPageTime  = time.Second
)

// latest is the span for which Wildcards.Intersecting gives just the newest
// mark of each expression and kind.
var latest = backends.Span{From: hlc.MaxTime, To: hlc.MaxTime}

// pager answers one request that reads, from one snapshot of a replica.
type pager struct {
	ctx, closing context.Context
	ledger       *ledger.Ledger
	snapshot     *ledger.Snapshot
	*request
	out     *responseWriter
	started time.Time
}

func (p *pager) fill(now hlc.Time) (err error) {
	if p.op == opProbe {
		return p.withRecords(backends.Heads, p.probe)
	}
	p.started = time.Now()
	if p.out.horizons, err = p.snapshot.Horizons(); err != nil {
		return err
	}
	p.out.horizons.Expiry = max(p.out.horizons.Expiry, p.snapshot.Expiry(now))
	if p.past != 0 {
		if reach, err := p.snapshot.Reach(p.past); err != nil {
			return err
		} else if reach > p.past {
			p.out.horizons.History = reach
		}
	}
	for _, key := range p.keys {
		if err := p.snapshot.Vouch(key, p.from, p.op == opHistory); err != nil {
			return err
		}
	}
	switch p.op {
	case opGet:
		return p.withRecords(backends.Values, p.get)
	case opScan:
		return p.scan()
	default:
		return p.history()
	}
}

func (p *pager) withRecords(detail backends.Detail, read func(backends.Cursor) error) error {
	records, err := p.snapshot.Records(detail)
	if err != nil {
		return err
	}
	return errors.Join(read(records), records.Close())
}

// add appends e to the page, and reports whether there is room for another.
func (p *pager) add(e *backends.Event) bool {
	w := p.out
	w.page.Add(e)
	w.count++
	w.more = w.count == p.limit || len(w.page.Bytes) >= maxPageBytes || w.count%16 == 0 && time.Since(p.started) >= maxPageTime
	return !w.more
}

func (p *pager) probe(records backends.Cursor) error {
	p.out.newest = make([]hlc.Timestamp, len(p.keys))
	for i, key := range p.keys {
		newest := &p.out.newest[i]
		refused, err := p.snapshot.NewestRefusal(key)
		if err != nil {
			return err
		}
		*newest = later(p.ledger.NewestWildcard(key), refused)
		if !keyexpr.IsWild(key) {
			if record := records.Find(key); record != nil {
				*newest = later(*newest, record.Timestamp)
			}
			continue
		}
		read := 0
		for record, err := range p.snapshot.Scan(key, "", backends.Heads) {
			if read++; err == nil && read%1024 == 0 {
				err = cmp.Or(context.Cause(p.ctx), context.Cause(p.closing))
			}
			if err != nil {
				return err
			}
			*newest = later(*newest, record.Timestamp)
		}
	}
	return nil
}

func later(a, b hlc.Timestamp) hlc.Timestamp {
	if a.Before(b) {
		return b
	}
	return a
}

// get sends only the wildcards that are not older than the key's record. The
// others cannot touch the merged record, which is at least as new.
func (p *pager) get(records backends.Cursor) error {
	var sent map[merge.Mark]bool
	for _, key := range p.keys {
		record := records.Find(key)
		marks := slices.DeleteFunc(p.snapshot.Marks().Intersecting(key, latest), func(m merge.Mark) bool {
			return sent[m] || record != nil && m.Timestamp.Before(record.Origin())
		})
		room := record == nil || p.add(record)
		wildcards, err := p.snapshot.WildcardsOf(key, marks)
		if err != nil {
			return err
		}
		for i := range wildcards {
			if sent == nil {
				sent = map[merge.Mark]bool{}
			}
			sent[merge.MarkOf(&wildcards[i])] = true
		}
		if p.out.overrides = append(p.out.overrides, wildcards...); !room {
			break
		}
	}
	return nil
}

func (p *pager) scan() (err error) {
	expr := p.keys[0]
	if p.withWildcards {
		if p.out.overrides, err = p.snapshot.WildcardsOf(expr, p.snapshot.Marks().Intersecting(expr, p.span)); err != nil {
			return err
		}
	}
	for record, err := range p.snapshot.Scan(expr, p.from, backends.Values) {
		if err != nil || !p.add(record) {
			return err
		}
	}
	return nil
}

func (p *pager) history() error {
	key := p.keys[0]
	// A key's purge, if it has one, is its oldest event.
	for oldest, err := range p.snapshot.History(key, backends.AllTime, backends.OldestFirst, backends.Heads) {
		if err != nil {
			return err
		}
		if oldest.Kind == backends.Purge {
			p.out.overrides = []backends.Event{oldest.Clone()}
		}
		break
	}
	position := inTime(p.order)
	after := &backends.Event{Timestamp: p.after}
	for e, err := range p.snapshot.History(key, p.span, p.order, backends.Values) {
		if err != nil || (p.after.IsZero() || position(e, after) > 0) && !p.add(e) {
			return err
		}
	}
	return nil
}
