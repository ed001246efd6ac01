package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

const storagesSetting = "/router/config/plugins/storage_manager/storages"

func TestStoragesChangeAtRunTime(t *testing.T) {
	t.Parallel()
	s := testkit.StartVarve(t, testkit.Config{"adminspace/permissions/write": true},
		testkit.Storage("memo", "m/**"), testkit.Storage("disk", "d/**", testkit.Config{"volume": "pebble", "history": "all"}))
	stock := testkit.StockClient(t, s.Endpoint)
	values := func() string { return fmt.Sprint(stock.List("*/k")) }
	stock.Put("@/*"+storagesSetting+"/added", `{key_expr: "n/**", volume: "bbolt"}`)
	for _, key := range []string{"m/k", "d/k", "n/k"} {
		stock.Put(key, "v")
	}
	equal(t, values(), "[d/k=v m/k=v n/k=v]")

	// The last step fails: by then the others have started, and "disk" has stopped.
	answers(t, s, "PUT /@/local"+storagesSetting, `{
		another: {key_expr: "o/**", volume: "pebble"},
		cache: {key_expr: "m/**", volume: "memory"},
		disk: {key_expr: "d/**", volume: "pebble", history: "latest"}}`, 400, "storage disk", "history")
	answers(t, s, "PUT /@/local"+storagesSetting+"/memo/key_exp", `"x"`, 400, `"key_expr"`)
	answers(t, s, "PUT /@/local/router/config/adminspace/permissions/read", "false", 400, "only the settings under")
	equal(t, values(), "[d/k=v m/k=v n/k=v]")
	folders, _ := filepath.Glob(filepath.Join(s.Data, "storages", "*"))
	equal(t, len(folders), 2)

	answers(t, s, "DELETE /@/local"+storagesSetting+"/added", "", 200)
	answers(t, s, "PUT /@/local"+storagesSetting+"/disk/complete", "true", 200)
	equal(t, values(), "[d/k=v m/k=v]")
	equal(t, answers(t, s, "GET /@/local/router/status/plugins/storage_manager/storages/added", "", 200), "[]")
	s.Stop()
}

func TestAdminPermissions(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--cfg", `metadata:{site: 7, private: {pin: "hunter2"}}`)
	answers(t, s, "PUT /@/local"+storagesSetting+"/a", `{key_expr: "a/**", volume: "memory"}`, 403, "write is off")
	answers(t, s, "GET /@/local/router", "", 200, `"metadata":{"site":7}`)

	closed := testkit.Serve(t, "--adminspace-permissions", "none")
	equal(t, answers(t, closed, "GET /@/local/router/**", "", 200), "[]")
	fails(t, closed.CLI("status"), 1, "permissions.read")
}

func TestExploringCommands(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t)
	stock := testkit.StockClient(t, s.Endpoint)
	watch := listening(t, s, "alive", "--watch")
	token := listening(t, s, "token", "robot/1")
	equal(t, succeeds(t, s.CLI("alive", "robot/*")), "robot/1\n")
	equal(t, fmt.Sprint(stock.Tokens("robot/*")), "[robot/1]")
	token.Kill()
	awaitOutput(t, watch, "+ robot/1\n")
	awaitOutput(t, watch, "- robot/1\n")

	queryable := listening(t, s, "queryable", "ask/*", "42")
	equal(t, fmt.Sprint(stock.List("ask/me?x=1")), "[ask/me=42]")
	awaitOutput(t, queryable, "ask/me?x=1")
	answers(t, s, "GET /@/local/router/queryable/ask/*", "", 200, `"clients":["`)
	answers(t, s, "GET /@/local/session/**", "", 200, `"whatami":"client"`, `"src":"`+s.Endpoint)
	mentions(t, succeeds(t, s.CLI("info")), "attached to", "router", "varve ", s.Endpoint)
}
