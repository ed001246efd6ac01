package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/varve-io/varve/server/config/internal/tree"
	"github.com/varve-io/varve/server/datadir"
)

// Volume says where one storage is kept.
type Volume struct {
	// Name is the volume that the storage names, and Backend what serves it.
	Name, Backend string
	// Dir is the storage's own folder, for its data or its spool. It is empty
	// on the memory volume.
	Dir string
	// MustExist refuses to create Dir; Destroy removes it at a clean stop.
	MustExist, Destroy bool
	// Settings are the backend's own, in a type of its choosing.
	Settings any
	// Shown is the storage's "volume" as it was written, without secrets.
	Shown json.RawMessage
}

// backend reads the keys of one kind of volume. To add a kind, add it to
// backends, and to the table of openers in package server.
type backend struct {
	// volume reads an entry of "volumes". It is called even for an entry that
	// no storage uses, and with an absent value for a volume with no entry.
	// What it returns is passed to storage.
	volume func(entry value) any
	// storage reads the object under a storage's "volume", which is absent if
	// that is just a name. s.Volume.Dir is then the folder in the data directory.
	storage func(c *Config, volume any, own value, s *Storage)
}

var backends = map[string]backend{
	"memory":  {volume: noVolumeKeys, storage: func(_ *Config, _ any, _ value, s *Storage) { s.Volume.Dir = "" }},
	"pebble":  {volume: readVolumeDir, storage: readLocalStorage},
	"bbolt":   {volume: readVolumeDir, storage: readLocalStorage},
	"rocksdb": {volume: noVolumeKeys, storage: readRocksDBStorage},

	"fs":        {volume: noVolumeKeys, storage: readFilesStorage},
	"influxdb":  influxBackend(false),
	"influxdb2": influxBackend(true),
	"s3":        {volume: readS3Volume, storage: readS3Storage},
}

type volumeEntry struct {
	backend  string // empty if unknown
	settings any
}

func (c *Config) readVolumes(v value) map[string]volumeEntry {
	entries := map[string]volumeEntry{}
	for _, name := range v.names() {
		entry, kind, required := v.get(name), name, true
		entry.get("backend").text(&kind)
		entry.get("__required__").boolean(&required)
		entry.noEffect("__path__")
		if b, known := backends[kind]; known {
			entries[name] = volumeEntry{backend: kind, settings: b.volume(entry)}
			c.Volumes[name] = kind
			continue
		}
		entry.opaque()
		entries[name] = volumeEntry{}
		report := entry.notice
		if required {
			report = entry.fail
		}
		report("varve has no backend %q; it has %s", kind, backendNames())
	}
	return entries
}

func backendNames() string { return strings.Join(slices.Sorted(maps.Keys(backends)), ", ") }

func (c *Config) readVolume(v value, entries map[string]volumeEntry, s *Storage) {
	id, own := v, v.child(nil, "")
	if v.isKind(tree.Object) {
		id, own = v.get("id").required(), v
	}
	if !id.text(&s.Volume.Name) {
		own.opaque()
		return
	}
	entry, declared := entries[s.Volume.Name]
	if b, known := backends[s.Volume.Name]; known && !declared {
		entry = volumeEntry{backend: s.Volume.Name, settings: b.volume(v.child(nil, " (its entry in volumes)"))}
	}
	if entry.backend == "" {
		own.opaque()
		id.fail("unknown volume %q; want a working entry of \"volumes\", or one of %s", s.Volume.Name, backendNames())
		return
	}
	c.Volumes[s.Volume.Name] = entry.backend
	s.Volume.Backend, s.Volume.Shown = entry.backend, v.shown()
	s.Volume.Dir = datadir.StoragePath(c.DataDir, s.Name)
	backends[entry.backend].storage(c, entry.settings, own, s)
}

func noVolumeKeys(value) any { return nil }

func readVolumeDir(entry value) any {
	var dir string
	entry.get("dir").text(&dir)
	return dir
}

// readLocalStorage puts the storage in its own "dir", else in a folder under
// its volume's. A relative one starts from there, or from the data directory.
func readLocalStorage(c *Config, volume any, own value, s *Storage) {
	root := c.DataDir
	if dir, _ := volume.(string); dir != "" {
		root = within(root, dir)
		s.Volume.Dir = filepath.Join(root, datadir.FolderName(s.Name))
	}
	readFolder(own, root, true, s)
}

// readRocksDBStorage looks where zenohd would, so that its database is noticed.
func readRocksDBStorage(_ *Config, _ any, own value, s *Storage) {
	own.notice("the rocksdb volume is served by Pebble")
	s.Volume.Backend = "pebble"
	own.get("dir").required()
	root := cmp.Or(os.Getenv("ZENOH_BACKEND_ROCKSDB_ROOT"), filepath.Join(zenohHome(), "zenoh_backend_rocksdb"))
	readFolder(own, root, false, s)
}

func readFolder(own value, root string, create bool, s *Storage) {
	var dir string
	if own.get("dir").text(&dir) {
		if s.Volume.Dir = within(root, dir); s.Volume.Dir == filepath.Clean(root) && !filepath.IsAbs(dir) {
			own.get("dir").fail("want the name of a folder")
		}
	}
	own.get("create_db").boolean(&create)
	s.Volume.MustExist = !create
	own.get("read_only").boolean(&s.ReadOnly)
	readClosure(own, s, "destroy_db")
}

// within returns path, taken from dir if it is relative.
func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
