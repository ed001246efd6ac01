package quorum

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/internal/receipt"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/selector"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/merge"
)

// maxScans bounds the reads that run on goroutines of their own. Another is
// refused: waiting could block the link that brings the replicas' answers.
const maxScans = 256

var errBusy = fault.Unavailable.Errorf("%d quorum scans are running already", maxScans)

// get is a read of one key's current value.
type get struct {
	q        *netcore.Query // kept
	counted  *outcomes
	share    share
	deadline time.Time
}

func (c *Coordinator) startRead(q *netcore.Query, options *selector.Options) error {
	s, covered := c.view.Load().shareOfRead(q.Key, options)
	switch {
	case !covered:
		return c.startScan(q, c.askNeighbours)
	case s.demands&keepsHistory != 0:
		if err := storage.CheckConsolidation(q, options); err != nil {
			return err
		}
	case !options.Selects() && !keyexpr.IsWild(q.Key):
		g := &get{q: q.Keep(), counted: &c.counters.reads, share: s, deadline: time.Now().Add(patience(q))}
		if err := c.gets.add(laneOf(s), g, len(q.Key)+jobOverhead, false); err != nil {
			g.finish(nil, err)
		}
		return nil
	}
	return c.startScan(q, func(q *netcore.Query, options *selector.Options) error { return c.scan(q, options, s) })
}

// shareOfRead chooses the group that answers: one whose complete storages
// include all of key. The choice does not depend on which is nearest, since
// reads are linearizable only if they all ask the same group.
func (v *view) shareOfRead(key string, options *selector.Options) (_ share, covered bool) {
	groups := slices.DeleteFunc(v.matching(key), func(g *group) bool {
		return g.count(complete) == 0 || !keyexpr.Includes(g.keyExpr, key)
	})
	if len(groups) == 0 {
		return share{}, false
	}
	d := counting | complete
	if options.NeedsHistory() && slices.ContainsFunc(groups, func(g *group) bool { return g.count(complete|keepsHistory) > 0 }) {
		d |= keepsHistory
		groups = slices.DeleteFunc(groups, func(g *group) bool { return g.count(complete|keepsHistory) == 0 })
	}
	g := slices.MaxFunc(groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(len(a.keyExpr), len(b.keyExpr)))
	})
	return share{group: g.id, keyExpr: g.keyExpr, need: options.Complete, demands: d}, true
}

// startScan runs a read on a goroutine of its own, between marks.
func (c *Coordinator) startScan(borrowed *netcore.Query, run func(*netcore.Query, *selector.Options) error) error {
	select {
	case c.scans <- struct{}{}:
	default:
		return errBusy
	}
	q := borrowed.Keep()
	finish := func(err error) {
		refuse(q, c.counters.reads.count(err))
		storage.Mark(q, receipt.End)
		q.Finish()
		<-c.scans
	}
	if !c.workers.start(func() {
		storage.Mark(q, receipt.BeginQuorum)
		options, err := selector.Parse(q.Parameters, c.clock.Physical()) // again, as the first aliased the borrowed query
		if err == nil {
			err = run(q, &options)
		}
		finish(err)
	}) {
		finish(errStopping)
	}
	return nil
}

// runGets reads a lane's batch from a quorum, and returns the repair and the
// replies. Should the values not fit one page, the rest follow from there.
func (c *Coordinator) runGets(batch []*get) (rest func()) {
	slices.SortFunc(batch, func(a, b *get) int { return strings.Compare(a.q.Key, b.q.Key) })
	r := round{share: batch[0].share}
	keys := make([]string, len(batch))
	for i, g := range batch {
		keys[i], r.deadline, r.faces = g.q.Key, laterTime(r.deadline, g.deadline), addFace(r.faces, g.q)
	}
	r.encoded = same(&request{op: opGet, mustCount: true, keys: slices.Compact(keys)})
	answers, err := c.gather(&r)
	if objects(err) && len(batch) > 1 {
		return inHalves(batch, c.runGets)
	}
	return func() {
		var p *page
		if err == nil {
			p = newWildcardSet(new(merge.Wildcards)).mergeRecords(answers)
			err = c.repair(r.share, p, r.deadline)
		}
		if objects(err) && len(batch) > 1 {
			inHalves(batch, c.runGets)()
			return
		}
		if err != nil {
			for _, g := range batch {
				g.finish(nil, err)
			}
			return
		}
		for records := p.events; len(batch) > 0; batch = batch[1:] {
			key := batch[0].q.Key
			for len(records) > 0 && records[0].Key < key {
				records = records[1:]
			}
			switch {
			case p.last != nil && key > p.last.Key:
				c.runGets(batch)()
				return
			case len(records) > 0 && records[0].Key == key && records[0].Origin().Time >= p.horizons.Expiry:
				batch[0].finish(records[0], nil)
			default:
				batch[0].finish(nil, nil)
			}
		}
	}
}

func (g *get) finish(record *backends.Event, err error) {
	defer g.q.Finish()
	storage.Mark(g.q, receipt.BeginQuorum)
	if record != nil && record.Kind == backends.Put {
		sample := storage.SampleOf(record)
		err = g.q.Reply(&sample)
	}
	refuse(g.q, g.counted.count(err))
	storage.Mark(g.q, receipt.End)
}
