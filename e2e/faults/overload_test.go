package faults

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/soak"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
)

var overloadTime = flag.Duration("overload", soak.Size(0, 30*time.Minute), "how long the overload goes on")

// The gauges that must stay flat.
const (
	goroutines = "go_goroutines"
	files      = "process_open_fds"
	resident   = "process_resident_memory_bytes"
	heapGoal   = "go_memstats_next_gc_bytes" // which follows the live heap
)

// Each round has bursts from a blocking publisher, into Pebble and into an
// InfluxDB that has stalled; a subscriber and an HTTP reader that never read;
// and 1,000 connections that open and die. Another client's gets must answer.
func TestOverloadLeavesNothingBehind(t *testing.T) {
	site := testkit.NewSite(t, "influxdb")
	s := testkit.StartVarve(t, site.Config,
		testkit.Storage("s", "k/**", testkit.Config{"volume": "pebble", "history": "all", "retention/max_age": "5s", "replication": testkit.Config{}}),
		testkit.Storage("slow", "slow/**", testkit.Config{"volume": site.Volume}))
	publisher, c := dial(t, s)
	defer publisher.Close()
	readerSession, reader := dial(t, s)
	defer readerSession.Close()
	must.Get(c.Put(t.Context(), "k/probe", []byte("here"), 1))
	idleGoroutines, idleFiles := metric(t, s, goroutines), metric(t, s, files)

	seen, sent, rounds := map[string][]float64{}, 1, 0
	for end := time.Now().Add(*overloadTime); rounds == 0 || time.Now().Before(end); rounds++ {
		site.Relay.Stall()
		release := stopReading(t, s)
		var load sync.WaitGroup
		load.Go(func() { sent += flood(t, publisher) })
		load.Go(func() { openAndDie(t, s) })
		for done := doneWith(&load); !done(); time.Sleep(5 * time.Millisecond) {
			if got := values(t, reader, "k/probe")["k/probe"]; got != "here" {
				t.Fatalf("a get under load gave %q", got)
			}
		}
		must.Get(c.Put(t.Context(), "k/probe", []byte("here"), 1))
		sent++
		seen[resident], seen[heapGoal] = append(seen[resident], metric(t, s, resident)), append(seen[heapGoal], metric(t, s, heapGoal))
		if metric(t, s, "varve_storage_spool_events") == 0 {
			t.Error("what waits for the stalled service is not shown")
		}
		release()
		site.Relay.Heal()
		testkit.Eventually(t, func() error {
			// Pebble keeps its tables open, and a few goroutines for them.
			return errors.Join(atMost("the spool", metric(t, s, "varve_storage_spool_events"), 0),
				atMost(goroutines, metric(t, s, goroutines), idleGoroutines+30), atMost(files, metric(t, s, files), idleFiles+60))
		})
		time.Sleep(min(*overloadTime, 5*time.Second))
		seen[goroutines], seen[files] = append(seen[goroutines], metric(t, s, goroutines)), append(seen[files], metric(t, s, files))
	}

	if merged := metric(t, s, "varve_storage_merged_events"); int(merged) != sent || metric(t, s, "varve_storage_dropped_events") > 0 {
		t.Errorf("%.0f of %d samples were stored", merged, sent)
	}
	if metric(t, s, "varve_transport_dropped_stalled")+metric(t, s, "varve_http_stalled") == 0 {
		t.Error("what those who never read have missed was not counted")
	}
	must.Pass(t, atMost(resident, slices.Max(seen[resident]), 1<<30))
	t.Logf("%d rounds, %d samples; at the start %.0f goroutines and %.0f files", rounds, sent, idleGoroutines, idleFiles)
	for name, slack := range map[string]float64{goroutines: 3, files: 8, resident: 64 << 20, heapGoal: 64 << 20} {
		// The first quarter fills the caches. Garbage comes and goes; a leak raises the floor.
		early, late := slices.Min(seen[name][rounds/4:rounds/2+1]), slices.Min(seen[name][rounds*3/4:])
		t.Logf("%s: at least %.0f in the second quarter, %.0f in the last, at most %.0f", name, early, late, slices.Max(seen[name]))
		if late > early+slack {
			t.Errorf("%s is not flat: %.0f", name, seen[name])
		}
	}
}

func doneWith(group *sync.WaitGroup) func() bool {
	var done atomic.Bool
	go func() {
		group.Wait()
		done.Store(true)
	}()
	return done.Load
}

// stopReading subscribes a stock client and an HTTP client that read nothing.
func stopReading(t *testing.T, s *testkit.Server) (release func()) {
	frozen := testkit.StockClient(t, s.Endpoint)
	frozen.Subscribe("k/**")
	frozen.Sync()
	frozen.Process.Signal(syscall.SIGSTOP)
	deaf := must.Get(net.Dial("tcp", s.URL[len("http://"):]))
	must.Get(fmt.Fprint(deaf, "GET /k/** HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n"))
	return func() {
		frozen.Kill()
		must.Pass(t, deaf.Close())
	}
}

func flood(t *testing.T, publisher *netcore.Session) (sent int) {
	for value := noise(1024); sent < 100_000; sent++ {
		key := fmt.Sprint("k/", sent%5000)
		if sent%100 == 0 {
			key = fmt.Sprint("slow/", sent%5000)
		}
		if err := publisher.Put(key, value); err != nil {
			t.Errorf("a blocking publisher was refused: %v", err)
			break
		}
	}
	return sent
}

// openAndDie has 1,000 connections open at once, and cuts them all. Half are
// sessions that have declared something, and half never finish a handshake.
func openAndDie(t *testing.T, s *testkit.Server) {
	link := must.Get(rig.NewRelay(s.Address))
	var open []io.Closer
	defer func() {
		link.Close()
		for _, connection := range open {
			_ = connection.Close() // its link is gone
		}
	}()
	config := netcore.DefaultConfig(netcore.Client)
	config.Connect, config.Scouting.Multicast.Enabled, config.Logger = []string{link.Endpoint}, false, slog.New(slog.DiscardHandler)
	for i := range 500 {
		session, err := netcore.Open(t.Context(), config)
		if err == nil {
			open = append(open, session)
			_, err = session.Subscribe(fmt.Sprint("idle/", i), func(*netcore.Sample) {})
		}
		if err != nil {
			t.Errorf("session %d: %v", i, err)
			return
		}
	}
	for i := range 500 {
		if conn, err := net.Dial("tcp", s.Address); err == nil {
			_, _ = conn.Write(noise(i % 40))
			open = append(open, conn)
		}
	}
}

func TestAHugeValueComesBack(t *testing.T) {
	s := testkit.Serve(t, "--store", "k/**", "--history")
	value := noise(soak.Size(32<<20, 256<<20))
	session, c := dial(t, s)
	must.Get(c.Put(t.Context(), "k/huge", value, 1))
	must.Pass(t, session.Close())
	t.Logf("resident after the put: %.0f MiB", metric(t, s, "process_resident_memory_bytes")/(1<<20))
	s.Kill()
	s.Start()
	session, c = dial(t, s)
	defer session.Close()
	for _, selector := range []string{"k/huge", "k/**?_time=[..]"} {
		if !bytes.Equal([]byte(values(t, c, selector)["k/huge"]), value) {
			t.Errorf("%s gave other bytes", selector)
		}
	}
}

func TestABackupThatMakesProgressDoesNotTimeOut(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--store", "k/**")
	fill(t, s, 80_000)
	slow := testkit.StartRelay(t, s.Address)
	slow.Throttle(2_000_000)
	expectExit(t, s.CLI("backup", filepath.Join(t.TempDir(), "backup"), "-e", slow.Endpoint, "--timeout", "3s"), 0, "100 events")
}
