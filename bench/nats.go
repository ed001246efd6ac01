package main

import (
	"bytes"
	"context"
	"iter"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/varve-io/varve/internal/rig"
)

// NATS runs with its defaults, which sync to disk every two minutes.
const (
	natsKV     side = "NATS KV"
	natsStream side = "JetStream"
)

// printed is a sample of the load client's, for servers that lack Zenoh.
type printed struct{ key, nanos, value []byte }

// samples returns the first count samples of a series, with JSON values.
func (t *trial) samples(series args, count int) iter.Seq[printed] {
	text, err := t.loadCommand("print", series, args{"count": count, "json": true}).Output()
	t.check(err)
	return func(yield func(printed) bool) {
		for line := range bytes.Lines(text) {
			key, rest, _ := bytes.Cut(line[:len(line)-1], []byte(" "))
			nanos, value, _ := bytes.Cut(rest, []byte(" "))
			if !yield(printed{key, nanos, value}) {
				return
			}
		}
	}
}

func startNATS(t *trial) (*rig.Process, jetstream.JetStream) {
	program, err := rig.Tool("bin/nats-server", "bench-tools")
	t.check(err)
	port, err := rig.ReservePort()
	t.check(err)
	t.cleanup(port.Release)
	server := t.start(exec.Command(program, "--jetstream", "--store_dir", t.dir(), "--addr", "127.0.0.1", "--port", strconv.Itoa(port.Number)))
	t.check(server.Await(rig.Patience, func() bool { return strings.Contains(server.Log.String(), "Server is ready") }))

	conn, err := nats.Connect(port.Address())
	t.check(err)
	t.cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(8192))
	t.check(err)
	return server, js
}

// natsIngest publishes samples, pipelined, until all are acknowledged.
func natsIngest(t *trial, server *rig.Process, js jetstream.JetStream, stream, prefix string, samples iter.Seq[printed]) (f figure, sent int) {
	f = t.timed(func() int {
		deadline := time.Now().Add(t.options.cutOff)
		for s := range samples {
			subject := prefix + strings.ReplaceAll(string(s.key), "/", ".")
			_, err := js.PublishAsync(subject, s.value, jetstream.WithStallWait(rig.Patience))
			t.check(err)
			if sent++; sent%1000 == 0 && time.Now().After(deadline) {
				break
			}
		}
		select {
		case <-js.PublishAsyncComplete():
		case <-time.After(rig.Patience):
			t.failf("NATS left %d messages unacknowledged", js.PublishAsyncPending())
		}
		return sent
	}, server)
	handle, err := js.Stream(context.Background(), stream)
	t.check(err)
	if kept := handle.CachedInfo().State.Msgs; kept != uint64(sent) {
		t.failf("NATS kept %d of %d messages", kept, sent)
	}
	return f, sent
}

func natsKVIngest(t *trial, series args, count int) figure {
	server, js := startNATS(t)
	_, err := js.CreateKeyValue(context.Background(), jetstream.KeyValueConfig{Bucket: "bench", Storage: jetstream.FileStorage})
	t.check(err)
	f, sent := natsIngest(t, server, js, "KV_bench", "$KV.bench.", t.samples(series, count))
	f.Note = cutOff(sent, count)
	return f
}

func natsStreamIngest(t *trial, series args, count int) figure {
	server, js := startNATS(t)
	_, err := js.CreateStream(context.Background(), jetstream.StreamConfig{Name: "bench", Subjects: []string{"b.>"}, Storage: jetstream.FileStorage})
	t.check(err)
	f, _ := natsIngest(t, server, js, "bench", "", t.samples(series, count))
	return f
}
