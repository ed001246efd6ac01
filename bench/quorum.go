package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/netcore"
)

// Each side has three nodes that sync before they acknowledge, and one Go client
// on one connection, with a request per key.
const (
	etcd side = "etcd"

	quorumNodes     = 3
	quorumKeys      = 200_000
	quorumValueSize = 128
	quorumWindow    = 1024
)

var (
	quorumWriteRow = newRow("quorum-write", "128 B puts on the disks of 2 of 3 nodes, 1,024 in flight", perSecond, goal{peer: etcd, ratio: 2})
	quorumReadRow  = newRow("quorum-read", "linearizable gets among 3 nodes, 1,024 in flight", perSecond, goal{peer: etcd, ratio: 2})
)

func init() {
	register(&scenario{name: "quorum", order: 75, sides: []side{varve, etcd}, rows: []*row{quorumWriteRow, quorumReadRow}, run: func(t *trial) {
		start := startVarveQuorum
		if t.side == etcd {
			start = startEtcd
		}
		nodes, load := start(t)
		t.record(quorumWriteRow, load(false, t.size(quorumKeys)))
		for _, node := range nodes {
			t.settle(node)
		}
		t.record(quorumReadRow, load(true, t.size(quorumKeys)))
	}})
}

// quorumLoad writes each of that many keys once, or reads and checks each.
type quorumLoad func(get bool, keys int) figure

func startVarveQuorum(t *trial) (nodes []*rig.Process, load quorumLoad) {
	var endpoints []string
	for range quorumNodes {
		server := t.router(t.onDisk(), rig.Connect(endpoints...))
		nodes, endpoints = append(nodes, server.Process), append(endpoints, server.Endpoint)
	}
	ctx, config := context.Background(), netcore.DefaultConfig(netcore.Client)
	config.Connect, config.Scouting.Multicast.Enabled = endpoints[:1], false
	session, err := netcore.Open(ctx, config)
	t.check(err)
	t.cleanup(func() { _ = session.Close() })
	c := client.New(session, rig.Patience)
	t.check(rig.Poll(rig.Patience, func() error {
		_, err := c.Put(ctx, probeKey, nil, quorumNodes)
		return err
	}))

	value := bytes.Repeat([]byte("x"), quorumValueSize)
	return nodes, func(get bool, keys int) figure {
		var right atomic.Int64
		var failure atomic.Pointer[error]
		note := func(ok bool, err error) bool {
			if err != nil {
				failure.Store(new(err))
			} else if ok {
				right.Add(1)
			}
			return true
		}
		window := make(chan struct{}, quorumWindow)
		done := func() { <-window }
		read := func(reply *netcore.Reply, err error) bool {
			return note(err == nil && bytes.Equal(reply.Payload, value), err)
		}
		written := func(_ client.Ack, err error) {
			note(true, err)
			done()
		}
		f := t.timed(func() int {
			for i := range keys {
				window <- struct{}{}
				if key := "b/a/" + strconv.Itoa(i); get {
					t.check(c.GetFunc(ctx, key+"?_complete=2", read, done))
				} else {
					c.WriteFunc(ctx, &backends.Event{Key: key, Value: backends.Value{Payload: value}}, 2, written)
				}
			}
			for range quorumWindow {
				window <- struct{}{}
			}
			return keys
		}, nodes...)
		if err := failure.Load(); err != nil {
			t.check(*err)
		}
		if right.Load() != int64(keys) {
			t.failf("%d of %d answers were right", right.Load(), keys)
		}
		return f
	}
}

func startEtcd(t *trial) (nodes []*rig.Process, load quorumLoad) {
	program, err := rig.Tool("peer/etcd", "bench-tools")
	t.check(err)
	url := func() string {
		port, err := rig.ReservePort()
		t.check(err)
		t.cleanup(port.Release)
		return "http://" + port.Address()
	}
	var clients, peers, cluster []string
	for i := range quorumNodes {
		clients, peers = append(clients, url()), append(peers, url())
		cluster = append(cluster, fmt.Sprint("n", i, "=", peers[i]))
	}
	for i := range quorumNodes {
		nodes = append(nodes, t.start(exec.Command(program, "--name", fmt.Sprint("n", i), "--data-dir", t.dir(), "--log-level", "error",
			"--listen-client-urls", clients[i], "--advertise-client-urls", clients[i],
			"--listen-peer-urls", peers[i], "--initial-advertise-peer-urls", peers[i], "--initial-cluster", strings.Join(cluster, ","))))
	}
	for i, node := range nodes {
		t.check(node.Await(rig.Patience, func() bool { return rig.Answers(clients[i] + "/health") }))
	}
	return nodes, func(get bool, keys int) figure {
		cmd := exec.Command(program, "load", "-endpoints", strings.Join(clients, ","), fmt.Sprint("-get=", get),
			fmt.Sprint("-keys=", keys), fmt.Sprint("-size=", quorumValueSize), fmt.Sprint("-window=", quorumWindow))
		var seconds bytes.Buffer
		cmd.Stdout = &seconds
		f := t.timed(func() int {
			if loader := t.start(cmd); loader.Wait() != nil {
				t.failf("etcd's client failed: %s", &loader.Log)
			}
			return keys
		}, nodes...)
		f.Value = float64(keys) / t.number(strings.TrimSpace(seconds.String())) // without its start-up
		return f
	}
}
