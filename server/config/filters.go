package config

import "github.com/varve-io/varve/netcore"

// readFilters reads the settings that change or hold back messages.
func readFilters(root value, _ *netcore.Config) {
	root.refuse("namespace", "low_pass_filter")
	access := root.get("access_control")
	access.refuse("enabled")
	access.noEffect("default_permission", "rules", "subjects", "policies")
	root.noEffect("downsampling")
	root.get("qos").noEffect("publication", "network")
}
