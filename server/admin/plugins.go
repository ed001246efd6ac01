package admin

import (
	"maps"
	"slices"

	"github.com/varve-io/varve/internal/version"
	"github.com/varve-io/varve/server/config"
)

// builtIn is zenohd's path for a plugin that is no library of its own.
const builtIn = "__static_lib__"

func pluginRecord(id, name string) object {
	return object{
		"id": id, "name": name, "version": version.String(), "long_version": longVersion(),
		"path": builtIn, "state": "Started", "report": object{"level": "Info"},
	}
}

func volumeRecord(backend string) object {
	if backend == "memory" {
		return object{"__required__": false}
	}
	return object{"backend": backend, "version": version.String()}
}

func (s *Space) answerPlugins(r replier) {
	cfg := s.Config()
	for _, plugin := range cfg.Plugins {
		r.under("plugins/" + plugin.ID).json(pluginRecord(plugin.ID, plugin.Name))
		status := r.under("status/plugins/" + plugin.ID)
		status.under("__path__").text(builtIn)
		status.under("version").json(version.String())
		if plugin.Name == config.PluginREST {
			status.under("port").json(object{"http_port": cfg.HTTP.Address})
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(cfg.Volumes)) {
			// zenohd matches a query against a volume's full name, and replies on its id.
			if fullName := config.PluginStorage + "/" + cfg.Volumes[name]; r.under("plugins/" + fullName).wanted() {
				r.under("plugins/" + name).json(pluginRecord(name, fullName))
			}
			status.under("volumes/" + name + "/__path__").json(builtIn)
			status.under("volumes/" + name).json(volumeRecord(cfg.Volumes[name]))
		}
		for i := range cfg.Storages {
			storage := &cfg.Storages[i]
			record := object{"key_expr": storage.KeyExpr, "volume": storage.Volume.Shown}
			if storage.StripPrefix != "" {
				record["strip_prefix"] = storage.StripPrefix
			}
			status.under("storages/" + storage.Name).json(record)
		}
	}
}
