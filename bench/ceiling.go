package main

import (
	"context"
	"fmt"
	"net"

	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/keyexpr"
)

// ceiling is a server that stores nothing and looks nothing up. What the stock
// client does against it is the most that it can show.
const ceiling side = "no storage"

// cannedServer answers a concrete key with one fixed value, and a wildcard with
// that value for each key of a grid.
func (t *trial) cannedServer(keys int) *rig.Server {
	config := netcore.DefaultConfig(netcore.Router)
	config.Listen = []string{"tcp/127.0.0.1:0"}
	node, err := netcore.NewNode(config)
	t.check(err)
	t.cleanup(func() { _ = node.Close() })
	all := make([]string, keys)
	for i := range all {
		all[i] = fmt.Sprintf("b/a/%d/%d", i/1000, i%1000)
	}
	value, stamp := make([]byte, 128), node.Clock().Now()
	_, err = node.Session().Queryable(stored, func(q *netcore.Query) {
		matches, reply := []string{q.Key}, netcore.Sample{Payload: value, Timestamp: stamp}
		if keyexpr.IsWild(q.Key) {
			matches = all
		}
		for _, reply.Key = range matches {
			_ = q.Reply(&reply) // the client counts its replies
		}
	})
	t.check(err)
	t.check(node.Start(context.Background()))
	return &rig.Server{Endpoint: node.Locators()[0]}
}

// cannedHTTP answers whatever it reads with an empty 200.
func (t *trial) cannedHTTP() *rig.Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	t.check(err)
	t.cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				request, response := make([]byte, 4096), []byte("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
				for _, err := conn.Read(request); err == nil; _, err = conn.Read(request) {
					_, _ = conn.Write(response) // the next read fails too
				}
			}()
		}
	}()
	return &rig.Server{URL: "http://" + listener.Addr().String()}
}

// runCeiling measures the rows that the client may limit.
func (r *registry) runCeiling(t *trial, series args, keys int) {
	server, unchecked := t.cannedServer(keys), args{"check": 0}
	if t.wants(r.get) {
		f, _ := t.prepare(server, "get", series, t.pointGets(), unchecked).measure()
		t.record(r.get, f)
	}
	if t.wants(r.scan) {
		f, o := t.prepare(server, "get", series, args{"query": "b/a/**", "replies": keys, "seconds": t.seconds(scanSeconds)}, unchecked).measure()
		f.Value = o.P50
		t.record(r.scan, f)
	}
	for row, request := range map[*row]string{r.restGet: restGet, r.restPut: restPut} {
		if t.wants(row) {
			t.record(row, restLoad(t, t.cannedHTTP(), keys, request, func(_, _ []byte) bool { return true }, func() {}))
		}
	}
}
