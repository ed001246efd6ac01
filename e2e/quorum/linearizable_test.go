package quorum_test

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the faults and the operations")
	rounds = flag.Int("rounds", 1, "how often each kind of fault strikes")
)

var keys = []string{"r/k/a", "r/k/b", "r/k/c"}

// step is an operation on one key. The empty value is absence.
type step struct {
	key   string
	write bool
	value string
}

var register = porcupine.Model{
	Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
		for _, key := range keys {
			parts = append(parts, slices.DeleteFunc(slices.Clone(history), func(op porcupine.Operation) bool { return op.Input.(step).key != key }))
		}
		return parts
	},
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		s := input.(step)
		return s.write || s.value == state, s.value
	},
}

// history records what clients saw.
type history struct {
	t         *testing.T
	quorum    int
	start     time.Time
	succeeded atomic.Int64

	mu  sync.Mutex
	ops []porcupine.Operation
}

func (h *history) now() int64 { return int64(time.Since(h.start)) }

// write records a put, or with an empty value a delete. One that fails may take
// effect at any later time.
func (h *history) write(c *client.Client, key, value string) (err error) {
	op := porcupine.Operation{Input: step{key, true, value}, Call: h.now(), Return: math.MaxInt64}
	if value == "" {
		_, err = c.Delete(h.t.Context(), key, h.quorum)
	} else {
		_, err = c.Put(h.t.Context(), key, []byte(value), h.quorum)
	}
	if err == nil {
		op.Return = h.now()
		h.succeeded.Add(1)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, op)
	return err
}

// read records a read of one key, or by a wildcard of all.
func (h *history) read(c *client.Client, expr string) error {
	call := h.now()
	values, err := read(h.t, c, fmt.Sprint(expr, "?_complete=", h.quorum))
	if err != nil {
		return err
	}
	returned := h.now()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, key := range keys {
		if key == expr || !slices.Contains(keys, expr) {
			h.ops = append(h.ops, porcupine.Operation{Input: step{key: key, value: values[key]}, Call: call, Return: returned})
		}
	}
	return nil
}

// run works until ctx ends. After a failure it only reads, until that works, so
// that few writes are left open for the checker to place.
func (h *history) run(ctx context.Context, c *client.Client, id uint64) {
	random := rand.New(rand.NewPCG(*seed, id))
	var err error
	for i := 0; ctx.Err() == nil; i++ {
		switch key, choice := keys[random.IntN(len(keys))], random.IntN(10); {
		case err != nil:
			time.Sleep(20 * time.Millisecond)
			err = h.read(c, key)
		case choice < 4:
			err = h.read(c, key)
		case choice < 5:
			err = h.read(c, "r/k/*")
		case choice < 6:
			err = h.write(c, key, "")
		default:
			err = h.write(c, key, fmt.Sprint(id, ".", i))
		}
	}
}

// progress waits for more writes to succeed: a minority must not stop them.
func (h *history) progress() {
	h.t.Helper()
	goal := h.succeeded.Load() + 100
	testkit.Eventually(h.t, func() error {
		if left := goal - h.succeeded.Load(); left > 0 {
			return fmt.Errorf("%d more writes should have succeeded", left)
		}
		return nil
	})
}

// check leaves out the failed puts that nobody saw, which fit at the very end.
func (h *history) check() porcupine.CheckResult {
	seen := map[string]bool{"": true}
	for _, op := range h.ops {
		if s := op.Input.(step); !s.write {
			seen[s.value] = true
		}
	}
	ops := slices.DeleteFunc(slices.Clone(h.ops), func(op porcupine.Operation) bool {
		return op.Return == math.MaxInt64 && !seen[op.Input.(step).value]
	})
	h.t.Logf("seed %d: %d operations, of which %d acknowledged writes", *seed, len(ops), h.succeeded.Load())
	return porcupine.CheckOperationsTimeout(register, ops, testkit.Patience)
}

// setClockAhead makes a stopped node stamp from that far ahead on, as it would
// after a run with a fast clock.
func setClockAhead(t *testing.T, n *testkit.Server, lead time.Duration) {
	clock := hlc.NewClock(hlc.NewID(), hlc.Options{})
	if err := clock.KeepIn(filepath.Join(n.Data, "clock"), nil); err != nil {
		t.Fatal(err)
	}
	clock.After(hlc.Timestamp{Time: clock.Now().Time.Add(lead)})
	if err := clock.Close(); err != nil {
		t.Fatal(err)
	}
}

func TestMajoritiesAreLinearizable(t *testing.T) {
	m := startMesh(t, 3)
	h := &history{t: t, quorum: 2, start: time.Now()}
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for id := range 2 * len(m.nodes) {
		c := connect(t, m.nodes[id/2].Endpoint, time.Second)
		clients.Go(func() { h.run(ctx, c, uint64(id+1)) })
	}

	partition := func(fault func(*rig.Relay)) func(int) {
		return func(victim int) {
			m.around(victim, fault)
			h.progress()
			m.around(victim, (*rig.Relay).Heal)
		}
	}
	crash := func(lead time.Duration) func(int) {
		return func(victim int) {
			m.nodes[victim].Kill()
			h.progress()
			setClockAhead(t, m.nodes[victim], lead)
			m.nodes[victim].Start()
		}
	}
	faults := []func(victim int){
		partition((*rig.Relay).Cut), partition((*rig.Relay).Stall), crash(0), crash(time.Hour), crash(time.Minute),
		func(victim int) { // one link alone, so that traffic goes round by the third node
			m.links[victim].Cut()
			h.progress()
			m.links[victim].Heal()
		},
		func(int) {
			for _, n := range m.nodes {
				n.Kill()
			}
			for _, n := range m.nodes {
				n.Start()
			}
		},
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	for range *rounds {
		for _, i := range random.Perm(len(faults)) {
			faults[i](random.IntN(len(m.nodes)))
			h.progress()
		}
	}
	stop()
	clients.Wait()
	if result := h.check(); result != porcupine.Ok {
		t.Fatalf("seed %d: the history is %v", *seed, result)
	}
}

// A write that failed may be on one replica alone. Once a majority has shown it,
// every other must. These storages do not align, so only read repair sees to that.
func TestAHalfDoneWriteStaysOnceRead(t *testing.T) {
	m := linkNodes(t, 3, testkit.Storage("r", "r/**", testkit.Config{"volume": "pebble", "complete": true}))
	h := &history{t: t, quorum: 2, start: time.Now()}
	var clients []*client.Client
	for _, n := range m.nodes {
		awaitQuorum(t, n, 3)
		clients = append(clients, connect(t, n.Endpoint, testkit.Patience))
	}
	write(t, clients[0], keys[1], "old", 3)
	h.ops = append(h.ops, porcupine.Operation{Input: step{keys[1], true, "old"}, Return: h.now()})

	m.around(0, (*rig.Relay).Cut)
	for i, value := range []string{"get", "", "scan"} {
		h.ops = append(h.ops, porcupine.Operation{Input: step{keys[i], true, value}, Call: h.now(), Return: math.MaxInt64})
		e := backends.Event{Key: keys[i], Value: backends.Value{Payload: []byte(value)}}
		if value == "" {
			e.Kind = backends.Delete
		}
		if _, err := clients[0].Write(t.Context(), &e, 1); err != nil {
			t.Fatal(err)
		}
	}
	readWithout := func(absent int) {
		m.around(absent, (*rig.Relay).Cut)
		for _, l := range m.links {
			if !slices.Contains(l.ends[:], absent) {
				l.Heal()
			}
		}
		for _, expr := range []string{keys[0], keys[1], "r/k/*"} {
			testkit.Eventually(t, func() error { return h.read(clients[(absent+2)%3], expr) })
		}
	}
	readWithout(2)
	readWithout(0)
	if result := h.check(); result != porcupine.Ok {
		t.Fatalf("the history is %v", result)
	}
}

// The checker can fail: one acknowledgement and Complete(1) promise less, and a
// partition shows it.
func TestMinoritiesAreNot(t *testing.T) {
	m := startMesh(t, 2)
	h := &history{t: t, quorum: 1, start: time.Now()}
	m.around(0, (*rig.Relay).Cut)
	if err := h.write(connect(t, m.nodes[0].Endpoint, testkit.Patience), keys[0], "v"); err != nil {
		t.Fatal(err)
	}
	if err := h.read(connect(t, m.nodes[1].Endpoint, testkit.Patience), keys[0]); err != nil {
		t.Fatal(err)
	}
	if result := h.check(); result != porcupine.Illegal {
		t.Fatalf("a stale read was found %v", result)
	}
}
