package quorum_test

import (
	"fmt"
	"log/slog"
	"strconv"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/storage"
)

// pebbleMesh returns a client of the first of size nodes that are all linked.
func pebbleMesh(b *testing.B, size int) *client.Client {
	var nodes []*node
	for range size {
		n := startNode(b, nodes...)
		volume := must.Get(pebble.Open(b.TempDir(), pebble.Options{Logger: slog.New(slog.DiscardHandler)}))
		nodes = append(nodes, n.storeOn(volume, storage.Config{KeyExpr: "r/**", Complete: true}).node)
	}
	nodes[0].await("r/k", size)
	return client.New(nodes[0].attach(), 0)
}

// pipeline keeps window requests in flight, each of which calls done.
func pipeline(b *testing.B, window int, request func(i int, done func())) {
	slots := make(chan struct{}, window)
	done := func() { <-slots }
	b.ReportAllocs()
	b.ResetTimer()
	for i := range b.N {
		slots <- struct{}{}
		request(i, done)
	}
	for range window {
		slots <- struct{}{}
	}
	b.StopTimer()
}

func BenchmarkWrite(b *testing.B) {
	for _, c := range []struct{ nodes, acks, window int }{{1, 1, 1}, {1, 1, 1024}, {3, 2, 1}, {3, 2, 1024}} {
		b.Run(fmt.Sprintf("%d of %d, window %d", c.acks, c.nodes, c.window), func(b *testing.B) {
			writer, e := pebbleMesh(b, c.nodes), backends.Event{Value: backends.Value{Payload: make([]byte, 64)}}
			pipeline(b, c.window, func(i int, done func()) {
				e.Key = "r/" + strconv.Itoa(i)
				writer.WriteFunc(b.Context(), &e, c.acks, func(_ client.Ack, err error) {
					if done(); err != nil {
						b.Error(err)
					}
				})
			})
		})
	}
}

func BenchmarkRead(b *testing.B) {
	for _, window := range []int{1, 1024} {
		b.Run(fmt.Sprint("2 of 3, window ", window), func(b *testing.B) {
			reader, events := pebbleMesh(b, 3), make([]backends.Event, 20_000)
			for i := range events {
				events[i] = put(fmt.Sprint("r/", i), string(make([]byte, 64)), 1)
			}
			must.Pass(b, reader.WriteBatch(b.Context(), events, 3))
			each := func(_ *netcore.Reply, err error) bool {
				if err != nil {
					b.Error(err)
				}
				return true
			}
			pipeline(b, window, func(i int, done func()) {
				must.Pass(b, reader.GetFunc(b.Context(), events[i*7919%len(events)].Key+"?_complete=2", each, done))
			})
		})
	}
}
