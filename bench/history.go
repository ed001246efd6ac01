package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/varve-io/varve/internal/rig"
)

// The archive rows use streams of 128-byte JSON readings, one a second each.
const streams = 1000

var (
	keepHistory = rig.Config{"history": "all"}
	// streamsStart leaves room for 50M samples before the present.
	streamsStart = time.Now().Add(-15 * time.Hour).Truncate(time.Hour).UTC()
	readings     = args{
		"key": "b/a/{i}", "keys": streams, "json": true,
		"start": streamsStart.UnixNano(), "step": int64(time.Second / streams),
	}
)

var historyIngest = newRow("history-ingest", "History ingest on Pebble, synced", perSecond, goal{peer: natsStream, ratio: 2})

func init() {
	register(&scenario{name: "history", order: 60, sides: []side{varve, natsStream}, rows: []*row{historyIngest}, run: func(t *trial) {
		count := t.size(1_000_000)
		if t.side == natsStream {
			t.record(historyIngest, natsStreamIngest(t, readings, count))
			return
		}
		t.record(historyIngest, archive(t, t.store(t.onDisk(keepHistory)), 0, count))
	}})
}

// archive adds readings to varve until it has been sent total, and checks that
// it holds that many.
func archive(t *trial, server *rig.Server, from, total int) figure {
	f, _ := t.ingest(server, readings, args{"from": from, "count": total - from})
	expectSamples(t, server, total)
	return f
}

func expectSamples(t *trial, server *rig.Server, want int) {
	var counts []struct{ Value int }
	kept := 0
	for digit := range 10 { // in parts, since one query has ten seconds
		answer := t.fetch(http.MethodGet, fmt.Sprintf("%s/b/a/$*%d?_agg=count", server.URL, digit), "")
		if err := json.Unmarshal([]byte(answer), &counts); err != nil {
			t.failf("%w in %.500s", err, answer)
		}
		for _, count := range counts {
			kept += count.Value
		}
	}
	if kept != want {
		t.failf("the archive holds %d of %d samples", kept, want)
	}
}
