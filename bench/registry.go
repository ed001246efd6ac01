package main

import (
	"github.com/varve-io/varve/internal/rig"
)

// registry is the rows of a storage that holds the latest values of 1,000 by
// 1,000 keys.
type registry struct {
	storage func(t *trial, settings ...rig.Config) rig.Config

	ingest, resident, get, prefix, suffix, scan, restGet, restPut, busyGet *row
}

func init() {
	registerRegistry("memory", "in memory", 10, (*trial).inMemory, 0, goal{peer: zenohd, ratio: 3}, goal{peer: zenohd, ratio: 2})
	registerRegistry("disk", "on disk", 20, (*trial).onDisk, 2, goal{peer: zenohd, ratio: 2}, goal{peer: zenohd})
}

func registerRegistry(name, where string, order int, storage func(*trial, ...rig.Config) rig.Config, maxRounds int, ingest, resident goal) {
	var rows []*row
	add := func(suffix, work string, u unit, g goal, more ...goal) *row {
		rows = append(rows, newRow(name+"-"+suffix, work+", "+where, u, g, more...))
		return rows[len(rows)-1]
	}
	r := &registry{
		storage:  storage,
		ingest:   add("ingest", "Ingest of 1M keys", perSecond, ingest),
		resident: add("resident", "Resident memory, 1M keys", inBytes, resident),
		get:      add("get", "Point gets, 64 in flight", perSecond, goal{peer: zenohd, ratio: 2, cpu: 3}, goal{peer: ceiling}),
		prefix:   add("wildcard-prefix", "`a/7/*`, 1,000 of 1M keys", inSeconds, goal{peer: zenohd, ratio: 100}),
		suffix:   add("wildcard-suffix", "`a/*/7`, 1,000 of 1M keys", inSeconds, goal{peer: zenohd, ratio: 100}),
		scan:     add("scan", "Scan of 1M keys", inSeconds, goal{peer: zenohd, ratio: 3}, goal{peer: ceiling}),
		restGet:  add("rest-get", "REST gets, 64 connections", perSecond, goal{peer: zenohd, ratio: 2}, goal{peer: ceiling}),
		restPut:  add("rest-put", "REST puts, 64 connections", perSecond, goal{peer: zenohd, ratio: 2}, goal{peer: ceiling}),
		busyGet:  add("busy-get", "p99 of a point get during ingest and a scan", inSeconds, goal{peer: zenohd, ratio: 10}),
	}
	register(&scenario{name: name, order: order, sides: []side{varve, zenohd, ceiling}, rows: rows, maxRounds: maxRounds, run: r.run})
}

// grid is a series over keys "b/a/0/0" to "b/a/N/999".
func grid(keys int) args { return args{"key": "b/a/{hi}/{lo}", "keys": keys} }

// scanSeconds is how long a wildcard is asked for again and again.
const scanSeconds = 2

func (t *trial) pointGets() args { return args{"inflight": 64, "replies": 1, "seconds": t.seconds(3)} }

func (r *registry) run(t *trial) {
	keys := max(t.size(1_000_000), 8000)
	series := grid(keys)
	if t.side == ceiling {
		r.runCeiling(t, series, keys)
		return
	}
	server := t.store(r.storage(t))

	f, _ := t.ingest(server, series, args{"count": keys})
	t.record(r.ingest, f)
	t.settle(server.Process)
	t.record(r.resident, figure{Value: t.resident(server.Process)})

	t.rate(r.get, server, "get", series, t.pointGets())
	for _, wildcard := range []struct {
		row     *row
		query   string
		replies int
	}{
		{r.prefix, "b/a/7/*", 1000},
		{r.suffix, "b/a/*/7", keys / 1000},
		{r.scan, "b/a/**", keys},
	} {
		// Even unwanted, the scan runs once: it shows that the ingest lost no key.
		if t.wants(wildcard.row) || wildcard.row == r.scan && t.wants(r.ingest) {
			t.record(wildcard.row, t.latency(server, series, args{"query": wildcard.query, "replies": wildcard.replies, "check": 16, "seconds": t.seconds(scanSeconds)}))
		}
	}
	if t.wants(r.restGet) {
		t.record(r.restGet, restGets(t, server, keys))
	}
	if t.wants(r.busyGet) {
		t.record(r.busyGet, busyGets(t, server, series, keys))
	}
	if t.wants(r.restPut) {
		t.record(r.restPut, restPuts(t, server, keys))
	}
}

// busyGets asks for 500 keys a second, whether or not earlier answers have
// come, while one client rewrites the keys at full rate and another scans them.
func busyGets(t *trial, server *rig.Server, series args, keys int) figure {
	during := args{"seconds": t.seconds(3)}
	loads := []*load{
		t.prepare(server, "put", series, during, args{"from": keys}),
		t.prepare(server, "get", series, during, args{"query": "b/a/**", "replies": keys, "check": 64}),
		t.prepare(server, "get", series, during, args{"rate": 500, "inflight": 10_000, "replies": 1}),
	}
	for _, l := range loads {
		l.begin()
	}
	var last outcome
	for _, l := range loads {
		last = l.wait()
		l.end()
	}
	t.settle(server.Process)
	return figure{Value: last.P99}
}
