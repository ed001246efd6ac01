package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/testkit"
)

func TestAcknowledgedWritesSurviveAKill(t *testing.T) {
	t.Parallel()
	server := testkit.Serve(t, "--store", "d/**")
	var mu sync.Mutex
	var acknowledged []string
	count := func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(acknowledged)
	}
	for round := range 3 {
		client := testkit.StockClient(t, server.Endpoint)
		var writers sync.WaitGroup
		for writer := range 8 {
			writers.Go(func() {
				for i := 0; ; i++ {
					key := fmt.Sprintf("d/%d/%d/%d", round, writer, i)
					write := testkit.Query{Selector: key + "?_op=put;_acks=1", Payload: []byte(key), Timeout: 10 * time.Second}
					if !isAck(client.Query(write)) {
						return
					}
					mu.Lock()
					acknowledged = append(acknowledged, key+"="+key)
					mu.Unlock()
				}
			})
		}
		goal := count() + 200
		testkit.EventuallyEqual(t, true, func() bool { return count() >= goal })
		server.Kill()
		writers.Wait()
		client.Kill()
		server.Start()
	}

	stored := testkit.StockClient(t, server.Endpoint).List("d/**")
	for _, write := range acknowledged {
		if _, found := slices.BinarySearch(stored, write); !found {
			t.Errorf("lost %s", write)
		}
	}
}

func TestWriteThatNoStorageCoversIsAnError(t *testing.T) {
	t.Parallel()
	server := testkit.Serve(t, "--store", "d/**")
	write := testkit.Query{Selector: "elsewhere/k?_op=put;_acks=1", Payload: []byte("v")}
	expectError(t, testkit.StockClient(t, server.Endpoint).Query(write), "elsewhere/k")
}

// A node cannot tell a system clock that was set back from its own clock having
// run ahead. The test causes the second, since the first needs privileges.
func TestRestartWithTheClockBehindIssuesNoOlderTimestamp(t *testing.T) {
	t.Parallel()
	server := testkit.NewVarve(t, testkit.Storage("store", "t/**", testkit.Config{"volume": "pebble"}))
	server.Env = []string{"UHLC_MAX_DELTA_MS=7200000"}
	server.Start()
	client := testkit.StockClient(t, server.Endpoint)
	inAnHour := testkit.Stamp(time.Now().Add(time.Hour))
	client.Send(testkit.Sample{Key: "t/tick", Timestamp: inAnHour})
	putAcked(t, client, "t/k", "before")
	before := client.Get("t/k")[0].Timestamp
	if before.Before(inAnHour) {
		t.Fatalf("stamped %v, so the clock did not run ahead to %v", before, inAnHour)
	}

	server.Kill()
	server.Env = nil
	server.Start()
	client = testkit.StockClient(t, server.Endpoint)
	client.Put("t/new", "after")
	if after := client.Get("t/new")[0].Timestamp; !before.Before(after) {
		t.Errorf("stamped %v after the restart, and %v before it", after, before)
	}
	client.Put("t/k", "after")
	expectList(t, client, "t/k", "t/k=after")
}
