package config

import (
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/server/config/internal/tree"
	"github.com/varve-io/varve/server/storage"
)

// Storage is one storage and the volume that it is kept on.
type Storage struct {
	storage.Config
	Volume Volume
}

func (c *Config) readStorages(plugin value) {
	plugin.noEffect("backend_search_dirs")
	volumes := c.readVolumes(plugin.get("volumes"))
	for _, name := range plugin.get("storages").names() {
		v := plugin.get("storages", name)
		if !v.isSet() {
			continue
		}
		s := c.readStorage(v, name, volumes)
		for _, other := range c.Storages {
			if contains(other.Volume.Dir, s.Volume.Dir) || contains(s.Volume.Dir, other.Volume.Dir) {
				v.fail("its folder %s overlaps that of the storage %q; each needs one of its own", s.Volume.Dir, other.Name)
			}
		}
		c.Storages = append(c.Storages, s)
	}
}

// contains reports whether path is dir, or below it. An empty one is nowhere.
func contains(dir, path string) bool {
	below, err := filepath.Rel(dir, path)
	return dir != "" && path != "" && err == nil && filepath.IsLocal(below)
}

func (c *Config) readStorage(v value, name string, volumes map[string]volumeEntry) Storage {
	s := Storage{Config: storage.Config{Name: name}}
	// The name ends a key in the admin space.
	if keyexpr.Validate(name) != nil || keyexpr.IsWild(name) {
		v.fail("a storage's name must be a valid key: not empty, and without * $ ? or #")
	}
	v.get("key_expr").required().keyExpr(&s.KeyExpr)
	if prefix := v.get("strip_prefix"); prefix.keyExpr(&s.StripPrefix) && s.KeyExpr != "" {
		if keyexpr.IsWild(s.StripPrefix) || !strings.HasPrefix(s.KeyExpr+"/", s.StripPrefix+"/") {
			prefix.fail("want whole leading chunks of key_expr (%s), with no wildcard", s.KeyExpr)
		}
	}
	v.get("complete").boolean(&s.Complete)

	// The volume comes first, since it may set other defaults for history.
	c.readVolume(v.get("volume").required(), volumes, &s)
	readLifetime(v, &s.Config)
	s.Replication = readReplication(v.get("replication"))
	return s
}

// readLifetime reads what a storage keeps, and for how long.
func readLifetime(v value, s *storage.Config) {
	if choice(v.get("history"), &s.History, map[string]bool{"latest": false, "all": true}) {
		s.PurgeOnDelete = false
	}
	choice(v.get("on_delete"), &s.PurgeOnDelete, map[string]bool{"keep_history": false, "purge": true})
	retention := v.get("retention")
	retention.get("max_age").age(&s.MaxAge)
	retention.get("max_size").size(&s.MaxSize)
	if retention.isSet() && !s.History {
		retention.notice(`this has no effect without history: "all"; to expire current values, use ttl`)
	}
	v.get("ttl").age(&s.TTL)
	v.get("tombstones", "max_age").age(&s.TombstoneAge)

	collection := v.get("garbage_collection")
	collection.get("period").duration(new(time.Duration), time.Second)
	collection.get("lifespan").duration(new(time.Duration), time.Second)
	if collection.isSet() {
		collection.notice("this has no effect; tombstones are kept unless tombstones.max_age is set")
	}
}

func readReplication(v value) *alignment.Settings {
	if v.node == nil {
		return nil
	}
	if !v.isKind(tree.Object) {
		// zenohd replicates on any value, even false: neither reading is safe.
		v.fail("want an object ({} for the defaults); leave the key out for no replication")
		return nil
	}
	s := alignment.DefaultSettings()
	var seconds float64
	if v.get("interval").number(&seconds) {
		s.Interval = time.Duration(math.Round(min(seconds, math.MaxInt32) * float64(time.Second)))
	}
	integer(v.get("sub_intervals"), &s.SubIntervals, 1, math.MaxInt32)
	integer(v.get("hot"), &s.Hot, 0, math.MaxInt32)
	integer(v.get("warm"), &s.Warm, 0, math.MaxInt32)
	delay := v.get("propagation_delay")
	if delay.duration(&s.PropagationDelay, time.Millisecond) && s.PropagationDelay > s.Interval/2 {
		delay.fail("%v is more than half the interval (%v); this key is in milliseconds, and interval in seconds",
			s.PropagationDelay, s.Interval)
	}
	if err := s.Validate(); err != nil {
		v.fail("%v", err)
	}
	return &s
}
