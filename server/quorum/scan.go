package quorum

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/query"
)

const (
	// Pages start small, for reads that want little, and grow fourfold.
	firstPageEvents = 128
	maxPageEvents   = 8192
	// maxPageWait bounds the wait for one page, since a scan's query may have
	// been given hours.
	maxPageWait = 8 * time.Second
)

// scan runs any read through the one executor, over the merged data of a quorum.
// Filters, pages and aggregates therefore never see one replica's stale value.
func (c *Coordinator) scan(q *netcore.Query, options *selector.Options, s share) error {
	m := &merged{c: c, q: q, share: s, from: options.After, limit: firstPageEvents, wildcardSpan: latest}
	snapshot := ledger.Overlay(m, s.demands&keepsHistory != 0)
	m.wildcards = newWildcardSet(snapshot.Marks())
	if s.demands&keepsHistory != 0 {
		m.expected = expectedWalk(options)
		if options.HasAt {
			m.past = max(options.At, 1)
		}
		if m.wildcardSpan.From = m.expected.span.From; options.HasAt && options.Last == 0 {
			m.wildcardSpan.From = options.At
		}
	}
	if err := m.nextPage(); err != nil {
		return err
	}
	m.horizons = m.page.horizons
	var sample netcore.Sample
	return query.Run(source{snapshot, m}, query.Query{
		KeyExpr: q.Key, Options: *options, Visible: q.MayReply, Abandoned: m.abandoned,
		Emit: func(e *backends.Event) error {
			sample = storage.SampleOf(e)
			return q.Reply(&sample)
		},
	})
}

// source takes records and their expiry from the quorum. Timelines are the
// ledger's own work, on the quorum's history.
type source struct {
	*ledger.Snapshot
	merged *merged
}

func (s source) Expiry(hlc.Time) hlc.Time { return s.merged.horizons.Expiry }

// Reach serves only the time of the query's _at.
func (s source) Reach(t hlc.Time) (hlc.Time, error) { return max(t, s.merged.horizons.History), nil }

// Scan continues from the first page, which was read for the same arguments.
func (s source) Scan(string, string, backends.Detail) iter.Seq2[*backends.Event, error] {
	return func(yield func(*backends.Event, error) bool) {
		for m := s.merged; ; {
			for m.at = 0; m.at < len(m.page.events); m.at++ {
				if record := m.page.events[m.at]; !yield(record, nil) {
					return
				}
			}
			if m.page.last == nil {
				return
			}
			if err := m.nextPage(); err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// merged is a quorum's data as a backends.View. It holds one page of records and
// a few of history at a time. Each page is a quorum read of its own, repaired
// before it is used, so replicas may come and go between two pages.
type merged struct {
	c     *Coordinator
	q     *netcore.Query
	share share

	wildcards    *wildcardSet
	wildcardSpan backends.Span
	horizons     backends.Horizons
	past         hlc.Time // see request

	// expected is the walk through history that the executor is likely to ask of
	// each key, and ahead holds its first page for the next few.
	expected walk
	ahead    map[string]func() (*page, error)

	page  *page
	at    int    // the record in page that the executor has
	from  string // the first key of the next page
	limit int    // its size
}

func (m *merged) abandoned() error {
	return cmp.Or(context.Cause(m.c.ctx), context.Cause(m.q.Context()))
}

// read runs one round, merges its answers and repairs the replicas.
func (m *merged) read(encoded func(*member) []byte, merge func([]answer) *page) (*page, error) {
	if err := m.abandoned(); err != nil {
		return nil, err
	}
	wait := min(patience(m.q), maxPageWait)
	answers, err := m.c.gather(&round{
		share: m.share, deadline: time.Now().Add(wait), encoded: encoded, faces: []uint64{m.q.From.Face}, bulk: true,
	})
	if err != nil {
		return nil, err
	}
	p := merge(answers)
	return p, m.c.repair(m.share, p, time.Now().Add(wait))
}

func (m *merged) nextPage() (err error) {
	m.page, err = m.read(func(to *member) []byte {
		_, told := m.wildcards.told[to.Replica]
		r := request{op: opScan, mustCount: true, keys: []string{m.q.Key}, from: m.from, limit: m.limit, withWildcards: !told, span: m.wildcardSpan, past: m.past}
		return r.encode()
	}, m.wildcards.mergeRecords)
	if err == nil && m.page.last != nil {
		m.from, m.limit = m.page.last.Key+"\x00", min(4*m.limit, maxPageEvents)
	}
	return err
}

// Wildcards serves only a span of one instant, which is how a timeline looks
// up the value of a wildcard put.
func (m *merged) Wildcards(span backends.Span, _ backends.Detail) iter.Seq2[*backends.Event, error] {
	return func(yield func(*backends.Event, error) bool) {
		for _, e := range m.wildcards.byTime[span.From] {
			if !yield(e, nil) {
				return
			}
		}
	}
}

func (m *merged) Horizons() (backends.Horizons, error) { return m.horizons, nil }
func (m *merged) Close() error                         { return nil }

// The rest of a view is one replica's own.

func (m *merged) Records(backends.Detail) (backends.Cursor, error) { return nil, errors.ErrUnsupported }
func (m *merged) Lookup(_, _ []byte) ([]byte, error)               { return nil, errors.ErrUnsupported }

func (m *merged) Index(_, _ []byte) iter.Seq2[backends.Entry, error] {
	return func(yield func(backends.Entry, error) bool) { yield(backends.Entry{}, errors.ErrUnsupported) }
}
