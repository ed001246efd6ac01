package rest

import (
	"fmt"
	"net"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/link"
)

// emptyPools keeps a pooled channel from passing into or out of virtual time.
func emptyPools() {
	runtime.GC()
	runtime.GC()
}

func TestAStalledReaderOfAHistoryHoldsALinkOnlyBriefly(t *testing.T) {
	defer emptyPools()
	for target, limit := range map[string]time.Duration{
		"/far?_time=[..]": 3 * time.Second, "/near?_time=[..]": 30 * time.Second, "/far": 30 * time.Second,
	} {
		emptyPools()
		synctest.Test(t, func(t *testing.T) {
			links := link.NewMemory()
			start := func(key string, listen, connect []string) *netcore.Node {
				cfg := netcore.DefaultConfig(netcore.Router)
				cfg.Scouting.Multicast.Enabled = false
				cfg.Listen, cfg.Connect, cfg.Transport.Link.Memory = listen, connect, links
				node := must.Get(netcore.NewNode(cfg))
				t.Cleanup(func() { must.Pass(t, node.Close()) })
				must.Pass(t, node.Start(t.Context()))
				must.Get(node.Session().Queryable(key, func(q *netcore.Query) {
					_ = q.Reply(&netcore.Sample{Key: key, Payload: make([]byte, 2*flushAt)})
				}))
				return node
			}
			start("far", []string{"mem/far"}, nil)
			h := NewHandler(Options{Node: start("near", nil, []string{"mem/far"}), QueryTimeout: time.Hour})
			time.Sleep(5 * time.Second) // for the routes
			server, listener := NewServer(h), make(pipes)
			go func() { _ = server.Serve(listener) }()
			client, served := net.Pipe()
			listener <- served
			must.Get(fmt.Fprintf(client, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", target))
			time.Sleep(limit - time.Millisecond)
			before := h.Stats().Stalled
			time.Sleep(2 * time.Millisecond)
			if after := h.Stats().Stalled; before != 0 || after != 1 {
				t.Errorf("%s: %d responses were cut just before %v, and %d just after", target, before, limit, after)
			}
			must.Pass(t, server.Close())
		})
	}
}
