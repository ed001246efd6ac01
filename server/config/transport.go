package config

import "github.com/varve-io/varve/netcore"

// readTransport reads the "transport" section.
func readTransport(v value, _ *netcore.Config) {
	v.noEffect("shared_memory")
	v.refuse("unicast", "multicast", "link", "auth")
}
