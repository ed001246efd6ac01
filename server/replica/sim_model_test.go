package replica

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/ledger/ledgertest"
)

func (r *trial) checkJoining(n *node) {
	if n != r.wiped || len(r.owed) == 0 || n.engine.Status().Standing != membership.Member {
		return
	}
	must.Do(n.ledger.Read(func(s *ledger.Snapshot) error {
		for _, e := range r.owed {
			if r.limited && (e.IsWildcard() || !n.vouches(e.Key, false)) {
				continue
			}
			record := must.Get(n.ledger.Get(e.Key, backends.Heads, new(backends.Scratch)))
			if e.IsWildcard() && !n.config.History && must.Get(s.Wants(&e)) || !e.IsWildcard() && (record == nil || record.Timestamp.Before(e.Timestamp)) {
				r.failure = fmt.Errorf("node %v counts in quorums without %s", n.id, describe(&e))
			}
		}
		return nil
	}))
	r.owed = nil
}

func (r *trial) settled() error {
	for _, n := range r.nodes {
		status, aligned := n.engine.Status(), 0
		for _, p := range status.Peers {
			if p.Agreement == alignment.Aligned {
				aligned++
			}
		}
		if !r.stock && (aligned != len(r.nodes)-1 && !r.limited || status.Standing != membership.Member) {
			return fmt.Errorf("node %v has not settled", n.id)
		}
	}
	return nil
}

func describe(e *backends.Event) string {
	return fmt.Sprintf("%v %s=%s%x@%v/%v", e.Kind, e.Key, strings.TrimSpace(string(e.Payload)), e.Attachment, e.Timestamp.Time.Sub(hlc.FromTime(simStart)), e.Timestamp.ID)
}

// model returns key's value, unless it has expired, and its own events since.
func (r *trial) model(key string, expiry, since hlc.Time) (want []string) {
	var (
		value   *backends.Event
		origin  hlc.Time
		history []string
	)
	for i := range r.events {
		if !keyexpr.Intersects(r.events[i].Key, key) {
			continue
		}
		e := r.events[i]
		if e.Kind == backends.Delete && r.nodes[0].config.PurgeOnDelete {
			e.Kind = backends.Purge
		}
		if e.Kind == backends.Purge {
			history = nil
		}
		own := e.Key == key
		if own {
			if origin = e.Timestamp.Time; origin >= since {
				history = append(history, describe(&e))
			}
		}
		if e.Key = key; e.Kind != backends.Put {
			value = nil
		} else if own || value != nil {
			value = &e
		}
	}
	if value != nil && origin >= expiry {
		want = append(want, describe(value))
	}
	return append(want, history...)
}

func (r *trial) sharedHorizons() (shared backends.Horizons) {
	for _, n := range r.nodes {
		h := n.ledger.Horizons()
		shared.Expiry, shared.History = max(shared.Expiry, h.Expiry), max(shared.History, h.History)
	}
	return shared
}

// excused reports that a small volume is known to lack a value of key.
func (n *node) excused(key string) bool {
	return n.limit > 0 && (!n.vouches(key, false) || !n.vouches(key, true))
}

func (r *trial) compare() error {
	slices.SortFunc(r.events, func(a, b backends.Event) int { return a.Timestamp.Compare(b.Timestamp) })
	shared := r.sharedHorizons()
	for _, n := range r.nodes {
		since := hlc.MaxTime
		if n.config.History {
			since = shared.History
		}
		for _, key := range simKeys {
			if n.excused(key) {
				continue
			}
			if got, want := n.holds(key, shared.Expiry, since), r.model(key, shared.Expiry, since); !slices.Equal(got, want) {
				return fmt.Errorf("node %v holds\n%q, and the model\n%q", n.id, got, want)
			}
		}
		if err := ledgertest.Audit(n.ledger); err != nil {
			return err
		}
	}
	return nil
}

// valueAt is the model's answer to _at.
func (r *trial) valueAt(key string, t hlc.Time) (value string) {
	for _, e := range r.events {
		switch {
		case !keyexpr.Intersects(e.Key, key):
		case e.Timestamp.Time > t:
			if e.Kind == backends.Purge || e.Kind == backends.Delete && r.nodes[0].config.PurgeOnDelete {
				return ""
			}
		case e.Kind != backends.Put:
			value = ""
		case e.Key == key || value != "":
			value = strings.TrimSpace(string(e.Payload))
		}
	}
	return value
}

func (r *trial) comparePasts() (err error) {
	for _, n := range r.nodes {
		for _, key := range simKeys {
			if r.timely && !r.late && !r.limited && n.config.History && n.config.TTL == 0 {
				err = cmp.Or(err, r.comparePast(n, key, r.sharedHorizons().History))
			}
		}
	}
	return err
}

// comparePast checks _at. It must be right from the latest horizon on. Before
// that, a late joiner must be right or say that it does not know, unless it has
// the word of an older replica.
func (r *trial) comparePast(n *node, key string, horizon hlc.Time) error {
	times := []hlc.Time{horizon}
	for _, e := range r.events {
		if keyexpr.Intersects(e.Key, key) {
			times = append(times, e.Timestamp.Time)
		}
	}
	for _, t := range times {
		got, known := n.at(key, t)
		told := func(older *node) bool {
			_, known := older.at(key, t)
			return older != n && older.config.History && known
		}
		// What a replica without history gives from before another's birth makes a gap.
		if !known && t < hlc.FromTime(simStart.Add(r.spread/2)) && slices.ContainsFunc(r.nodes, func(o *node) bool { return !o.config.History }) {
			continue
		}
		joinedLater := n == r.newcomer && n.heritage == nil && t < hlc.FromTime(n.born.Add(-r.spread))
		if t < horizon && (!known || !joinedLater || slices.ContainsFunc(r.nodes, told)) {
			continue
		}
		if want := r.valueAt(key, t); got != want {
			return fmt.Errorf("node %v says that %s was %q (known: %v) at %v, and the model %q", n.id, key, got, known, t.Sub(hlc.FromTime(simStart)), want)
		}
	}
	return nil
}

func (n *node) holds(key string, expiry, since hlc.Time) (got []string) {
	if e := must.Get(n.ledger.Get(key, backends.Values, new(backends.Scratch))); e != nil && e.Kind == backends.Put && e.Origin().Time >= expiry {
		got = append(got, describe(e))
	}
	must.Do(n.ledger.Read(func(s *ledger.Snapshot) error {
		for e, err := range s.History(key, backends.Span{From: since, To: hlc.MaxTime}, backends.OldestFirst, backends.Values) {
			got = append(got, describe(must.Get(e, err)))
		}
		return nil
	}))
	return got
}
