package config

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/varve-io/varve/server/config/internal/tree"
)

// ErrFlag marks an error in how the flags are used, as against in a setting.
var ErrFlag = errors.New("bad usage")

// Flags are the command line of "varve serve": zenohd's flags, and ours. Each
// is an edit to the document that File holds.
type Flags struct {
	File                  string
	Listen, Connect       []string
	ID                    string
	Plugins               []string
	PluginSearchDirs      []string
	NoTimestamp           bool
	NoMulticastScouting   bool
	RESTHTTPPort          string
	AdminspacePermissions string
	// Cfg holds "path/of/key:JSON5" edits, which are made last.
	Cfg []string

	Data string
	// Store holds a key expression for each storage that the rest describe.
	Store                     []string
	Volume                    string
	History                   bool
	Retention                 []string
	TTL, OnDelete, Tombstones string
}

// editor applies flags to a document.
type editor struct {
	root *tree.Node
	errs []error
}

func (e *editor) set(flag, path string, value any) {
	e.root = e.root.With(strings.Split(path, "/"), tree.From(value, flag))
}

func (e *editor) setIf(given bool, flag, path string, value any) {
	if given {
		e.set(flag, path, value)
	}
}

func (e *editor) misuse(format string, args ...any) {
	e.errs = append(e.errs, fmt.Errorf("%w: %s", ErrFlag, fmt.Sprintf(format, args...)))
}

// document returns the settings that the file and the flags make together.
func (f *Flags) document() (*tree.Node, error) {
	root, err := f.base()
	if err == nil {
		root, err = includePluginFiles(root)
	}
	if err != nil {
		return nil, err
	}
	e := &editor{root: root}
	f.applyZenohdFlags(e)
	f.applyStoreFlags(e)
	for _, edit := range f.Cfg {
		path, text, ok := strings.Cut(edit, ":")
		if !ok {
			e.misuse("--cfg takes PATH:JSON5, such as adminspace/permissions/write:true")
		} else if path != "" {
			node, err := tree.ParseInline(text, "--cfg "+path)
			if e.errs = append(e.errs, err); err == nil {
				e.root = e.root.With(strings.Split(strings.TrimPrefix(path, "/"), "/"), node)
			}
		}
	}
	if err := errors.Join(e.errs...); err != nil {
		return nil, err
	}
	return includePluginFiles(e.root)
}

// base returns the last --cfg with an empty path, else the file, else defaults.
func (f *Flags) base() (*tree.Node, error) {
	for _, edit := range slices.Backward(f.Cfg) {
		if text, whole := strings.CutPrefix(edit, ":"); whole {
			return tree.ParseInline(text, "--cfg")
		}
	}
	if f.File != "" {
		return tree.ReadFile(f.File)
	}
	e := editor{}
	e.set("defaults", "plugins/rest/http_port", defaultHTTPAddress)
	return e.root, nil
}

func (f *Flags) applyZenohdFlags(e *editor) {
	e.setIf(f.ID != "", "--id", "id", f.ID)
	e.setIf(len(f.Listen) > 0, "--listen", "listen/endpoints", f.Listen)
	e.setIf(len(f.Connect) > 0, "--connect", "connect/endpoints", f.Connect)
	e.setIf(f.NoTimestamp, "--no-timestamp", "timestamping/enabled", false)
	e.setIf(f.NoMulticastScouting, "--no-multicast-scouting", "scouting/multicast/enabled", false)
	e.setIf(len(f.PluginSearchDirs) > 0, "--plugin-search-dir", "plugins_loading/search_dirs", f.PluginSearchDirs)
	// As in zenohd, the file cannot switch the admin space off: only --cfg can.
	e.set("defaults", "adminspace/enabled", true)

	if rest := restEntry(e.root); strings.EqualFold(f.RESTHTTPPort, "none") {
		e.root = e.root.With([]string{"plugins", rest}, nil)
	} else {
		e.setIf(f.RESTHTTPPort != "", "--rest-http-port", "plugins/"+rest+"/http_port", f.RESTHTTPPort)
	}
	for _, plugin := range f.Plugins {
		name, path, hasPath := strings.Cut(plugin, ":")
		e.set("--plugin", "plugins/"+name+"/__required__", true)
		e.setIf(hasPath, "--plugin", "plugins/"+name+"/__path__", path)
	}
	switch granted := f.AdminspacePermissions; granted {
	case "":
	case "r", "w", "rw", "none":
		e.set("--adminspace-permissions", "adminspace/permissions", map[string]bool{
			"read": strings.Contains(granted, "r"), "write": strings.Contains(granted, "w"),
		})
	default:
		e.misuse("--adminspace-permissions takes r, w, rw or none, not %q", granted)
	}
}

func (f *Flags) applyStoreFlags(e *editor) {
	describes := f.History || len(f.Retention) > 0 || cmp.Or(f.Volume, f.TTL, f.OnDelete, f.Tombstones) != ""
	if describes && len(f.Store) == 0 {
		e.misuse("--volume, --history, --retention, --ttl, --on-delete and --tombstones describe a storage: add --store KEYEXPR")
	}
	for _, expr := range slices.Compact(slices.Sorted(slices.Values(f.Store))) {
		path := "plugins/storage_manager/storages/" + storageName(expr)
		if e.root.Get(strings.Split(path, "/")...) != nil {
			e.misuse("--store %s would be named %q, and the file has a storage of that name", expr, storageName(expr))
		}
		e.set("--store", path, map[string]any{"key_expr": expr, "complete": true, "replication": struct{}{}})
		e.set("--volume", path+"/volume", cmp.Or(f.Volume, "pebble"))
		e.setIf(f.History || len(f.Retention) > 0, "--history", path+"/history", "all")
		e.setIf(f.TTL != "", "--ttl", path+"/ttl", f.TTL)
		e.setIf(f.OnDelete != "", "--on-delete", path+"/on_delete", f.OnDelete)
		e.setIf(f.Tombstones != "", "--tombstones", path+"/tombstones/max_age", f.Tombstones)
		for _, bound := range f.Retention {
			isSize := strings.HasSuffix(strings.ToUpper(bound), "B")
			e.setIf(isSize, "--retention", path+"/retention/max_size", bound)
			e.setIf(!isSize, "--retention", path+"/retention/max_age", bound)
		}
	}
}

var (
	simpleTree = regexp.MustCompile(`^([a-z0-9_]+(?:-[a-z0-9_]+)*)/\*\*$`)
	notPlain   = regexp.MustCompile(`[^a-z0-9_]+`)
)

// storageName names the storage of a --store flag, and so its folder: it must
// never change, and two expressions must never share one.
func storageName(expr string) string {
	if match := simpleTree.FindStringSubmatch(expr); match != nil {
		return match[1]
	}
	words := strings.Trim(notPlain.ReplaceAllString(strings.ToLower(expr), "-"), "-")
	sum := sha256.Sum256([]byte(expr))
	return fmt.Sprintf("%s--%x", cmp.Or(words[:min(len(words), 40)], "all"), sum[:4])
}
