package storage

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/receipt"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/query"
)

const (
	// maxScans bounds the queries that run on goroutines of their own. Another
	// waits for a place, up to stallTimeout, and then gets an error.
	maxScans = 1024
	// maxIdleScratch is the largest read buffer that is kept for reuse.
	maxIdleScratch = 1 << 20

	keepsHistory netcore.Traits = 1
)

var (
	errClosing   = fault.Unavailable.Errorf("the storage is shutting down")
	errBusy      = fault.Unavailable.Errorf("%d queries are running already", maxScans)
	errNoQuorum  = fault.Unavailable.Errorf("_complete and _op are run by the first varve node that a query reaches, and this one did not")
	errCollapsed = fault.Invalid.Errorf("this query gives several samples per key, and Latest consolidation would keep only one: " +
		"ask with consolidation None (in Python, consolidation=zenoh.ConsolidationMode.NONE)")

	textEncoding = netcore.ParseEncoding("text/plain")
)

// Prefer tells routing (netcore.Node.Prefer) to send history queries to
// storages that keep history.
func Prefer(parameters string) netcore.Traits {
	if options, err := selector.Parse(parameters, 0); err == nil && options.NeedsHistory() {
		return keepsHistory
	}
	return 0
}

// CheckConsolidation refuses a history query that its own client would collapse.
func CheckConsolidation(q *netcore.Query, options *selector.Options) error {
	if options.ManyPerKey() && q.Consolidation == netcore.ConsolidateLatest {
		return errCollapsed
	}
	return nil
}

// answer runs on the asker's link. It answers a plain get of one key right
// there, and hands anything that could wait to a goroutine.
func (s *Storage) answer(q *netcore.Query) {
	s.counters.queries.Add(1)
	s.reading.RLock()
	defer s.reading.RUnlock()
	var err error
	switch withheld := s.Withheld(); {
	case s.closing.Err() != nil:
		err = errClosing
	case withheld != nil:
		err = withheld
	case q.Parameters == "" && !s.config.Remote && !keyexpr.IsWild(q.Key) && !s.Behind(q.From.Face) && !s.ledger.Refuses():
		err = s.answerKey(q)
	default:
		err = s.startScan(q, s.scan)
	}
	s.fail(q, err)
}

// fail tells the asker of err, if there is one, so that it never looks like absence.
func (s *Storage) fail(q *netcore.Query, err error) {
	if err == nil {
		return
	}
	s.counters.failedQueries.Add(1)
	if errors.Is(err, backends.ErrCorrupt) {
		s.counters.lastError.Store(new(err.Error()))
		s.log.Error("a query met damaged data", "error", err)
	}
	_ = q.ReplyError(fault.Text(s.wrap(err)), textEncoding) // routing tells an asker that this cannot reach
}

// replier holds what a reply needs, so that none allocates.
type replier struct {
	scratch backends.Scratch
	sample  netcore.Sample
}

var repliers = sync.Pool{New: func() any { return new(replier) }}

func (s *Storage) answerKey(q *netcore.Query) error {
	r := repliers.Get().(*replier)
	record, err := s.ledger.Get(q.Key, backends.Values, &r.scratch)
	if record != nil && record.Kind == backends.Put &&
		(s.config.TTL == 0 || record.Origin().Time >= s.ledger.Expiry(s.clock.Physical())) {
		r.sample = SampleOf(record)
		err = q.Reply(&r.sample)
	}
	if cap(r.scratch.Bytes) <= maxIdleScratch {
		repliers.Put(r)
	}
	return err
}

func (s *Storage) startScan(borrowed *netcore.Query, scan func(*netcore.Query) error) error {
	select {
	case s.scans <- struct{}{}:
	default:
		select {
		case s.scans <- struct{}{}:
		case <-s.closing.Done():
			return errClosing
		case <-time.After(stallTimeout):
			return errBusy
		}
	}
	q := borrowed.Keep()
	go func() {
		defer func() { <-s.scans }()
		defer q.Finish()
		Mark(q, receipt.Begin)
		s.fail(q, scan(q))
		Mark(q, receipt.End)
	}()
	return nil
}

func (s *Storage) scan(q *netcore.Query) error {
	now := s.clock.Physical()
	options, err := selector.Parse(q.Parameters, now)
	switch {
	case err != nil:
		return fault.Invalid.Errorf("%w", err)
	case options.Complete > 0 || options.Op != selector.Read:
		return errNoQuorum
	case s.config.History:
		if err := CheckConsolidation(q, &options); err != nil {
			return err
		}
	}
	if err := s.CatchUp(q.Context(), q.From.Face); err != nil {
		return err
	}
	var sample netcore.Sample
	return s.Read(func(snapshot *ledger.Snapshot) error {
		return query.Run(snapshot, query.Query{
			KeyExpr: q.Key, Options: options, Now: now, Visible: q.MayReply,
			Emit: func(e *backends.Event) error {
				if s.closing.Err() != nil {
					return errClosing
				}
				sample = SampleOf(e)
				return q.Reply(&sample)
			},
			Abandoned: s.abandoned(q),
		})
	})
}

// abandoned returns the function that tells a scan to stop.
func (s *Storage) abandoned(q *netcore.Query) func() error {
	return func() error { return cmp.Or(context.Cause(s.closing), context.Cause(q.Context())) }
}

// Read calls read with a snapshot. Close waits for it, so a long read should
// stop when Closing ends.
func (s *Storage) Read(read func(*ledger.Snapshot) error) error {
	if err := s.Withheld(); err != nil {
		return err
	}
	return s.ReadPart(read)
}

// ReadPart is Read for a caller that can do with a part of the data (see Withhold).
func (s *Storage) ReadPart(read func(*ledger.Snapshot) error) error {
	s.reading.RLock()
	defer s.reading.RUnlock()
	if s.closing.Err() != nil {
		return errClosing
	}
	return s.ledger.Read(read)
}

// Closing ends when Close begins.
func (s *Storage) Closing() context.Context { return s.closing }
