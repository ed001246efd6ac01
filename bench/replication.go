package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/netcore"
)

var (
	catchUpRow = newRow("align-catch-up", "An empty replica catches up with 1M keys, on disk", inSeconds, goal{peer: zenohd, ratio: 10})
	reopenRow  = newRow("align-reopen", "From a link's return to agreement, 1,000 of 1M keys overwritten meanwhile", inSeconds, goal{peer: zenohd, limit: 1})
	burstRow   = newRow("align-scattered-burst", "Bytes beyond the values to repair 100 of 1M keys, written in 2 s", inBytes, goal{peer: zenohd, ratio: 20, limit: 256_000})
	yearRow    = newRow("align-scattered-year", "The same, written over a year", inBytes, goal{peer: zenohd, ratio: 20, limit: 256_000})
	idlePair   = newRow("align-idle", "CPU of an idle, aligned pair with 10M keys on disk", inCores, goal{limit: 0.01})
)

func init() {
	both := []side{varve, zenohd}
	register(&scenario{name: "catch-up", order: 70, sides: both, maxRounds: 1, rows: []*row{catchUpRow, reopenRow}, run: runCatchUp})
	register(&scenario{name: "burst", order: 71, sides: both, maxRounds: 1, rows: []*row{burstRow}, run: scattered(burstRow, 2*time.Second)})
	register(&scenario{name: "year", order: 72, sides: both, maxRounds: 1, rows: []*row{yearRow}, run: scattered(yearRow, 365*24*time.Hour)})
	register(&scenario{name: "idle-pair", order: 73, sides: []side{varve}, maxRounds: 1, rows: []*row{idlePair}, run: runIdlePair})
}

const (
	// alignPatience caps each wait. A side that is cut off is flattered.
	alignPatience = 4 * time.Minute
	// probes is how many random keys stand for a whole catch-up.
	probes         = 2000
	alignValueSize = 128
)

func alignSeries(keys int) args {
	return args{"key": "b/a/{hi}/{lo}", "fan": 1000, "keys": keys, "shuffle": true, "size": alignValueSize}
}

func randomKeys(n, among int) (keys []string) {
	for _, i := range rand.New(rand.NewPCG(1, uint64(n))).Perm(among)[:min(n, among)] {
		keys = append(keys, fmt.Sprintf("b/a/%d/%d", i/1000, i%1000))
	}
	return keys
}

// linkTo returns a relay to server, and the config that dials it without pause.
func (t *trial) linkTo(server *rig.Server) (*rig.Relay, rig.Config) {
	link, err := rig.NewRelay(server.Address)
	t.check(err)
	t.cleanup(link.Close)
	retry := rig.Config{"connect/retry": rig.Config{"period_init_ms": 20, "period_max_ms": 20, "period_increase_factor": 1}}
	return link, rig.Merge(rig.Connect(link.Endpoint), retry)
}

// replicaClient writes to and watches one replica.
type replicaClient struct {
	t *trial
	*netcore.Session
}

func (t *trial) replicaClient(server *rig.Server) replicaClient {
	cfg := netcore.DefaultConfig(netcore.Client)
	cfg.Connect, cfg.Scouting.Multicast.Enabled = []string{server.Endpoint}, false
	session, err := netcore.Open(context.Background(), cfg)
	t.check(err)
	t.cleanup(func() { _ = session.Close() })
	return replicaClient{t, session}
}

// await waits until each key has so many replies that pass, and says how far it
// got if that takes too long.
func (c replicaClient) await(keys []string, replies int, target netcore.Target, passes func(*netcore.Reply) bool) (note string) {
	deadline := time.Now().Add(alignPatience)
	for i := 0; i < len(keys); {
		got := 0
		for reply, err := range c.Get(context.Background(), keys[i], netcore.WithTarget(target), netcore.WithConsolidation(netcore.ConsolidateNone)) {
			if err == nil && passes(reply) {
				got++
			}
		}
		switch {
		case got >= replies:
			i++
		case time.Now().After(deadline) && c.t.side == zenohd:
			return "cut off before it was done"
		case time.Now().After(deadline):
			c.t.failf("%s has not arrived", keys[i])
		case c.t.side == zenohd:
			time.Sleep(100 * time.Millisecond) // it takes seconds, and each poll crosses the link
		default:
			time.Sleep(10 * time.Millisecond)
		}
	}
	return ""
}

// awaitRepair waits until the client's own replica has the changed keys. varve
// answers a default get from there, but zenohd passes it to the other one too.
func (c replicaClient) awaitRepair(keys []string) (note string) {
	if c.t.side == zenohd {
		return c.await(keys, 2, netcore.All, isChanged)
	}
	return c.await(keys, 1, netcore.BestMatching, isChanged)
}

// changedValue starts with text that no value of a series does.
func changedValue() []byte {
	value := make([]byte, alignValueSize)
	for i := range value {
		value[i] = byte(rand.Uint32())
	}
	return append([]byte("changed!"), value[8:]...)
}

func isAny(*netcore.Reply) bool { return true }

func isChanged(reply *netcore.Reply) bool {
	return len(reply.Payload) > 8 && string(reply.Payload[:8]) == "changed!"
}

// change writes keys on a replica, each at a time of its own if at is not nil.
func (c replicaClient) change(keys []string, at func(i int) time.Time) {
	for i, key := range keys {
		sample := netcore.Sample{Key: key, Payload: changedValue()}
		if at != nil {
			sample.Timestamp = hlc.Timestamp{Time: hlc.FromTime(at(i)), ID: c.ID()}
		}
		c.t.check(c.Publish(&sample))
	}
	c.await(keys, 1, netcore.BestMatching, isChanged)
}

// reopen heals a link, and returns once the first byte has crossed it.
func (t *trial) reopen(link *rig.Relay) (before int64) {
	before = crossed(link)
	link.Heal()
	for deadline := time.Now().Add(rig.Patience); crossed(link) == before; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.failf("the replica did not dial again")
		}
	}
	return before
}

func crossed(link *rig.Relay) int64 {
	there, back := link.Bytes()
	return there + back
}

// join starts an empty replica beside a full one, and times it from its launch
// until it answers for the probes.
func (t *trial) join(full *rig.Server, keys int) (*rig.Server, *rig.Relay, figure) {
	link, dial := t.linkTo(full)
	empty := t.newServer(t.onDisk(), dial)
	watcher, cpu, start := t.replicaClient(full), t.cpu(full.Process), time.Now()
	t.check(empty.Start())
	note := watcher.await(randomKeys(probes, keys), 2, netcore.All, isAny)
	return empty, link, figure{
		Value: time.Since(start).Seconds(), Note: note,
		CPU: (t.cpu(full.Process, empty.Process) - cpu) / float64(keys), Resident: t.resident(full.Process, empty.Process),
	}
}

func runCatchUp(t *trial) {
	keys := t.size(1_000_000)
	a := t.store(t.onDisk())
	t.ingest(a, alignSeries(keys), args{"count": keys})
	t.settle(a.Process)
	b, link, f := t.join(a, keys)
	t.record(catchUpRow, f)
	if !t.wants(reopenRow) {
		return
	}

	t.settle(b.Process)
	link.Cut()
	changed, watcher := randomKeys(1000, keys), t.replicaClient(b)
	t.replicaClient(a).change(changed, nil)
	t.reopen(link)
	start := time.Now()
	note := watcher.awaitRepair(changed)
	t.record(reopenRow, figure{Value: time.Since(start).Seconds(), Note: joinNotes(note, "includes 1,000 gets to check")})
}

// scattered gives two replicas the same keys, written over some time, and one of
// them 100 more from all through that time. It counts both directions of the
// link, from the handshake until both sides are done.
func scattered(r *row, over time.Duration) func(*trial) {
	return func(t *trial) {
		const differences = 100
		keys, start := t.size(1_000_000), time.Now().Add(-over-time.Hour)
		a := t.store(t.inMemory())
		link, dial := t.linkTo(a)
		link.Cut()
		b := t.store(t.inMemory(), dial)
		link.Heal()
		t.replicaClient(a).await([]string{probeKey}, 2, netcore.All, isAny)
		t.put(a, alignSeries(keys), args{"count": keys, "start": start.UnixNano(), "step": over.Nanoseconds() / int64(keys)})
		t.replicaClient(a).await(randomKeys(probes, keys), 2, netcore.All, isAny)
		t.settle(a.Process)
		t.settle(b.Process)
		link.Cut()
		var missing []string
		for i := range differences {
			missing = append(missing, fmt.Sprint("b/missing/", i))
		}
		t.replicaClient(a).change(missing, func(i int) time.Time { return start.Add(over / differences * time.Duration(i)) })

		watcher, cpu := t.replicaClient(b), t.cpu(a.Process, b.Process)
		before := t.reopen(link)
		note := watcher.awaitRepair(missing)
		if t.side != zenohd { // whose pull in the other direction is left out
			t.settle(a.Process)
			t.settle(b.Process)
		}
		t.record(r, figure{
			Value: float64(crossed(link) - before - differences*alignValueSize), Note: note,
			CPU: t.cpu(a.Process, b.Process) - cpu, Resident: t.resident(a.Process, b.Process),
		})
	}
}

func runIdlePair(t *trial) {
	keys := t.size(10_000_000)
	a := t.store(t.onDisk())
	series := alignSeries(keys)
	series["shuffle"] = false
	t.ingest(a, series, args{"count": keys})
	b, _, _ := t.join(a, keys)
	t.settle(a.Process)
	t.settle(b.Process)
	// Six rounds of digests, and one saving of the list of replicas.
	idle := time.Duration(t.seconds(60) * float64(time.Second))
	cpu := t.cpu(a.Process, b.Process)
	time.Sleep(idle)
	t.record(idlePair, figure{Value: (t.cpu(a.Process, b.Process) - cpu) / idle.Seconds(), Resident: t.resident(a.Process, b.Process)})
}
