package config

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/varve-io/varve/server/config/internal/tree"
)

// maxIncludeDepth bounds a chain of __config__ files, and so ends a cycle.
const maxIncludeDepth = 8

// The two zenohd plugins whose work varve does.
const (
	PluginREST    = "rest"
	PluginStorage = "storage_manager"
)

// Plugin is an entry of "plugins" that varve serves.
type Plugin struct {
	// ID is the entry's key; Name is PluginREST or PluginStorage.
	ID, Name string
}

func (c *Config) readPlugins(root value) {
	loading := root.get("plugins_loading")
	loading.get("enabled").boolean(new(bool))
	loading.noEffect("search_dirs")

	for _, id := range root.get("plugins").names() {
		entry, name, required := root.get("plugins", id), id, false
		if !entry.isSet() {
			continue
		}
		entry.get("__plugin__").text(&name)
		entry.get("__required__").boolean(&required)
		if name != PluginREST && name != PluginStorage {
			entry.opaque()
			lackPlugin(entry, name, required)
			continue
		}
		if slices.ContainsFunc(c.Plugins, func(p Plugin) bool { return p.Name == name }) {
			entry.fail("varve runs one %s, and another entry configures it", name)
		}
		c.Plugins = append(c.Plugins, Plugin{ID: id, Name: name})
		entry.noEffect("__path__")
		if stray := entry.get("required"); stray.isSet() {
			stray.notice(`this key is ignored; Zenoh spells it "__required__"`)
		}
		if name == PluginREST {
			c.readHTTP(entry)
		} else {
			c.readStorages(entry)
		}
	}
}

// restEntry returns the key under "plugins" that configures HTTP.
func restEntry(root *tree.Node) string {
	if plugins := root.Get("plugins"); plugins != nil {
		for _, id := range plugins.Names() {
			if name := plugins.Get(id, "__plugin__"); name != nil && name.Text == PluginREST {
				return id
			}
		}
	}
	return PluginREST
}

// lackPlugin treats a near miss of a plugin that we have as a typing error:
// starting without its storages would lose data in silence.
func lackPlugin(entry value, name string, required bool) {
	switch {
	case entry.node.Get("storages") != nil || name == "storages":
		entry.fail("unknown plugin; storages belong under %q", "plugins."+PluginStorage+".storages")
	case required:
		entry.fail("this plugin is required, and varve has only %s and %s; run it in a zenohd beside varve", PluginREST, PluginStorage)
	default:
		entry.notice("this plugin is not run; varve has only %s and %s", PluginREST, PluginStorage)
	}
}

// includePluginFiles lays the file that a plugin's __config__ names over it.
func includePluginFiles(root *tree.Node) (*tree.Node, error) {
	plugins := root.Get("plugins")
	if plugins == nil {
		return root, nil
	}
	for _, id := range plugins.Names() {
		entry, err := include(plugins.Get(id), "", 0)
		if err != nil {
			return nil, fmt.Errorf("%v: plugins.%s.__config__: %w", plugins.Get(id).At, id, err)
		}
		root = root.With([]string{"plugins", id}, entry)
	}
	return root, nil
}

// include resolves a relative path from dir, the folder of the including file.
func include(entry *tree.Node, dir string, depth int) (*tree.Node, error) {
	name := entry.Get("__config__")
	switch {
	case name == nil:
		return entry, nil
	case name.Kind != tree.String:
		return nil, fmt.Errorf("want a file name, not %v", name.Kind)
	case depth == maxIncludeDepth:
		return nil, fmt.Errorf("files include each other more than %d deep", maxIncludeDepth)
	}
	path := within(dir, name.Text)
	file, err := tree.ReadFile(path)
	if err == nil {
		file, err = include(file, filepath.Dir(path), depth+1)
	}
	if err != nil {
		return nil, err
	}
	entry = entry.With([]string{"__config__"}, nil)
	for name, member := range file.Members {
		entry = entry.With([]string{name}, member)
	}
	return entry, nil
}
