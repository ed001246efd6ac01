// Package config turns zenohd's configuration files and flags into typed
// settings.
//
// Every key of zenohd's works, is named once as having no effect, or, if it is
// a safeguard that varve lacks, is an error. So is any other key. All faults
// of a file are reported together, each with its line, and none shows a secret.
package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/config/internal/tree"
)

// Config is everything that a server needs. Get one from Load.
type Config struct {
	// DataDir holds the node's id and clock, and by default its storages.
	DataDir string
	// Salvage rebuilds a store that is too damaged to open, even with no replica.
	Salvage bool
	// Node configures routing. The server adds the clock, and the id if it is
	// zero. Its Logger is the whole server's.
	Node netcore.Config
	// Metadata is any JSON, for the admin space.
	Metadata json.RawMessage
	Admin    Admin
	// HTTP is nil if there is no REST API.
	HTTP *HTTP
	// Storages are in the order of their names.
	Storages []Storage
	// Volumes gives the backend of each volume, by its name.
	Volumes map[string]string
	Plugins []Plugin
	// Notices name what does not work as written, and Hints explain defaults.
	// The user should hear both once, at the start.
	Notices, Hints []string

	document *tree.Node
}

// Admin holds the settings of the admin space.
type Admin struct{ Enabled, Read, Write bool }

// Load reads the file that flags name, if any, and applies the other flags.
func Load(flags Flags) (Config, error) {
	document, err := flags.document()
	if err != nil {
		return Config{}, err
	}
	dataDir := flags.Data
	if dataDir == "" {
		if zenohHome() == "" {
			return Config{}, errors.New("there is no home directory to keep data in: give --data DIR, or set ZENOH_HOME")
		}
		dataDir = filepath.Join(zenohHome(), "varve")
	}
	return read(document, dataDir)
}

func zenohHome() string {
	home, err := os.UserHomeDir()
	if err == nil {
		home = filepath.Join(home, ".zenoh")
	}
	return cmp.Or(os.Getenv("ZENOH_HOME"), home)
}

func read(document *tree.Node, dataDir string) (c Config, err error) {
	c = Config{DataDir: dataDir, Admin: Admin{Read: true}, Volumes: map[string]string{"memory": "memory"}, document: document}
	root := newDocument(document)
	c.Metadata = root.get("metadata").node.JSON("private")
	root.get("adminspace", "enabled").boolean(&c.Admin.Enabled)
	root.get("adminspace", "permissions", "read").boolean(&c.Admin.Read)
	root.get("adminspace", "permissions", "write").boolean(&c.Admin.Write)
	c.readPlugins(root)
	c.readNode(root)
	c.shareUsers(root)
	c.Hints = root.hints
	c.Notices, err = root.conclude()
	return c, err
}

// LoadClient reads the file of a client command, which may be a server's own:
// it keeps the credentials, TLS, endpoints and multicast group, and nothing that
// would make the client listen, scout or pass for that server.
func LoadClient(file string) (netcore.Config, error) {
	node := netcore.DefaultConfig(netcore.Client)
	if file == "" {
		return node, nil
	}
	document, err := tree.ReadFile(file)
	if err != nil {
		return node, err
	}
	c := Config{}
	root := newDocument(document.With([]string{"mode"}, tree.From("client", file)))
	for _, name := range []string{"metadata", "adminspace", "plugins", "plugins_loading"} {
		root.get(name)
	}
	c.readNode(root)
	_, err = root.conclude()
	node.Connect, node.Transport, node.Scouting.Multicast = c.Node.Connect, c.Node.Transport, c.Node.Scouting.Multicast
	node.Scouting.Multicast.Enabled = false
	return node, err
}

// Edit returns the configuration that results from writing JSON5 text at path,
// or from removing what is there if text is nil. Only the storage manager's
// settings can change while a server runs.
func (c *Config) Edit(path []string, text []byte) (Config, error) {
	manager := PluginStorage
	if i := slices.IndexFunc(c.Plugins, func(p Plugin) bool { return p.Name == PluginStorage }); i >= 0 {
		manager = c.Plugins[i].ID
	}
	if len(path) < 2 || path[0] != "plugins" || path[1] != manager || c.document == nil {
		return Config{}, errors.New("only the settings under plugins/" + manager + " can change at run time")
	}
	var value *tree.Node
	if text != nil {
		var err error
		if value, err = tree.ParseInline(string(text), "admin space"); err != nil {
			return Config{}, err
		}
	}
	return read(c.document.With(path, value), c.DataDir)
}
