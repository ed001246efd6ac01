package main

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/netcore"
)

// register is the storage in each desk's configuration file.
var register = rig.Storage("register", everyone, rig.Config{
	"volume":   "pebble",
	"complete": true,
	"replication": rig.Config{
		"interval": 3, "sub_intervals": 5, "hot": 6, "warm": 24, "propagation_delay": 50,
	},
})

// venue is three desks, joined to a plain router by links that can be cut.
type venue struct {
	dir    string
	router *node
	desks  []*node
	links  *rig.Relay
	nodes  []*node // all that were prepared
}

// open starts every process, with the links cut.
func (v *venue) open(ctx context.Context) (err error) {
	if v.dir, err = os.MkdirTemp("", "varve-workshop-"); err != nil {
		return err
	}
	if v.router, err = v.add(ctx, "router"); err != nil {
		return err
	}
	if v.links, err = rig.NewRelay(v.router.server.Address); err != nil {
		return err
	}
	v.links.Cut()
	for _, name := range []string{"north desk", "east desk", "south desk"} {
		desk, err := v.add(ctx, name, register, rig.Connect(v.links.Endpoint))
		if err != nil {
			return err
		}
		v.desks = append(v.desks, desk)
	}
	return nil
}

func (v *venue) add(ctx context.Context, name string, config ...rig.Config) (*node, error) {
	server, err := rig.NewVarve(filepath.Join(v.dir, name))
	if err != nil {
		return nil, err
	}
	server.Config = rig.Merge(config...)
	n := &node{name: name, server: server}
	v.nodes = append(v.nodes, n)
	return n, n.start(ctx)
}

func (v *venue) close() {
	for _, n := range v.nodes {
		n.kill()
		n.server.Close()
	}
	if v.links != nil {
		v.links.Close()
	}
	_ = os.RemoveAll(v.dir)
}

// node is a varve process, and a client that is attached to it.
type node struct {
	name    string
	server  *rig.Server
	session *netcore.Session
	client  *client.Client
}

func (n *node) start(ctx context.Context) (err error) {
	if err := n.server.Start(); err != nil {
		return err
	}
	config := netcore.DefaultConfig(netcore.Client)
	config.Connect = []string{n.server.Endpoint}
	if n.session, err = netcore.Open(ctx, config); err != nil {
		return err
	}
	n.client = client.New(n.session, rig.Patience)
	return nil
}

func (n *node) kill() {
	if n.session != nil {
		n.server.Kill()
		_ = n.session.Close()
		n.session = nil
	}
}

// list returns the sorted badges that a get finds.
func (n *node) list(ctx context.Context, selector string) ([]string, error) {
	var badges []string
	for reply, err := range n.client.Get(ctx, selector) {
		if err != nil {
			return nil, err
		}
		badges = append(badges, path.Base(reply.Key))
	}
	slices.Sort(badges)
	return badges, nil
}
