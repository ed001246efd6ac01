package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/server/status"
)

var (
	influxIngest = newRow("influxdb-ingest", "History ingest into InfluxDB", perSecond, goal{peer: zenohd, ratio: 10})
	s3Ingest     = newRow("s3-ingest", "History ingest into S3", perSecond, goal{peer: zenohd, ratio: 10})
	s3Packing    = newRow("s3-packing", "Samples in an S3 history object", howMany, goal{limit: 10_000})
)

func init() {
	register(&scenario{name: "influxdb", order: 62, sides: []side{varve, zenohd}, rows: []*row{influxIngest}, maxRounds: 2, run: runInflux})
	register(&scenario{name: "s3", order: 63, sides: []side{varve, zenohd}, rows: []*row{s3Ingest, s3Packing}, maxRounds: 2, run: runS3})
}

// onService starts a server with a storage on the service. zenohd cannot
// replicate a history, so neither side replicates.
func onService(t *trial, service *rig.Service, backend string, volume rig.Config, settings ...rig.Config) *rig.Server {
	if t.side == zenohd {
		_, err := rig.Tool("peer/libzenoh_backend_"+backend+".so", "peer-services")
		t.check(err)
	}
	settings = append(settings, rig.Config{"volume": rig.Merge(rig.Config{"id": backend}, volume)})
	return t.store(
		rig.Config{"plugins/storage_manager/volumes/" + backend + "/url": service.URL},
		rig.Storage("bench", stored, settings...))
}

func runInflux(t *trial) {
	service := t.service(rig.NewInfluxDB, "INFLUXDB_MONITOR_STORE_ENABLED=false")
	server := onService(t, service, "influxdb", rig.Config{"db": "bench", "create_db": true})
	if t.side == varve {
		t.record(influxIngest, uploadByVarve(t, server, service, t.size(500_000)))
		return
	}
	f, perStream := uploadByZenohd(t, server, service)
	t.run(server, "get", readings, args{"keys": fewStreams, "count": fewStreams, "parameters": "_time=[..]", "replies": perStream})
	t.record(influxIngest, f)
}

func runS3(t *trial) {
	service := t.service(rig.NewS3)
	bucket := rig.Config{"bucket": "bench", "private/access_key": rig.S3AccessKey, "private/secret_key": rig.S3SecretKey}
	if t.side == zenohd {
		f, _ := uploadByZenohd(t, onService(t, service, "s3", bucket), service)
		f.Note += ", latest values only"
		t.record(s3Ingest, f)
		return
	}
	count := t.size(2_000_000)
	t.record(s3Ingest, uploadByVarve(t, onService(t, service, "s3", bucket, keepHistory), service, count))
	// The test server keeps each object as a file.
	objects := t.files(filepath.Join(service.Dir, "data", "bench", ".varve", "history"), "")
	t.record(s3Packing, figure{Value: float64(count) / float64(len(objects))})
}

// fewStreams spares zenohd's backends, which make a request or two per sample,
// the minutes that they need to create 1,000 series.
const fewStreams = 20

// uploadByZenohd sends ever larger batches until one takes a few seconds, and
// returns the figure of that one, and how many samples each stream has.
func uploadByZenohd(t *trial, server *rig.Server, service *rig.Service) (f figure, perStream int) {
	few, written := args{"keys": fewStreams, "timeout": 60}, 0
	for count := fewStreams; ; count *= 2 {
		var o outcome
		f, o = t.prepare(server, "put", readings, few, args{"from": written, "count": count}).measure(server.Process, service.Process)
		if written += count; count > fewStreams && o.Seconds > t.seconds(2) {
			break
		}
	}
	t.run(server, "get", readings, few, args{"written": written, "count": fewStreams, "replies": 1})
	f.Note = fmt.Sprint(fewStreams, " streams")
	return f, written / fewStreams
}

// uploadByVarve stops the clock when the spool is empty: the service has it all.
func uploadByVarve(t *trial, server *rig.Server, service *rig.Service, count int) figure {
	put := t.prepare(server, "put", readings, args{"count": count, "sync": probeKey})
	f := t.timed(func() int {
		put.begin()
		put.wait()
		t.check(server.Await(5*time.Minute, func() bool { return spoolIsEmpty(t, server) }))
		return count
	}, server.Process, service.Process)
	put.end()
	expectSamples(t, server, count)
	t.run(server, "get", readings, args{"count": 20, "parameters": "_time=[..]", "replies": count / streams})
	return f
}

func spoolIsEmpty(t *trial, server *rig.Server) bool {
	var node status.Node
	t.check(json.Unmarshal([]byte(t.fetch(http.MethodGet, server.URL+"/@varve/status", "")), &node))
	return node.Storages[0].Spool.PendingEvents == 0
}
