package replica

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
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
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
)

var (
	seeds     = flag.Uint64("seeds", 400, "how many seeds TestSimulation runs")
	firstSeed = flag.Uint64("seed", 0, "the first of them")
)

func TestSimulation(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1600))
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		if err := newTrial(newWorld(seed)).simulate(); err != nil {
			t.Fatalf("-seed %d -seeds 1: %v", seed, err)
		}
	}
}

var (
	simKeys  = []string{"r", "r/a", "r/a/x", "r/a/y", "r/b", "r/b/x", "r/c", "r/d", "r/e", "r/f", "r/g", "r/h"}
	simExprs = []string{"r/**", "r/*", "r/a/**", "r/*/x", "**"}
)

// smallVolume is the limit of a volume that refuses the larger values.
const smallVolume = 100

func simConfig() storage.Config {
	return storage.Config{Name: "r", KeyExpr: "r/**", StripPrefix: "r", Replication: &alignment.Settings{
		Interval: time.Second, SubIntervals: 3, Hot: 2, Warm: 3, PropagationDelay: 100 * time.Millisecond,
	}}
}

// trial is one run: faults and writes, then calm, then a comparison with the
// model, which is every event applied in timestamp order.
type trial struct {
	*world
	length time.Duration
	events []backends.Event
	// unsynced holds the writes that a node would lose in a crash, and owned all
	// that it took. Their clients write them again after a loss.
	unsynced, owned map[*node][]backends.Event
	// acked holds the writes that a majority has on disk, and owed those that a
	// wiped node must have before it counts again.
	acked, owed []backends.Event
	wiped       *node
	// timely says that events are dated by their node's clock, and late that one
	// has nevertheless arrived long after its time.
	collects, timely, late bool
	// limited says that some volumes refuse large values.
	limited bool
	// sweeping makes a third of the writes puts on one wildcard.
	sweeping bool
	// spread is how far clocks may be apart.
	spread time.Duration
	// away is down and stays so. newcomer has joined a group that was running.
	away, newcomer *node
	failure        error
}

func newTrial(w *world) *trial {
	r := &trial{world: w, unsynced: map[*node][]backends.Event{}, owned: map[*node][]backends.Event{}}
	r.length = r.setUp()
	return r
}

func (r *trial) simulate() error {
	length := r.length
	// Collection waits only for replicas that are known, so these meet first.
	if r.collects {
		if err := r.calm(); err != nil {
			return err
		}
	}
	subject := r.nodes[r.random.IntN(len(r.nodes))]
	var rebuild func()
	r.after(r.upTo(length), func() { rebuild = subject.upload() })
	r.storm(length)
	if err := r.calm(); err != nil || !r.timely || r.limited {
		return err
	}
	if r.collects {
		r.run(r.upTo(30 * time.Second))
	}
	if r.one(2) {
		r.joinLate()
	} else if r.wiped == nil {
		r.loseDisk(subject, rebuild)
	}
	r.storm(2 * time.Second)
	return r.calm()
}

func (r *trial) storm(length time.Duration) {
	r.loss = r.random.Float64() * 0.3
	for range 5 + r.random.IntN(40) {
		r.after(r.upTo(length), r.write)
	}
	for range r.random.IntN(10) {
		r.after(r.upTo(length), r.fault)
	}
	r.run(length)
}

// joinLate adds a replica, which is an archive if the group keeps history.
func (r *trial) joinLate() {
	config := r.nodes[0].config
	if r.one(2) {
		config.MaxAge = 0
	}
	r.welcome(r.add(config))
}

// loseDisk rebuilds a node from an old upload, after the others have gone on
// without it, and perhaps forgotten it.
func (r *trial) loseDisk(n *node, rebuild func()) {
	if n == r.nodes[0] && n.config.History {
		return // it may be the only one that keeps history
	}
	r.away = n
	n.crash()
	if r.run(time.Second); r.one(2) {
		r.forget(n)
	}
	r.storm(24 * time.Second)
	r.away = nil
	rebuild()
	r.welcome(n)
}

func (r *trial) forget(gone *node) {
	for _, n := range r.nodes {
		if n != gone && n.engine != nil {
			n.step(n.engine, func(e *alignment.Engine) { _, _ = e.Forget(n.clock(), gone.replica) })
		}
	}
}

// welcome starts a newcomer, and repeats old publications to it while it joins.
func (r *trial) welcome(n *node) {
	r.newcomer, r.unsynced[n] = n, nil
	n.config.TombstoneAge = 0 // or a second on its own would be a life apart
	n.start()
	for range 40 {
		r.after(r.upTo(2*r.delay+time.Second), func() {
			if len(r.events) == 0 || n.engine == nil || n.engine.Status().Standing == membership.Alone {
				return
			}
			if e := r.events[r.random.IntN(len(r.events))]; r.collects && e.Timestamp.Time < hlc.FromTime(n.born.Add(-time.Second)) {
				r.late = n.offer(e) || r.late
			}
		})
	}
}

// listens reports whether writes come to n. One that took them for longer than
// tombstones are kept, unknown to its group, would rightly be stale.
func (r *trial) listens(n *node) bool {
	return n.engine != nil && (n != r.newcomer || !r.collects || n.engine.Status().Standing == membership.Member)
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
		// An archive is not cut back to what its group kept without an operator.
		if n := r.newcomer; n != nil && n.heritage != nil && n.config.History && n.engine.Status().Standing == membership.Stale {
			n.crash()
			r.run(time.Second)
			r.forget(n)
			n.wipe()
			n.start()
		}
		if err = cmp.Or(r.failure, r.settled()); err == nil {
			if err = r.compare(); err == nil {
				break
			}
		}
	}
	// Waiting longer would let retention drop the evidence.
	if err == nil && r.comparePasts() != nil {
		r.run(3 * time.Second)
		err = r.comparePasts()
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, r.dump())
	}
	return nil
}

func (r *trial) dump() string {
	var text strings.Builder
	fmt.Fprintf(&text, "stock %v, wiped %v, newcomer %v, %+v, events:", r.stock, r.wiped != nil, r.newcomer != nil, r.limits)
	for i := range r.events {
		fmt.Fprintf(&text, "\n  %s", describe(&r.events[i]))
	}
	for _, n := range r.nodes {
		fmt.Fprintf(&text, "\nnode %v: %+v, limit %d, skew %v, %+v", n.id, *n.ledger.Settings(), n.limit, n.skew, n.ledger.Horizons())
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
		if r.collects = r.one(16); r.collects {
			config.TombstoneAge, length = time.Second, 24*time.Second
		} else if r.timely = r.one(10); r.timely {
			length = 12 * time.Second
		}
		r.timely, r.limited = r.timely || r.collects, !r.collects && r.one(6)
	}
	for i := range [...]int{2, 2, 2, 3, 3, 3, 3, 3, 3, 4, 4, 5, 6, 7}[r.random.IntN(14)] {
		config.History, config.MaxAge = history && (i == 0 || !r.one(5)), 0
		if config.History && (r.collects || r.timely != r.one(3)) {
			config.MaxAge = time.Second + r.upTo(3*time.Second)
		}
		if r.timely && !r.collects {
			config.MaxAge *= 3
		}
		n := r.add(config)
		if n.side = r.random.IntN(4) / 3; skewed {
			r.spread = 20 * time.Second
			n.skew = r.upTo(r.spread) - r.spread/2
		}
		if r.limited && i > 0 && r.one(2) {
			n.limit = smallVolume
		}
		n.start()
	}
	return length
}

func (r *trial) newEvent(n *node) backends.Event {
	kinds := [...]backends.Kind{backends.Put, backends.Put, backends.Put, backends.Put, backends.Delete, backends.Delete, backends.Purge}
	e := backends.Event{Key: simKeys[r.random.IntN(len(simKeys))], Kind: kinds[r.random.IntN(len(kinds))]}
	if r.one(7) || r.timely && r.one(7) {
		e.Key = simExprs[r.random.IntN(len(simExprs))]
	}
	if r.sweeping && r.one(3) {
		e.Key, e.Kind = simExprs[0], backends.Put
	}
	at := n.clock()
	if r.collects && !r.nodes[0].config.History && r.one(4) {
		at = at.Add(-r.upTo(20 * time.Second)) // about the group's horizon
	} else if !r.timely && r.one(2) {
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
	e := r.newEvent(n)
	if !r.listens(n) || n.admit(&e) != nil {
		return
	}
	r.events, r.owned[n] = append(r.events, e), append(r.owned[n], e)
	acks, wantAcks := 0, r.one(3)
	for _, to := range r.nodes {
		if to != n && (!n.reaches(to) || !r.listens(to) || r.one(2)) {
			continue
		}
		if to.offer(e) && wantAcks {
			must.Do(to.disk.Sync())
			acks++
		}
	}
	if acks > len(r.nodes)/2 {
		r.acked = append(r.acked, e)
	}
	if r.collects && e.Timestamp.Time < hlc.FromTime(n.clock()) {
		must.Do(n.disk.Sync()) // a second try might come too late
		return
	}
	r.unsynced[n] = append(r.unsynced[n], e)
	n.soon(100*time.Millisecond, func(*alignment.Engine) {
		must.Do(n.disk.Sync())
		r.unsynced[n] = nil
	})
}

func (r *trial) fault() {
	switch n := r.nodes[r.random.IntN(len(r.nodes))]; {
	case n == r.away:
	case n.engine == nil:
		r.restart(n, r.unsynced[n])
	case r.one(2):
		n.move(r.random.IntN(3))
	case r.one(3) && r.mayWipe():
		n.crash()
		n.wipe()
		if r.wiped, r.owed = n, slices.Clone(r.acked); r.limited && n != r.nodes[0] {
			n.limit = smallVolume * r.random.IntN(2)
		}
		r.restart(n, r.owned[n])
	default:
		if n.crash(); r.one(2) {
			r.restart(n, r.unsynced[n])
		}
	}
}

func (r *trial) restart(n *node, again []backends.Event) {
	for _, e := range again {
		to := n
		if errors.Is(n.admit(&e), backends.ErrTooLarge) {
			to = r.nodes[0]
		}
		to.apply(e)
		must.Do(to.disk.Sync())
		r.late = true
	}
	must.Do(n.disk.Sync())
	n.start()
}

// mayWipe allows one wipe of a group that has formed.
func (r *trial) mayWipe() bool {
	return r.wiped == nil && r.away == nil && r.newcomer == nil && !r.collects && !r.stock && !slices.ContainsFunc(r.nodes, func(n *node) bool {
		return n.engine == nil || n.engine.Status().Members != len(r.nodes) || n.config.TTL > 0
	})
}

// Whatever has happened, a group that is whole again drops all its tombstones.
func TestSimulatedGroupsGoOnCollecting(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		r := newTrial(newWorld(seed))
		if !r.collects {
			continue
		}
		must.Pass(t, r.simulate())
		if slices.ContainsFunc(r.nodes, func(n *node) bool { return n.config.History && n.config.MaxAge == 0 }) {
			continue // an archive keeps them
		}
		r.run(90 * time.Second)
		for _, n := range r.nodes {
			if newest := r.events[len(r.events)-1].Timestamp.Time; n.ledger.Horizons().Tombstones <= newest {
				t.Fatalf("seed %d: node %v has not collected\n%s", seed, n.id, r.dump())
			}
		}
		must.Pass(t, r.compare())
	}
}
