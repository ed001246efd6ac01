package rig

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Config is part of a Zenoh configuration, which varve, zenohd and the stock
// clients all read. A key may be a path, as in "scouting/gossip/enabled".
type Config map[string]any

// Listen replaces the endpoints on which a node listens.
func Listen(endpoints ...string) Config {
	return Config{"listen/endpoints": append([]string{}, endpoints...)}
}

// Connect makes a node dial the endpoints, and dial again quickly when it
// loses them.
func Connect(endpoints ...string) Config {
	return Config{
		"connect/endpoints": append([]string{}, endpoints...),
		"connect/retry":     Config{"period_init_ms": 100, "period_max_ms": 400, "period_increase_factor": 2},
	}
}

// Storage declares a storage, in memory unless the settings name a volume.
func Storage(name, keyExpr string, settings ...Config) Config {
	base := Config{"key_expr": keyExpr, "volume": "memory"}
	return Config{"plugins/storage_manager/storages/" + name: Merge(append([]Config{base}, settings...)...)}
}

// Merge lays each part over those before it, and turns paths into nesting.
func Merge(parts ...Config) Config {
	merged := Config{}
	for _, part := range parts {
		for _, path := range slices.Sorted(maps.Keys(part)) {
			value := part[path]
			name, rest, nested := strings.Cut(path, "/")
			if nested {
				value = Config{rest: value}
			}
			if section, ok := value.(Config); ok {
				before, _ := merged[name].(Config)
				value = Merge(before, section)
			}
			merged[name] = value
		}
	}
	return merged
}

// JSON returns the text of a configuration file. Multicast scouting is off
// unless c turns it on.
func (c Config) JSON() ([]byte, error) {
	return json.MarshalIndent(Merge(Config{"scouting/multicast/enabled": false}, c), "", "  ")
}
