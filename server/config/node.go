package config

import (
	"math"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
)

var modes = map[string]netcore.Mode{"router": netcore.Router, "peer": netcore.Peer, "client": netcore.Client}

// readNode reads all that configures netcore. It follows readPlugins.
func (c *Config) readNode(root value) {
	mode := netcore.Router
	choice(root.get("mode"), &mode, modes)
	c.Node = netcore.DefaultConfig(mode)
	node := &c.Node
	root.get("id").id(&node.ID)

	readConnect(root.get("connect"), node)
	readListen(root.get("listen"), node)
	readScouting(root.get("scouting"), node)
	readTransport(root.get("transport"), node)
	readFilters(root, node)
	readRouting(root, node)
	c.readTimestamping(root.get("timestamping"))
}

func (c *Config) readTimestamping(v value) {
	v.get("drop_future_timestamp").boolean(&c.Node.DropFutureTimestamps)
	stores := len(c.Storages) > 0
	c.Node.Timestamping = c.Node.Timestamping || stores
	enabled := v.get("enabled").forMode(c.Node.Mode.String())
	if enabled.boolean(&c.Node.Timestamping) && stores && !c.Node.Timestamping {
		enabled.fail("storages order samples by their timestamps, so this cannot be off")
	}
}

func readRouting(root value, node *netcore.Config) {
	root.get("queries_default_timeout").duration(&node.QueryTimeout, time.Millisecond)
	root.get("routing", "interests", "timeout").duration(&node.InterestTimeout, time.Millisecond)
	for _, link := range root.get("routing", "router", "linkstate", "transport_weights").items() {
		var id hlc.ID
		var weight uint16
		link.get("dst_zid").required().id(&id)
		integer(link.get("weight").required(), &weight, 1, math.MaxUint16)
		if node.LinkWeights == nil {
			node.LinkWeights = map[hlc.ID]uint16{}
		}
		node.LinkWeights[id] = weight
	}
	root.get("routing", "router", "peers_failover_brokering").boolean(&node.BrokerPeers)
	root.get("routing").noEffect("peer")
	root.get("open", "return_conditions").noEffect("connect_scouted", "declares")
	root.get("aggregation").noEffect("subscribers", "publishers")
	root.get("stats").noEffect("filters")
	root.noEffect("region_name")
	if south := root.get("gateway", "south"); south.isSet() && south.node.Text != "auto" {
		south.fail(`varve has only "auto"; custom regions would change who hears what`)
	}
}
