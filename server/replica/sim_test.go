package replica

import (
	"cmp"
	"flag"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/ledger/ledgertest"
)

var (
	seeds     = flag.Uint64("seeds", 400, "how many seeds TestSimulation runs")
	firstSeed = flag.Uint64("seed", 0, "the first of them")
)

func TestSimulation(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1600))
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		if err := simulate(newWorld(seed)); err != nil {
			t.Fatalf("-seed %d -seeds 1: %v", seed, err)
		}
	}
}

var (
	simKeys  = []string{"r", "r/a", "r/a/x", "r/a/y", "r/b", "r/b/x", "r/c", "r/d", "r/e", "r/f", "r/g", "r/h"}
	simExprs = []string{"r/**", "r/*", "r/a/**", "r/*/x", "**"}
)

func simConfig() storage.Config {
	return storage.Config{Name: "r", KeyExpr: "r/**", StripPrefix: "r", Replication: &alignment.Settings{
		Interval: time.Second, SubIntervals: 3, Hot: 2, Warm: 3, PropagationDelay: 100 * time.Millisecond,
	}}
}

// trial is one run: faults and writes, then calm, then a comparison with the
// model, which is every event applied in timestamp order.
type trial struct {
	*world
	events []backends.Event
	// unsynced holds the writes that a node would lose in a crash, and owned all
	// that it took. Their clients write them again after a loss.
	unsynced, owned map[*node][]backends.Event
	// acked holds the writes that a majority has on disk, and owed those that a
	// wiped node must have before it counts again.
	acked, owed []backends.Event
	wiped       *node
	collects    bool
	failure     error
}

func simulate(w *world) error {
	r := &trial{world: w, unsynced: map[*node][]backends.Event{}, owned: map[*node][]backends.Event{}}
	length := r.setUp()
	// Collection waits only for replicas that are known, so these meet first.
	if r.collects {
		if err := r.calm(); err != nil {
			return err
		}
	}
	r.loss = r.random.Float64() * 0.3
	for range 5 + r.random.IntN(40) {
		r.after(r.upTo(length), r.write)
	}
	for range r.random.IntN(10) {
		r.after(r.upTo(length), r.fault)
	}
	r.run(length)
	return r.calm()
}

// calm ends all faults, and waits for the replicas to equal the model.
func (r *trial) calm() error {
	r.loss = 0
	for _, n := range r.nodes {
		if n.move(0); n.engine == nil {
			r.restart(n, r.unsynced[n])
		}
	}
	var err error
	for range 200 {
		r.run(time.Second / 2)
		if err = cmp.Or(r.failure, r.settled()); err == nil {
			if err = r.compare(); err == nil {
				break
			}
		}
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, r.dump())
	}
	return nil
}

func (r *trial) dump() string {
	var text strings.Builder
	fmt.Fprintf(&text, "stock %v, wiped %v, %+v, events:", r.stock, r.wiped != nil, r.limits)
	for i := range r.events {
		fmt.Fprintf(&text, "\n  %s", describe(&r.events[i]))
	}
	for _, n := range r.nodes {
		fmt.Fprintf(&text, "\nnode %v: %+v, skew %v, %+v", n.id, *n.ledger.Settings(), n.skew, n.ledger.Horizons())
		fmt.Fprintf(&text, "\n  %+v", n.engine.Status())
		must.Do(n.ledger.Read(func(s *ledger.Snapshot) error {
			for _, set := range []ledger.Set{ledger.Current, ledger.History} {
				for e, err := range s.Events(set, backends.AllTime, backends.Values) {
					fmt.Fprintf(&text, "\n  set %d: %s, base %v", set, describe(must.Get(e, err)), e.Base.ID)
				}
			}
			return nil
		}))
	}
	return text.String()
}

func (r *trial) one(in int) bool { return r.random.IntN(in) == 0 }

func (r *trial) setUp() (length time.Duration) {
	r.stock, r.delay = r.one(6), time.Millisecond+r.upTo(200*time.Millisecond)
	r.limits = alignment.Limits{Window: 1 + r.random.IntN(3), Batch: 1 + r.random.IntN(40), Leaf: 1 + r.random.IntN(6), PageBytes: 64 << r.random.IntN(10)}
	r.index = indexLimits{runEvents: 1 << r.random.IntN(8), bytes: 128 << r.random.IntN(6), cacheFrom: 1 + r.random.IntN(4)}
	r.watch = r.checkJoining
	config, history, skewed := simConfig(), r.one(2), r.one(3)
	length = 3 * time.Second
	if r.stock {
		history = false
	} else {
		config.PurgeOnDelete = r.one(8)
		if r.one(10) {
			config.TTL = 3 * time.Second
		}
		if r.collects = r.one(12); r.collects {
			config.TombstoneAge, length = time.Second, 24*time.Second
		}
	}
	for i := range [...]int{2, 2, 2, 3, 3, 3, 3, 3, 3, 4, 4, 5, 6, 7}[r.random.IntN(14)] {
		config.History, config.MaxAge = history && (i == 0 || !r.one(5)), 0
		if config.History && (r.collects || r.one(3)) {
			config.MaxAge = time.Second + r.upTo(3*time.Second)
		}
		n := r.add(config)
		if n.side = r.random.IntN(4) / 3; skewed {
			n.skew = r.upTo(20*time.Second) - 10*time.Second
		}
		n.start()
	}
	return length
}

func (r *trial) newEvent(n *node) backends.Event {
	kinds := [...]backends.Kind{backends.Put, backends.Put, backends.Put, backends.Put, backends.Delete, backends.Delete, backends.Purge}
	e := backends.Event{Key: simKeys[r.random.IntN(len(simKeys))], Kind: kinds[r.random.IntN(len(kinds))]}
	if r.one(7) {
		e.Key = simExprs[r.random.IntN(len(simExprs))]
	}
	at := n.clock()
	if !r.collects && r.one(2) {
		// From the same instant to years away. zenohd's digests leave out the future.
		steps := time.Duration(r.random.IntN(4))
		if !r.stock {
			steps--
		}
		at = simStart.Add(-steps * [...]time.Duration{time.Millisecond, time.Second, time.Hour, 9000 * time.Hour}[r.random.IntN(4)])
	}
	e.Timestamp = hlc.Timestamp{Time: hlc.FromTime(at), ID: hlc.ID{byte(r.random.Uint32()), byte(len(r.events) + 1)}}
	if e.Kind == backends.Put {
		if e.Payload = fmt.Appendf(nil, "v%d", len(r.events)); r.one(6) {
			e.Payload = append(e.Payload, strings.Repeat(" ", 600)...) // too large to travel unasked
		}
	}
	if !r.stock && r.one(4) {
		e.Attachment = []byte{byte(len(r.events))}
	}
	return e
}

func (r *trial) write() {
	// A replica without history would keep too little of it for the others.
	n := r.nodes[r.random.IntN(len(r.nodes))]
	if !n.config.History && r.nodes[0].config.History {
		n = r.nodes[0]
	}
	if n.engine == nil {
		return
	}
	e := r.newEvent(n)
	r.events, r.owned[n] = append(r.events, e), append(r.owned[n], e)
	acks, wantAcks := 0, r.one(3)
	for _, to := range r.nodes {
		if to != n && (!n.reaches(to) || r.one(2)) {
			continue
		}
		if to.apply(e); wantAcks {
			must.Do(to.disk.Sync())
			acks++
		}
	}
	if acks > len(r.nodes)/2 {
		r.acked = append(r.acked, e)
	}
	r.unsynced[n] = append(r.unsynced[n], e)
	n.soon(100*time.Millisecond, func(*alignment.Engine) {
		must.Do(n.disk.Sync())
		r.unsynced[n] = nil
	})
}

func (r *trial) fault() {
	switch n := r.nodes[r.random.IntN(len(r.nodes))]; {
	case n.engine == nil:
		r.restart(n, r.unsynced[n])
	case r.one(2):
		n.move(r.random.IntN(3))
	case r.one(3) && r.mayWipe():
		n.crash()
		n.wipe()
		r.wiped, r.owed = n, slices.Clone(r.acked)
		r.restart(n, r.owned[n])
	default:
		if n.crash(); r.one(2) {
			r.restart(n, r.unsynced[n])
		}
	}
}

func (r *trial) restart(n *node, again []backends.Event) {
	n.apply(again...)
	must.Do(n.disk.Sync())
	n.start()
}

// mayWipe allows one wipe of a group that has formed.
func (r *trial) mayWipe() bool {
	return r.wiped == nil && !r.collects && !r.stock && !slices.ContainsFunc(r.nodes, func(n *node) bool {
		return n.engine == nil || n.engine.Status().Members != len(r.nodes) || n.config.TTL > 0
	})
}

func (r *trial) checkJoining(n *node) {
	if n != r.wiped || len(r.owed) == 0 || n.engine.Status().Standing != membership.Member {
		return
	}
	must.Do(n.ledger.Read(func(s *ledger.Snapshot) error {
		for _, e := range r.owed {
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
		if !r.stock && (aligned != len(r.nodes)-1 || status.Standing != membership.Member) {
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

func (r *trial) compare() error {
	slices.SortFunc(r.events, func(a, b backends.Event) int { return a.Timestamp.Compare(b.Timestamp) })
	var shared backends.Horizons
	for _, n := range r.nodes {
		h := n.ledger.Horizons()
		shared.Expiry, shared.History = max(shared.Expiry, h.Expiry), max(shared.History, h.History)
	}
	for _, n := range r.nodes {
		since := hlc.MaxTime
		if n.config.History {
			since = shared.History
		}
		for _, key := range simKeys {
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

// Each of these stores has one bug, of a kind that replicas are prone to.

// dropsLoneTombstones ignores a delete of a key that it does not hold.
type dropsLoneTombstones struct {
	alignment.Store
	n *node
}

func (s dropsLoneTombstones) MergeRecords(records []alignment.Record, from hlc.Time) (int, error) {
	return s.Store.MergeRecords(slices.DeleteFunc(records, func(r alignment.Record) bool {
		var e backends.Event
		must.Do(decodeRecord(&e, &r))
		return e.Kind != backends.Put && !e.IsWildcard() && must.Get(s.n.ledger.Get(e.Key, backends.Heads, new(backends.Scratch))) == nil
	}), from)
}

// collectsEarly drops tombstones by age alone.
type collectsEarly struct {
	alignment.Store
	n *node
}

func (s collectsEarly) SaveRoster(roster []byte) error {
	if age := s.n.config.TombstoneAge; age > 0 {
		must.Do(s.Collect(hlc.FromTime(s.n.clock().Add(-age))))
	}
	return s.Store.SaveRoster(roster)
}

// skipsOnResume loses the first event of a page that resumes inside a range.
type (
	skipsOnResume    struct{ alignment.Store }
	skippingSnapshot struct{ alignment.Snapshot }
)

func (s skipsOnResume) Snapshot() (alignment.Snapshot, error) {
	data, err := s.Store.Snapshot()
	return skippingSnapshot{data}, err
}

func (s skippingSnapshot) Records(r alignment.Range, skip []uint64, inline int) iter.Seq2[*alignment.Record, error] {
	if r.From.Hash != 0 && r.From.Time < r.To.Time {
		r.From = alignment.Position{Time: r.From.Time + 1}
	}
	return s.Snapshot.Records(r, skip, inline)
}

func TestSimulationCatchesPlantedBugs(t *testing.T) {
	for name, tamper := range map[string]func(*node, alignment.Store) alignment.Store{
		"lone tombstones are dropped":    func(n *node, s alignment.Store) alignment.Store { return dropsLoneTombstones{s, n} },
		"tombstones are collected early": func(n *node, s alignment.Store) alignment.Store { return collectsEarly{s, n} },
		"a resumed page skips an event":  func(_ *node, s alignment.Store) alignment.Store { return skipsOnResume{s} },
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(400) {
				w := newWorld(seed)
				w.tamper = tamper
				if err := simulate(w); err != nil {
					t.Logf("seed %d: %.200v", seed, err)
					return
				}
			}
			t.Fatal("no seed found it")
		})
	}
}
