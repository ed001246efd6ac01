package main

import (
	"fmt"
	"strings"

	"github.com/varve-io/varve/internal/rig"
)

func init() {
	registerRouting("tcp", 50, 8, 128, 4<<10, 64<<10, 1<<20)
	registerRouting("tls", 51, 128, 64<<10)
	registerRouting("quic", 52, 128, 64<<10)
}

// registerRouting adds a row for each size of value, sent from one client to
// another through a plain router.
func registerRouting(protocol string, order int, sizes ...int) {
	var rows []*row
	for _, size := range sizes {
		g, label := goal{peer: zenohd, cpu: 1}, fmt.Sprint(size, " B")
		switch {
		case size >= 1<<20:
			label = fmt.Sprint(size>>20, " MiB")
		case size >= 1<<10:
			label = fmt.Sprint(size>>10, " KiB")
		case protocol == "tcp":
			g.cpu = 2
		}
		name := fmt.Sprintf("routing-%s-%s", protocol, strings.ReplaceAll(label, " ", ""))
		rows = append(rows, newRow(name, fmt.Sprintf("Routing %s over %s", label, strings.ToUpper(protocol)), perSecond, g))
	}
	register(&scenario{name: "routing-" + protocol, order: order, sides: []side{varve, zenohd}, rows: rows, run: func(t *trial) {
		for i, r := range rows {
			if t.wants(r) {
				t.record(r, route(t, protocol, sizes[i]))
			}
		}
	}})
}

// smallBuffers are Zenoh's defaults, with which zenohd routes small messages at
// less cost than with zenohdTuning.
var smallBuffers = rig.Config{"transport/link/tx/queue/size/data": 2, "transport/link/rx/buffer_size": 65535}

func route(t *trial, protocol string, size int) figure {
	server := t.newServer()
	if t.side == zenohd && size < 1<<10 {
		server.Config = rig.Merge(server.Config, smallBuffers)
	}
	client := args{"key": "r/topic", "size": size, "seconds": t.seconds(1)}
	if protocol != "tcp" {
		secure(t, server, protocol, client)
	}
	t.check(server.Start())
	f, _ := t.run(server, "route", client)
	return f
}

// secure makes server listen on TLS or QUIC, and client connect there.
func secure(t *trial, server *rig.Server, protocol string, client args) {
	authority, err := rig.NewAuthority(server.Dir)
	t.check(err)
	certificate, key, err := authority.Issue("router")
	t.check(err)
	endpoint := protocol + "/" + server.Address
	server.Config = rig.Merge(server.Config, rig.Listen(endpoint), rig.Config{
		"transport/link/tls": rig.Config{"listen_certificate": certificate, "listen_private_key": key},
	})
	client["connect"] = endpoint
	client["cfg"] = fmt.Sprintf("transport/link/tls/root_ca_certificate:%q", authority.File)
}
