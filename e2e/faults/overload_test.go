package faults

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/soak"
	"github.com/varve-io/varve/internal/testkit"
)

// Each round is a burst from a blocking publisher, a subscriber and an HTTP
// reader that never read, and connections that open and die, while another
// client's gets must answer.
func TestOverloadLeavesNothingBehind(t *testing.T) {
	s := testkit.Serve(t, "--store", "k/**", "--retention", "5s")
	publisher, c := dial(t, s)
	defer publisher.Close()
	readerSession, reader := dial(t, s)
	defer readerSession.Close()
	must.Get(c.Put(t.Context(), "k/probe", []byte("here"), 1))
	const goroutines, files, heap = "go_goroutines", "process_open_fds", "process_resident_memory_bytes"
	idleGoroutines, idleFiles := metric(t, s, goroutines), metric(t, s, files)

	var resident []float64
	sent, value := 1, noise(1024)
	for end := time.Now().Add(soak.Size(0, 30*time.Minute)); len(resident) == 0 || time.Now().Before(end); {
		frozen := testkit.StockClient(t, s.Endpoint)
		frozen.Subscribe("k/**")
		frozen.Sync()
		frozen.Process.Signal(syscall.SIGSTOP)
		deaf := must.Get(net.Dial("tcp", s.URL[len("http://"):]))
		must.Get(fmt.Fprint(deaf, "GET /k/** HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n"))
		var load sync.WaitGroup
		load.Go(func() {
			for i := range 100_000 {
				if err := publisher.Put(fmt.Sprint("k/", i%5000), value); err != nil {
					t.Errorf("a blocking publisher was refused: %v", err)
					return
				}
				sent++
			}
		})
		load.Go(func() {
			for i := range 1000 {
				if conn, err := net.Dial("tcp", s.Address); err == nil {
					_, _ = conn.Write(noise(i % 40))
					_ = conn.Close()
				}
			}
		})
		for range 100 {
			if got := values(t, reader, "k/probe")["k/probe"]; got != "here" {
				t.Fatalf("a get under load gave %q", got)
			}
		}
		load.Wait()
		must.Get(c.Put(t.Context(), "k/probe", []byte("here"), 1))
		sent++
		resident = append(resident, metric(t, s, heap))
		frozen.Kill()
		must.Pass(t, deaf.Close())
		time.Sleep(soak.Size(0, 10*time.Second))
	}

	if merged := metric(t, s, "varve_storage_merged_events"); int(merged) < sent || metric(t, s, "varve_storage_dropped_events") > 0 {
		t.Errorf("%.0f of %d samples were stored", merged, sent)
	}
	if metric(t, s, "varve_transport_dropped_") == 0 {
		t.Error("what the frozen subscriber missed was not counted")
	}
	testkit.Eventually(t, func() error {
		// Pebble keeps its tables open, and a few goroutines for them.
		return errors.Join(atMost(goroutines, metric(t, s, goroutines), idleGoroutines+20), atMost(files, metric(t, s, files), idleFiles+60))
	})
	middle, last := resident[len(resident)/2], resident[len(resident)-1]
	t.Logf("%d rounds; resident %.0f MiB halfway and %.0f MiB at the end; goroutines %.0f to %.0f; files %.0f to %.0f",
		len(resident), middle/(1<<20), last/(1<<20), idleGoroutines, metric(t, s, goroutines), idleFiles, metric(t, s, files))
	must.Pass(t, atMost("resident memory", last, min(1<<30, 1.5*middle)))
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
