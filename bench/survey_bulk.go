package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/server/status"
)

func (s *site) load(string) (float64, work) {
	_, o := s.put(s.server, s.series(), args{"count": s.samples})
	if !isSpooled(s.surveyCase) {
		s.settle(s.server.Process)
	}
	s.loading = o.Seconds
	return o.Seconds, s.storing(s.samples)
}

// upload adds to the ingest, during which uploads begin, the time of a stop,
// which sends the service what is in the spool without waiting for the next
// interval, and of the rest after a new start.
func (s *site) upload(string) (float64, work) {
	took := s.clock(func() error {
		s.check(s.server.Stop())
		s.check(s.server.Start())
		return s.server.Await(5*time.Minute, func() bool { return spoolIsEmpty(s.trial, s.server) })
	})
	s.check(s.session.Close())
	s.session = s.connect(s.server)
	s.client = client.New(s.session, rig.Patience)
	least := s.moving(s.samples)
	least.starts = 1
	return s.loading + took.Seconds(), least
}

func (s *site) expectLines(want int) {
	if got := bytes.Count(s.output.Bytes(), []byte("\n")); got != want {
		s.failf("%d lines, not %d", got, want)
	}
}

func (s *site) table(string) (float64, work) {
	seconds := s.median(func(int) time.Duration { return s.command(s.server, nil, "get", everything) })
	s.expectLines(1 + s.keys)
	return seconds, s.sending(s.keys)
}

func (s *site) status(way string) (float64, work) {
	seconds := s.median(func(int) time.Duration {
		if way == byREST {
			return s.request(http.MethodGet, "@varve/status", nil)
		}
		return s.command(s.server, nil, "status")
	})
	if !strings.Contains(s.output.String(), stored) {
		s.failf("the storage is missing from %s", &s.output)
	}
	return seconds, work{trips: 1}
}

func (s *site) export(way, format string) (float64, work) {
	seconds := s.median(func(int) time.Duration {
		if way == byREST {
			return s.request(http.MethodGet, everything+"?_time=[..];_format="+format, nil)
		}
		return s.command(s.server, nil, "export", everything, "--history", "--format", format)
	})
	if got := bytes.Count(s.output.Bytes(), []byte("b/a/")); got < s.samples || format == "jsonl" && s.checkEntries(read{}) != s.samples {
		s.failf("the export has about %d of %d samples", got, s.samples)
	}
	s.check(os.WriteFile(filepath.Join(s.scratch, format), s.output.Bytes(), 0o600))
	return seconds, s.sending(s.samples)
}

// file returns the path of an earlier feature's file, and makes it if that did not run.
func (s *site) file(name string, create func()) string {
	path := filepath.Join(s.scratch, name)
	if _, err := os.Stat(path); err != nil {
		create()
	}
	return path
}

// expectCopy checks that another server holds the series, and ends that server.
func (s *site) expectCopy(other *rig.Server) {
	own := s.client
	s.client = client.New(s.connect(other), rig.Patience)
	s.get(byGo, read{expr: s.group(9), parameters: "_time=[..]", replies: s.fan * s.versions})
	s.get(byGo, s.current("", "", 1))
	s.client = own
	other.Kill()
}

func (s *site) importFile(format string) (float64, work) {
	file, empty := s.file(format, func() { s.export(byCLI, format) }), s.another(s.volume)
	took := s.command(empty, nil, "import", file)
	s.expectCopy(empty)
	return took.Seconds(), s.storing(s.samples)
}

func (s *site) backup(string) (float64, work) {
	least := s.sending(s.samples)
	least.syncs, least.stored = 1, least.sent
	return s.command(s.server, nil, "backup", filepath.Join(s.scratch, "backup")).Seconds(), least
}

// restore goes to Pebble, whatever the volume was.
func (s *site) restore(string) (float64, work) {
	file, target := s.file("backup", func() { s.backup(byCLI) }), s.another("pebble")
	target.Kill()
	s.check(os.RemoveAll(target.Data))
	took := s.command(target, nil, "restore", file, "--data", target.Data, "-c", filepath.Join(target.Dir, "config.json"))
	s.check(target.Start())
	s.expectCopy(target)
	least := s.storing(s.samples)
	least.trips, least.sent = 0, 0
	return took.Seconds(), least
}

// stream sends samples that no storage takes through the node to a subscriber.
func (s *site) stream(way string) (float64, work) {
	n, key, value := s.burst(), "live/"+way, s.value(0)
	wait := s.subscribe(way, key, n)
	return s.clock(func() error {
		for range n {
			s.check(s.session.Put(key, value))
		}
		return wait()
	}).Seconds(), work{trips: 1, read: n, sent: 2 * n * (len(key) + s.valueSize)}
}

// replicate starts a second replica on Pebble, unless there is one, and returns
// how long it took to have every sample and to count in quorums.
func (s *site) replicate() time.Duration {
	if s.replica != nil {
		return 0
	}
	took := s.clock(func() error {
		s.replica = s.another("pebble", rig.Connect(s.server.Endpoint))
		return rig.Poll(rig.Patience, func() error {
			var node status.Node
			s.check(json.Unmarshal([]byte(s.fetch(http.MethodGet, s.replica.URL+"/@varve/status", "")), &node))
			if held := node.Storages[0]; max(held.Keys, held.HistoryEvents) < int64(s.samples) {
				return fmt.Errorf("the replica has %+v", held.Status)
			}
			_, err := s.client.Put(context.Background(), probeKey, nil, 2)
			return err
		})
	})
	s.settle(s.replica.Process)
	return took
}

func (s *site) newReplica(string) (float64, work) {
	least := s.moving(s.samples)
	least.starts, least.syncs = 1, 2
	return s.replicate().Seconds(), least
}

func (s *site) verify(string) (float64, work) {
	s.replicate()
	took := s.command(s.server, nil, "verify")
	var events int
	if _, err := fmt.Sscanf(s.output.String(), stored+": %d events on 2 replicas, 0 different", &events); err != nil || events < s.samples {
		s.failf("verify says %s", &s.output)
	}
	return took.Seconds(), work{trips: 2, read: 2 * s.samples, copied: 2 * s.bytesOf(s.samples)}
}
