package storage

import (
	"cmp"
	"slices"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/advanced"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/query"
)

// maxReplayRun is how many bytes of a replay are sorted by time together.
// Subscribers drop a sample that is older than one they have delivered, and hold
// back only so many to sort them themselves.
const maxReplayRun = 32 << 20

// recovery is the storage as the store of an advanced.Recoverer.
type recovery struct{ *Storage }

func (r recovery) Recovered(sample *netcore.Sample) {
	// A reply has met no router's check, and one from the future would pin its key.
	if err := r.clock.Observe(sample.Timestamp); err != nil {
		r.drop(1, err)
		return
	}
	r.Submit([]backends.Event{EventOf(sample.Clone())}, func(err error) {
		if err != nil {
			r.drop(1, err)
		}
	})
}

func (r recovery) Lost(miss advanced.Miss) {
	r.log.Warn("samples were missed, and their publisher no longer has them",
		"publisher", miss.Source.ID, "entity", miss.Source.Entity, "first", miss.Source.Sequence, "count", miss.Count)
}

func (r recovery) Newest(key string) (netcore.Source, hlc.Timestamp) {
	record, _ := r.ledger.Get(key, backends.Values, new(backends.Scratch)) // without it the sample is left out
	if record == nil {
		return netcore.Source{}, hlc.Timestamp{}
	}
	return netcore.Source(record.Source), record.Timestamp
}

// answerAsCache serves advanced subscribers from the history, which outlives
// their publishers.
func (s *Storage) answerAsCache(q *netcore.Query) {
	s.reading.RLock()
	defer s.reading.RUnlock()
	if s.closing.Err() != nil {
		s.fail(q, errClosing)
	} else if request, ok := advanced.ParseRequest(q, 0); ok && !request.PublisherOnly {
		s.fail(q, s.startScan(q, s.replay))
	}
}

func (s *Storage) replay(q *netcore.Query) error {
	now := s.clock.Physical()
	request, _ := advanced.ParseRequest(q, now)
	if request.Recovers() && keyexpr.IsWild(request.KeyExpr) {
		// Live samples wait for this answer, so it must not search the whole history.
		key, known := s.recoverer.KeyOf(&request)
		if !known || !keyexpr.Includes(request.KeyExpr, key) {
			return nil
		}
		request.KeyExpr = key
	}
	if err := s.CatchUp(q.Context(), q.From.Face); err != nil {
		return err
	}
	run := replayRun{query: q}
	err := s.Read(func(snapshot *ledger.Snapshot) error {
		if err := skipRecovered(snapshot, &request); err != nil {
			return err
		}
		return query.Run(snapshot, query.Query{
			KeyExpr: request.KeyExpr, Now: now, Visible: q.MayReply, Abandoned: s.abandoned(q),
			Options: selector.Options{HasTime: true, Time: request.Span, Deletes: true, Last: request.Max},
			Emit: func(e *backends.Event) error {
				if !request.Selects(netcore.Source(e.Source), e.Timestamp) {
					return nil
				}
				return run.add(e)
			},
		})
	})
	return cmp.Or(err, run.send()) // an error may concern only some keys
}

// skipRecovered starts the request's span at the last sample that its subscriber has.
func skipRecovered(snapshot *ledger.Snapshot, request *advanced.Request) error {
	if !request.Recovers() {
		return nil
	}
	for record, err := range snapshot.Scan(request.KeyExpr, "", backends.Values) {
		if err != nil {
			return err
		}
		for e, err := range snapshot.Timeline(record, backends.Span(request.Span), backends.NewestFirst, backends.Values) {
			if err != nil {
				return err
			}
			if request.IsPast(netcore.Source(e.Source)) {
				request.Span.From = e.Timestamp.Time
				break
			}
		}
	}
	return nil
}

type replayRun struct {
	query  *netcore.Query
	events []backends.Event
	bytes  int
}

func (r *replayRun) add(e *backends.Event) error {
	const overhead = 256
	if r.events, r.bytes = append(r.events, e.Clone()), r.bytes+e.Size()+overhead; r.bytes < maxReplayRun {
		return nil
	}
	return r.send()
}

func (r *replayRun) send() error {
	slices.SortStableFunc(r.events, func(a, b backends.Event) int { return a.Timestamp.Compare(b.Timestamp) })
	for i := range r.events {
		if err := r.query.Reply(new(SampleOf(&r.events[i]))); err != nil {
			return err
		}
	}
	r.events, r.bytes = r.events[:0], 0
	return nil
}
