package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/rig"
)

// InfluxDB can hold a reading as text, which gives the payload back as it was,
// or as a typed field for each of its members.
const (
	influxAsZenohd side = "InfluxDB as zenohd fills it"
	influxTyped    side = "InfluxDB with typed fields"
)

var footprintRow = newRow("history-disk", "Disk space for 1M samples", inBytes,
	goal{peer: influxAsZenohd, ratio: 2}, goal{peer: influxTyped, ratio: 2})

func init() {
	register(&scenario{
		name: "footprint", order: 64, sides: []side{varve, influxAsZenohd, influxTyped},
		rows: []*row{footprintRow}, maxRounds: 1, run: runFootprint,
	})
}

func runFootprint(t *trial) {
	count := t.size(1_000_000)
	switch t.side {
	case influxAsZenohd:
		t.record(footprintRow, influxFootprint(t, count, appendZenohdPoint))
	case influxTyped:
		t.record(footprintRow, influxFootprint(t, count, appendTypedPoint))
	default:
		server := t.store(t.onDisk(keepHistory))
		archive(t, server, 0, count)
		// A restart turns the log into tables, as InfluxDB's side waits for.
		t.check(server.Stop())
		t.check(server.Start())
		t.settle(server.Process)
		t.check(server.Stop())
		t.record(footprintRow, figure{Value: t.diskBytes(server.Data, "")})
	}
}

// influxFootprint counts the data files alone, packed in one pass.
func influxFootprint(t *trial, count int, appendPoint func(*bytes.Buffer, printed) error) figure {
	service := t.service(rig.NewInfluxDB, "INFLUXDB_MONITOR_STORE_ENABLED=false",
		"INFLUXDB_DATA_CACHE_MAX_MEMORY_SIZE=4g", "INFLUXDB_DATA_CACHE_SNAPSHOT_MEMORY_SIZE=4g",
		"INFLUXDB_DATA_CACHE_SNAPSHOT_WRITE_COLD_DURATION=3s")
	t.fetch(http.MethodPost, service.URL+"/query?q=CREATE+DATABASE+bench", "")
	var lines bytes.Buffer
	write := func() {
		t.fetch(http.MethodPost, service.URL+"/write?db=bench", lines.String())
		lines.Reset()
	}
	for s := range t.samples(readings, count) {
		if lines.Len() > 4<<20 {
			write()
		}
		t.check(appendPoint(&lines, s))
	}
	write()
	t.check(service.Await(rig.Patience, func() bool { return t.diskBytes(service.Dir, ".wal") == 0 }))
	return figure{Value: t.diskBytes(service.Dir, ".tsm")}
}

var (
	clockID        = hlc.NewID()
	fieldTextQuote = strings.NewReplacer(`"`, `\"`, `\`, `\\`)
)

func appendZenohdPoint(b *bytes.Buffer, s printed) error {
	nanos, err := strconv.ParseInt(string(s.nanos), 10, 64)
	stamp := hlc.Timestamp{Time: hlc.FromTime(time.Unix(0, nanos)), ID: clockID}
	fmt.Fprintf(b, `%s,kind=PUT timestamp="%s",encoding_prefix=5i,encoding_suffix="application/json",base64=false,value="%s" %d`+"\n",
		s.key, stamp, fieldTextQuote.Replace(string(s.value)), nanos)
	return err
}

func appendTypedPoint(b *bytes.Buffer, s printed) error {
	var r struct {
		Seq                      int
		Level, Temperature, X, Y float64
		State, Site              string
	}
	err := json.Unmarshal(s.value, &r)
	fmt.Fprintf(b, "reading,key=%s seq=%di,level=%g,temperature=%g,x=%g,y=%g,state=%q,site=%q %s\n",
		s.key, r.Seq, r.Level, r.Temperature, r.X, r.Y, r.State, r.Site, s.nanos)
	return err
}
