package quorum

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/storage"
)

// runWrites stamps and publishes a lane's batch, in order, and returns the
// round that stores it. A batch that fails its first round has had no effect.
func (c *Coordinator) runWrites(batch []*write) (rest func()) {
	shares, deadline := batch[0].shares, batch[0].deadline
	var faces []uint64
	for _, w := range batch {
		deadline, faces = laterTime(deadline, w.deadline), addFace(faces, w.q)
	}
	newest, err := c.probe(batch, shares, faces, deadline)
	if objects(err) && len(batch) > 1 {
		return inHalves(batch, c.runWrites)
	}
	if err != nil {
		return func() { finishAll(batch, err) }
	}
	var refused []func()
	batch = slices.DeleteFunc(batch, func(w *write) bool {
		v := c.view.Load()
		err := c.publish(v, w, func(key string) hlc.Timestamp { return newest[key] })
		if err != nil {
			refused = append(refused, func() { w.finish(err) })
		} else if w.awaited() {
			v.handOver(w)
		}
		return err != nil
	})
	return func() {
		for _, tell := range refused {
			tell()
		}
		if len(batch) > 0 {
			c.store(batch, shares, deadline)
		}
	}
}

func laterTime(a, b time.Time) time.Time {
	if a.Before(b) {
		return b
	}
	return a
}

func addFace(faces []uint64, q *netcore.Query) []uint64 {
	if slices.Contains(faces, q.From.Face) {
		return faces
	}
	return append(faces, q.From.Face)
}

func finishAll(batch []*write, err error) {
	for _, w := range batch {
		w.finish(err)
	}
}

// probe returns the newest timestamp that the quorums hold for each key that
// needs one. With no such key, it still finds out whether the quorums are there.
func (c *Coordinator) probe(batch []*write, shares []share, faces []uint64, deadline time.Time) (map[string]hlc.Timestamp, error) {
	newest, r := make(map[string]hlc.Timestamp, len(batch)), request{op: opProbe}
	wild := false
	for _, w := range batch {
		for i := range w.events {
			if e := &w.events[i]; e.Timestamp.IsZero() {
				r.keys, wild = append(r.keys, e.Key), wild || e.IsWildcard()
			}
		}
	}
	slices.Sort(r.keys)
	r.keys = slices.Compact(r.keys)
	for _, s := range shares {
		if s.need == 0 {
			continue
		}
		r.mustCount = s.demands&counting != 0
		answers, err := c.gather(&round{
			share: s, deadline: deadline, encoded: same(&r), faces: faces, bulk: wild,
			check: func(got *response) error {
				if len(got.newest) != len(r.keys) {
					return fault.Failed.Errorf("it gave %d timestamps for %d keys", len(got.newest), len(r.keys))
				}
				return nil
			},
		})
		if err != nil {
			return nil, err
		}
		for i, key := range r.keys {
			t := newest[key]
			for _, a := range answers {
				t = later(t, a.newest[i])
			}
			newest[key] = t
		}
	}
	return newest, nil
}

// publish stamps a write, and sends it to the subscribers. Those include every
// storage that matches, also the ones that no round waits for; but if the write
// is awaited, the caller hands it to this node's.
func (c *Coordinator) publish(v *view, w *write, newest func(key string) hlc.Timestamp) error {
	session := c.session
	if w.awaited() {
		session = c.handing
	}
	for i := range w.events {
		e := &w.events[i]
		switch t := c.ahead.newest(e.Key, newest(e.Key)); {
		case !e.Timestamp.IsZero():
			_ = c.clock.Observe(e.Timestamp) // it was within the limit when it came
		case c.clock.Observe(t) == nil:
			e.Timestamp = c.clock.Now()
		case t.Time == hlc.MaxTime:
			return fault.Invalid.Errorf("%s holds an event from %s, and there is no later timestamp", e.Key, t.Time.UTC().Format(time.RFC3339))
		default:
			e.Timestamp = c.ahead.after(e.Key, t)
			c.counters.stampsAhead.Add(1)
		}
		if err := v.admitHere(w.shares, e); err != nil {
			return err
		}
	}
	for i := range w.events {
		sample := storage.SampleOf(&w.events[i])
		sample.QoS.Priority, sample.Settled = w.priority, true
		// A subscriber that has stalled loses the sample, as it would a plain one.
		if err := session.Publish(&sample); err != nil && !errors.Is(err, netcore.ErrDropped) {
			return err
		}
	}
	return nil
}

// admitHere keeps a write that this node's storages are sure to refuse from
// reaching the subscribers.
func (v *view) admitHere(shares []share, e *backends.Event) error {
	for _, s := range shares {
		for _, m := range v.membersOf(s.group) {
			if s.demands&local == 0 || !m.meets(s.demands) {
				continue
			}
			if err := m.host.storage.Admit(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// store has the quorums put a batch on disk, and answers its queries.
func (c *Coordinator) store(batch []*write, shares []share, deadline time.Time) {
	r, purges := request{op: opStore, events: make([]backends.Event, 0, len(batch))}, false
	for _, w := range batch {
		r.events = append(r.events, w.events...)
	}
	for i := range r.events {
		purges = purges || r.events[i].Kind == backends.Purge
	}
	encoded, errs := same(&r), make([]error, len(shares))
	own := func(h *Host) error { return c.awaitHandovers(h, batch, deadline) }
	ask := func(i int) {
		// Subscribers see a purge as a delete, so each replica must be told.
		everyone := purges || shares[i].need > 1 && shares[i].demands&local == 0
		_, errs[i] = c.gather(&round{share: shares[i], deadline: deadline, encoded: encoded, own: own, bulk: true, everyone: everyone})
	}
	var others sync.WaitGroup
	for i := 1; i < len(shares); i++ {
		others.Go(func() { ask(i) })
	}
	if len(shares) > 0 {
		ask(0)
	}
	others.Wait()

	err := errors.Join(errs...)
	if !objects(err) || len(batch) == 1 {
		finishAll(batch, err)
		return
	}
	inHalves(batch, func(half []*write) func() { return func() { c.store(half, shares, deadline) } })()
}
