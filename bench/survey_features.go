package main

import (
	"fmt"

	"github.com/varve-io/varve/backends"
)

// feature is something that users do.
type feature struct {
	name    string
	ways    []string
	applies func(surveyCase) bool // nil for always
	// prepares says that later features need it, so it runs even if unwanted.
	prepares bool
	run      func(s *site, way string) (seconds float64, least work)
}

var (
	anyWay  = []string{byGo, byZenoh, byREST, byCLI}
	onlyCLI = []string{byCLI}
)

func isLatest(c surveyCase) bool { return !hasHistory(c) }
func isSpooled(c surveyCase) bool {
	return c.volume == "fs" || c.volume == "influxdb" || c.volume == "s3"
}

func hasJSONHistory(c surveyCase) bool { return hasJSON(c) && hasHistory(c) }

// features run in this order: reads while the series is as it was loaded, then
// writes that keep every key, then those that do not.
var features = []feature{
	{name: "ingest", ways: []string{byZenoh}, prepares: true, run: (*site).load},
	{name: "upload", ways: []string{byZenoh}, applies: isSpooled, prepares: true, run: (*site).upload},

	reading("get", nil, func(s *site) (read, int) { return s.current("", "", 1), 1 }),
	reading("wildcard-get", nil, func(s *site) (read, int) { return s.current(s.group(7), "", s.fan), s.groupSpan() }),
	reading("scan", nil, func(s *site) (read, int) { return s.current(everything, "", s.keys), s.keys }),
	reading("page", nil, func(s *site) (read, int) {
		n := min(100, s.keys/5)
		return s.current(everything, fmt.Sprintf("_limit=%d;_after=%s", n, s.key(0)), n), n
	}),
	reading("filter", hasJSON, func(s *site) (read, int) {
		first := s.samples - s.fan
		return read{expr: everything, parameters: fmt.Sprint("seq>=", first), replies: s.fan, first: first}, s.keys
	}),
	reading("time", hasHistory, func(s *site) (read, int) {
		from, n := s.versions/2, min(60, s.versions/4)
		return read{parameters: fmt.Sprintf("_time=[%s..%s[", timeOf(from), timeOf(from+n)), replies: n, first: from * s.keys, end: (from + n) * s.keys}, n
	}),
	reading("all-time", hasHistory, func(s *site) (read, int) {
		return read{expr: everything, parameters: "_time=[..]", replies: s.samples}, s.samples
	}),
	reading("at", hasHistory, func(s *site) (read, int) {
		next := s.versions / 2
		return read{expr: everything, parameters: "_at=" + timeOf(next), replies: s.keys, first: (next - 1) * s.keys, end: next * s.keys}, s.keys
	}),
	reading("last", hasHistory, func(s *site) (read, int) {
		return read{expr: everything, parameters: "_last=3", replies: 3 * s.keys, first: s.samples - 3*s.keys}, 3 * s.keys
	}),
	reading("aggregate", hasJSONHistory, func(s *site) (read, int) {
		return s.current(everything, "_agg=max;_field=seq", s.keys), s.samples
	}),
	{name: "table", ways: onlyCLI, run: (*site).table},
	{name: "status", ways: []string{byCLI, byREST}, run: (*site).status},
	{name: "export", ways: []string{byCLI, byREST}, run: func(s *site, way string) (float64, work) { return s.export(way, "jsonl") }},
	{name: "import", ways: onlyCLI, run: func(s *site, _ string) (float64, work) { return s.importFile("jsonl") }},
	{name: "export-csv", ways: []string{byCLI, byREST}, applies: isSmall, run: func(s *site, way string) (float64, work) { return s.export(way, "csv") }},
	{name: "import-csv", ways: onlyCLI, applies: isSmall, run: func(s *site, _ string) (float64, work) { return s.importFile("csv") }},
	{name: "backup", ways: onlyCLI, run: (*site).backup},
	{name: "restore", ways: onlyCLI, run: (*site).restore},
	{name: "subscribe", ways: []string{byGo, byREST, byCLI}, applies: isLatest, run: (*site).stream},

	{name: "new-replica", ways: []string{byZenoh}, run: (*site).newReplica},
	{name: "verify", ways: onlyCLI, run: (*site).verify},
	replicating(reading("complete-get", nil, func(s *site) (read, int) { return s.current("", "_complete=2", 1), 2 })),
	replicating(reading("complete-scan", nil, func(s *site) (read, int) { return s.current(everything, "_complete=2", s.keys), 2 * s.keys })),
	replicating(feature{name: "put-2-acks", ways: anyWay, run: func(s *site, way string) (float64, work) { return s.puts(way, 2) }}),

	{name: "put-1-ack", ways: anyWay, run: func(s *site, way string) (float64, work) { return s.puts(way, 1) }},
	{name: "publish", ways: []string{byGo, byREST, byCLI}, run: (*site).publish},
	updating("wildcard-put", backends.Put),
	updating("wildcard-delete", backends.Delete),
	updating("purge", backends.Purge),
	{name: "delete", ways: anyWay, run: (*site).deletes},
}

// isSmall spares the largest cases a second pass with another file format.
func isSmall(c surveyCase) bool { return c.keys <= 100_000 }

// current is a read of the newest values.
func (s *site) current(expr, parameters string, replies int) read {
	return read{expr: expr, parameters: parameters, replies: replies, first: s.samples - s.keys}
}

// groupSpan is how many keys must be looked at to find a group.
func (s *site) groupSpan() int {
	if s.shape.scattered {
		return s.keys
	}
	return s.fan
}

// reading is a get, which has to look at so many samples.
func reading(name string, applies func(surveyCase) bool, plan func(*site) (r read, looksAt int)) feature {
	return feature{name: name, ways: anyWay, applies: applies, run: func(s *site, way string) (float64, work) {
		r, looksAt := plan(s)
		return s.get(way, r), work{trips: 1, read: looksAt, sent: s.bytesOf(r.replies)}
	}}
}

// replicating runs f with a second replica, which is one more round trip away.
func replicating(f feature) feature {
	alone := f.run
	f.run = func(s *site, way string) (float64, work) {
		s.replicate()
		seconds, least := alone(s, way)
		least.trips++
		return seconds, least
	}
	return f
}

// storing is the work of taking samples in, and sending that of giving them out.
func (s *site) storing(n int) work {
	return work{trips: 1, syncs: 1, written: n, sent: s.bytesOf(n), stored: s.bytesOf(n)}
}

func (s *site) sending(n int) work { return work{trips: 1, read: n, sent: s.bytesOf(n)} }

func (s *site) moving(n int) work {
	least := s.storing(n)
	least.read = n
	return least
}
