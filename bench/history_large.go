package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"time"

	"github.com/varve-io/varve/internal/rig"
)

const smallArchive side = "varve at 1M"

var (
	withinTwice    = goal{peer: smallArchive, ratio: 0.5}
	underHalfGiB   = goal{limit: 512 << 20}
	archiveMinute  = newRow("archive-minute", "One stream's minute, in 50M samples", inSeconds, withinTwice)
	archiveLast    = newRow("archive-last", "`_last=10`, in 50M samples", inSeconds, withinTwice)
	archiveAt      = newRow("archive-at", "`_at`, in 50M samples", inSeconds, withinTwice)
	archiveIngest  = newRow("archive-ingest", "History ingest, sustained to 50M samples", perSecond, goal{})
	archiveWriting = newRow("archive-ingest-peak", "Peak resident memory, ingesting 50M samples", inBytes, underHalfGiB)
	archiveExport  = newRow("archive-export", "`varve export` of 50M samples", perSecond, goal{})
	archiveReading = newRow("archive-export-peak", "Peak resident memory, exporting 50M samples", inBytes, underHalfGiB)
)

func init() {
	register(&scenario{
		name: "archive", order: 61, sides: []side{varve}, maxRounds: 1, run: runArchive,
		rows: []*row{archiveMinute, archiveLast, archiveAt, archiveIngest, archiveWriting, archiveExport, archiveReading},
	})
}

func runArchive(t *trial) {
	small := max(t.size(1_000_000), 200*streams)
	large := max(t.size(50_000_000), 2*small)
	server := t.store(t.onDisk(keepHistory))
	archive(t, server, 0, small)
	askArchive(t, server, smallArchive, small)

	t.record(archiveIngest, archive(t, server, small, large))
	t.record(archiveWriting, figure{Value: t.peakResident(server.Process)})
	askArchive(t, server, varve, large)

	if t.wants(archiveExport, archiveReading) {
		t.check(server.Stop()) // a new process has a new peak
		t.check(server.Start())
		exportArchive(t, server, large)
	}
}

// askArchive asks random streams about the middle of their history.
func askArchive(t *trial, server *rig.Server, as side, samples int) {
	t.settle(server.Process)
	middle := streamsStart.Add(time.Duration(samples/streams/2) * time.Second)
	from, to := middle.Format(time.RFC3339), middle.Add(time.Minute).Format(time.RFC3339)
	for _, q := range []struct {
		row        *row
		parameters string
		replies    int
	}{
		{archiveMinute, fmt.Sprintf("_time=[%s..%s[", from, to), 60},
		{archiveLast, "_last=10", 10},
		{archiveAt, "_at=" + from, 1},
	} {
		if t.wants(q.row) {
			t.recordAs(as, q.row, t.latency(server, readings, args{"parameters": q.parameters, "replies": q.replies, "check": 10}))
		}
	}
}

type lineCounter struct{ lines int }

func (c *lineCounter) Write(p []byte) (int, error) {
	c.lines += bytes.Count(p, []byte("\n"))
	return len(p), nil
}

func exportArchive(t *trial, server *rig.Server, samples int) {
	program, err := rig.Varve()
	t.check(err)
	var output lineCounter
	cmd := exec.Command(program, "export", "b/a/**", "--history", "-e", server.Endpoint)
	cmd.Stdout = &output
	var clientPeak float64
	f := t.timed(func() int {
		client := t.start(cmd)
		for ; client.Running(); time.Sleep(20 * time.Millisecond) {
			peak, _ := client.Memory("VmHWM:") // fails once it has ended
			clientPeak = max(clientPeak, peak)
		}
		if client.Wait() != nil || output.lines != samples {
			t.failf("exported %d of %d samples, and ended with %v\n%s", output.lines, samples, cmd.ProcessState, &client.Log)
		}
		return samples
	}, server.Process)
	f.ClientCPU = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds() / float64(samples)
	t.record(archiveExport, f)
	t.record(archiveReading, figure{Value: t.peakResident(server.Process) + clientPeak, Note: "server and command together"})
}
