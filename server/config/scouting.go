package config

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/config/internal/tree"
)

// readScouting follows readListen, which decides whether multicast is on.
func readScouting(v value, node *netcore.Config) {
	mode, scouting := node.Mode.String(), &node.Scouting
	v.get("timeout").duration(&scouting.Timeout, time.Millisecond)
	v.get("delay").duration(&scouting.Delay, time.Millisecond)

	multicast := v.get("multicast")
	scouting.Multicast.Enabled = slices.ContainsFunc(node.Listen, reachesOut)
	multicast.get("enabled").boolean(&scouting.Multicast.Enabled)
	parsed(multicast.get("address"), &scouting.Multicast.Address, parseGroupAddress)
	multicast.get("interface").text(&scouting.Multicast.Interface)
	integer(multicast.get("ttl"), &scouting.Multicast.TTL, 0, 255)
	multicast.get("listen").forMode(mode).boolean(&scouting.Multicast.Listen)
	readAutoconnect(multicast, mode, &scouting.Multicast.Autoconnect)

	gossip := v.get("gossip")
	gossip.get("enabled").boolean(&scouting.Gossip.Enabled)
	gossip.get("multihop").boolean(&scouting.Gossip.Multihop)
	readModeList(gossip.get("target"), mode, &scouting.Gossip.Target)
	readAutoconnect(gossip, mode, &scouting.Gossip.Autoconnect)
}

func readAutoconnect(v value, mode string, dst *netcore.Autoconnect) {
	readModeList(v.get("autoconnect"), mode, &dst.Modes)
	strategy := v.get("autoconnect_strategy").forMode(mode)
	for _, target := range []netcore.Mode{netcore.Router, netcore.Peer, netcore.Client} {
		rule, greater := strategy, false
		if strategy.isKind(tree.Object) {
			rule = strategy.get("to_" + target.String())
		}
		if choice(rule, &greater, map[string]bool{"always": false, "greater-zid": true}) && greater {
			dst.GreaterID = append(dst.GreaterID, target)
		}
	}
}

// readModeList checks the lists of the other modes too, so that every one in
// the old form is named.
func readModeList(v value, mode string, dst *[]netcore.Mode) {
	for name := range modes {
		var result []netcore.Mode
		one := v.forMode(name)
		if one.isKind(tree.String) {
			old := one.node.Text
			fixed, _ := json.Marshal(append([]string{}, strings.FieldsFunc(old, func(r rune) bool { return r == '|' })...))
			one.fail("%q is the form from before Zenoh 1.0; it is now a list: %s", old, fixed)
		} else if list(one, &result, readMode) && name == mode {
			*dst = result
		}
	}
}

func readMode(v value) (mode netcore.Mode) {
	choice(v, &mode, modes)
	return mode
}
