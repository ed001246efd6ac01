package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/varve-io/varve/netcore"
)

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func sample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer("@PORT@", "7001", "@HTTP@", "7002", "@INFLUX@", "7003").Replace(string(text))
}

func load(t *testing.T, flags Flags) Config {
	t.Helper()
	flags.Data = "data"
	c, err := Load(flags)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantAll(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%q is missing from:\n%v", part, got)
		}
	}
}

func TestDefaultsAreClosed(t *testing.T) {
	c := load(t, Flags{Store: []string{"shop/**", "shop/*"}})
	wantAll(t, c.Describe(), "[listen tcp/127.0.0.1:7447]", "[http http://127.0.0.1:8000]", "[multicast scouting off]",
		"[admin space read]", "shop/** on pebble in "+filepath.Join("data", "storages", "shop")+", complete, replicated every 10s")
	if c.Storages[0].Volume.Dir == c.Storages[1].Volume.Dir {
		t.Error("two storages share a folder")
	}

	c = load(t, Flags{File: write(t, "a.json5", "{plugins: {rest: {http_port: 8001}}}")})
	wantAll(t, c.Describe(), "[listen tcp/127.0.0.1:7447]", "http://127.0.0.1:8001", "[multicast scouting off]")
	wantAll(t, c.Hints, `"0.0.0.0:8001"`, "-l tcp/0.0.0.0:7447")

	if c := load(t, Flags{File: write(t, "a.json5", "{}")}); c.HTTP != nil {
		t.Error("a file without REST opened it")
	}
	if c := load(t, Flags{Listen: []string{"tcp/0.0.0.0:7447"}}); !c.Node.Scouting.Multicast.Enabled {
		t.Error("an open listener left multicast off")
	}
}

func TestFlagsOverrideTheFileAndCfgOverridesFlags(t *testing.T) {
	c := load(t, Flags{
		File: write(t, "a.json", sample(t, "plain.json")), ID: "a1", Listen: []string{"tcp/127.0.0.1:1"},
		RESTHTTPPort: "none", AdminspacePermissions: "w", Cfg: []string{"/id:'b2'", "mode:'peer'"},
		Store: []string{"a/**"}, Volume: "bbolt", Retention: []string{"30d", "1.5GB"}, TTL: "90m",
	})
	wantAll(t, c.Describe(), "[mode peer]", "[id b2]", "[listen tcp/127.0.0.1:1]", "[http off]", "[admin space write]",
		"with history, complete, history for 30d, history up to 1.5 GB, values expire after 1h30m0s")
	if !c.Node.Timestamping || c.Node.Mode != netcore.Peer {
		t.Error("a peer with storages does not stamp")
	}
	for _, flags := range []Flags{{History: true}, {Cfg: []string{"mode"}}, {AdminspacePermissions: "x"}} {
		if _, err := Load(flags); !errors.Is(err, ErrFlag) {
			t.Errorf("%+v: got %v", flags, err)
		}
	}
}

func TestTheHTTPFlagFindsAPluginOfAnotherName(t *testing.T) {
	file := write(t, "f.json5", `{plugins: {web: {__plugin__: "rest", http_port: "0.0.0.0:80"}}}`)
	for port, want := range map[string]string{"none": "off", "9000": "http://127.0.0.1:9000"} {
		if got := load(t, Flags{File: file, RESTHTTPPort: port}).HTTP.describe(); got != want {
			t.Errorf("--rest-http-port %s gives %s", port, got)
		}
	}
}

func TestAnIDThatLooksLikeANumberIsStillHex(t *testing.T) {
	for _, name := range []string{"f.yaml", "f.json5"} {
		for _, id := range []string{"1234", "1e3"} {
			if got := load(t, Flags{File: write(t, name, "{id: "+id+"}")}).Node.ID.String(); got != id {
				t.Errorf("%s: the id %s is read as %s", name, id, got)
			}
		}
	}
}

func TestSampleFiles(t *testing.T) {
	t.Setenv("ZENOH_HOME", "home")
	c := load(t, Flags{File: write(t, "a.json5", sample(t, "registry-replica.json5"))})
	wantAll(t, c.Notices, "plugins.rest.required", "__required__")
	if s := c.Storages[0]; !s.Complete || s.Replication.Hot != 5 || s.Replication.PropagationDelay != 100*time.Millisecond {
		t.Errorf("got %+v", s)
	}

	c = load(t, Flags{File: write(t, "a.json5", sample(t, "rocksdb-replica.json5"))})
	wantAll(t, c.Notices, "served by Pebble", "garbage_collection")
	wantAll(t, c.Describe(), "on pebble in "+filepath.Join("home", "zenoh_backend_rocksdb", "till_ledger"), "every 2s")

	_, err := Load(Flags{File: write(t, "old.json5", sample(t, "pre-1.0-replica.json5"))})
	wantAll(t, err, "old.json5:20: plugins.storage_manager.storages.badges.replica_config", "now replication",
		"plugins_loading.search_dirs", `"router|peer"`, `["router","peer"]`)
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	text := sample(t, "rocksdb-replica.json5")
	want := load(t, Flags{File: write(t, "a.json5", text)})
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for _, variant := range []string{crlf, "\uFEFF" + crlf, utf16} {
		if got := load(t, Flags{File: write(t, "A.JSON5", variant)}); !reflect.DeepEqual(got.Storages, want.Storages) {
			t.Errorf("got %+v", got.Storages)
		}
	}
}

func TestYAMLAndIncludedFiles(t *testing.T) {
	included := write(t, "storages.json5", `{storages: {a: {key_expr: "a/**", volume: "memory", history: "all"}}}`)
	c := load(t, Flags{File: write(t, "a.yaml", "id: 1234\nplugins:\n  sm:\n    __plugin__: storage_manager\n    __config__: "+included)})
	wantAll(t, c.Describe(), "[id 1234]", "a/** on memory, with history")
}

func TestFaults(t *testing.T) {
	storage := func(keys string) string {
		return `{plugins: {storage_manager: {storages: {s: {key_expr: "demo/example/**", ` + keys + `}}}}}`
	}
	for text, want := range map[string]string{
		"{\nscouting: {multicast: {enable: false}}}":         `f.json5:2: scouting.multicast.enable: unknown key; the nearest known one is "enabled"`,
		"{\n\nmode: router}":                                 "f.json5:3: syntax error",
		" \n":                                                "is empty",
		`{gateway: {south: [{filters: []}]}}`:                `gateway.south: varve has only "auto"`,
		`{mode: "server"}`:                                   "client, peer, router",
		`{listen: {endpoints: "tcp/127.0.0.1:1"}}`:           "want a list, not a string",
		`{listen: {endpoints: ["127.0.0.1:1"]}}`:             "want protocol/address",
		`{plugins: {mqtt: {__required__: true}}}`:            "this plugin is required",
		`{plugins: {"storage-manager": {storages: {}}}}`:     "storages belong under",
		`{plugins: {rest: {http_port: 70000}}}`:              "want a port",
		`{transport: {auth: {pubkey: {public_key_pem: 5}}}}`: "transport.auth",
		storage(`volume: {id: "pebble", dir: "x"}}, t: {key_expr: "t", volume: {id: "bbolt", dir: "x/y"}`): "overlaps",
		storage(``):                                                                     "s.volume: this key is required",
		storage(`volume: "tape"`):                                                       `storages.s.volume: unknown volume "tape"`,
		storage(`volume: "rocksdb"`):                                                    "dir: this key is required",
		storage(`volume: {id: "pebble", dir: "."}`):                                     "name of a folder",
		storage(`volume: {id: "pebble", dri: "x"}`):                                     `"dir"`,
		storage(`volume: "memory", strip_prefix: "demo/ex"`):                            "whole leading chunks",
		storage(`volume: "memory", replication: false`):                                 "leave the key out",
		storage(`volume: "memory", replication: {interval: 0}`):                         "at least",
		storage(`volume: "memory", replication: {interval: 1, propagation_delay: 600}`): "half the interval",
		storage(`volume: {id: "bbolt", read_only: true, on_closure: "destroy_db"}`):     "cannot remove its data",
		storage(`volume: "memory", ttl: 30`):                                            "needs a unit",
		storage(`volume: "memory", retention: {max_size: "1,5GB"}`):                     "invalid size",
	} {
		_, err := Load(Flags{File: write(t, "f.json5", text)})
		wantAll(t, err, want)
	}
}

func TestSecretsNeverPrint(t *testing.T) {
	for _, flags := range []Flags{
		{Cfg: []string{"transport/auth/usrpwd/password:hunter2"}},
		{Cfg: []string{"transport/auth/usrpwd/pasword:'hunter2'"}},
		{Connect: []string{"nowhere#connect_private_key_base64=hunter2"}},
	} {
		if _, err := Load(flags); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v: got %v", flags.Cfg, err)
		}
	}
}

func TestEdit(t *testing.T) {
	c := load(t, Flags{Store: []string{"a/**"}})
	path := []string{"plugins", "storage_manager", "storages"}
	added, err := c.Edit(append(path, "b"), []byte(`{key_expr: "b/**", volume: "memory"}`))
	if err != nil || len(added.Storages) != 2 || len(c.Storages) != 1 {
		t.Fatalf("got %v, %v", added.Storages, err)
	}
	removed, err := added.Edit(append(path, "a"), nil)
	if err != nil || !slices.EqualFunc(removed.Storages, []string{"b"}, func(s Storage, name string) bool { return s.Name == name }) {
		t.Errorf("got %v, %v", removed.Storages, err)
	}
	if _, err := c.Edit([]string{"adminspace", "permissions", "write"}, []byte("true")); err == nil {
		t.Error("a setting outside the storage manager changed")
	}
	if _, err := c.Edit([]string{"plugins", "storage_manager", "__config__"}, []byte(`"x.json5"`)); err == nil {
		t.Error("a remote edit named a file to read")
	}
}
