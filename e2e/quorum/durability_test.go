package quorum_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
)

func TestAcknowledgedWritesSurviveAKill(t *testing.T) {
	n := testkit.StartVarve(t, archive)
	c := connect(t, n.Endpoint, testkit.Patience)
	var mu sync.Mutex
	var acknowledged []string
	var killing, pending sync.WaitGroup
	window, failed := make(chan struct{}, 512), false
	for i, more := 0, true; more; i++ {
		key := fmt.Sprint("r/", i)
		window <- struct{}{}
		pending.Add(1)
		c.WriteFunc(t.Context(), &backends.Event{Key: key, Value: backends.Value{Payload: []byte(key)}}, 1, func(_ client.Ack, err error) {
			defer pending.Done()
			<-window
			mu.Lock()
			defer mu.Unlock()
			if failed = failed || err != nil; err == nil {
				if acknowledged = append(acknowledged, key); len(acknowledged) == 5000 {
					killing.Go(n.Kill)
				}
			}
		})
		mu.Lock()
		more = !failed
		mu.Unlock()
	}
	pending.Wait()
	killing.Wait()
	if len(acknowledged) < 5000 {
		t.Fatalf("a write failed after %d, before the kill", len(acknowledged))
	}

	n.Start()
	c = connect(t, n.Endpoint, testkit.Patience)
	values, err := read(t, c, "r/*")
	for _, key := range acknowledged {
		if values[key] != key {
			t.Fatalf("%s was acknowledged and is lost (error %v)", key, err)
		}
	}
	if _, err := c.Put(t.Context(), "uncovered", nil, 1); !errors.Is(err, client.ErrUnavailable) {
		t.Errorf("a write that no storage covers gave error %v", err)
	}
}

// The write is on two of three replicas. One of them loses its disk, and then
// meets only the replica that never had the write.
func TestWipedReplicaDoesNotCount(t *testing.T) {
	m := startMesh(t, 3)
	holder, wiped, stale := m.nodes[0], m.nodes[1], m.nodes[2]
	m.around(2, (*rig.Relay).Cut)
	write(t, connect(t, holder.Endpoint, testkit.Patience), "r/k", "v", 2)

	m.around(0, (*rig.Relay).Cut)
	wiped.Kill()
	if err := os.RemoveAll(wiped.Data); err != nil {
		t.Fatal(err)
	}
	wiped.Start()
	m.links[2].Heal()
	readers := []*client.Client{connect(t, stale.Endpoint, testkit.Patience), connect(t, wiped.Endpoint, testkit.Patience)}
	for _, c := range readers {
		testkit.Eventually(t, func() error {
			values, err := read(t, c, "r/k?_complete=2")
			if err == nil {
				t.Fatalf("the wiped replica made a quorum, which found %v", values)
			}
			if !errors.Is(err, client.ErrUnavailable) || !strings.Contains(err.Error(), "joining") {
				return err
			}
			return nil
		})
	}

	m.around(0, (*rig.Relay).Heal)
	awaitQuorum(t, stale, 3)
	holder.Kill()
	testkit.Eventually(t, func() error {
		values, err := read(t, readers[0], "r/k?_complete=2")
		if err == nil && values["r/k"] != "v" {
			t.Fatalf("after the join a quorum found %v", values)
		}
		return err
	})
}

func TestPurgeReachesAReplicaThatWasAway(t *testing.T) {
	m := startMesh(t, 3)
	c := connect(t, m.nodes[0].Endpoint, testkit.Patience)
	write(t, c, "r/k", "secret", 3)
	m.nodes[2].Stop()
	if _, err := c.Purge(t.Context(), "r/k", 2); err != nil {
		t.Fatal(err)
	}
	m.nodes[2].Start()
	away := connect(t, m.nodes[2].Endpoint, testkit.Patience)
	testkit.Eventually(t, func() error {
		values, err := read(t, away, "r/k?_time=[..]")
		if len(values) > 0 {
			return fmt.Errorf("its history still has %v", values)
		}
		return err
	})
}

// The links to the silent replica fill up, since every write is sent to it too.
func TestWritesGoOnPastASilentReplica(t *testing.T) {
	m := startMesh(t, 3)
	m.around(2, (*rig.Relay).Stall)
	c, value := connect(t, m.nodes[0].Endpoint, testkit.Patience), strings.Repeat("x", 64<<10)
	var writers sync.WaitGroup
	for writer := range 16 {
		writers.Go(func() {
			for i := range 32 {
				if _, err := c.Put(t.Context(), fmt.Sprint("r/", writer, "/", i), []byte(value), 2); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writers.Wait()
	if values, err := read(t, c, "r/**?_complete=2"); len(values) != 16*32 {
		t.Errorf("read %d values, with error %v", len(values), err)
	}
}
