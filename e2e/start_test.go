package e2e

import (
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

func putFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// filesUnder returns every path below dir, with its content.
func filesUnder(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // a folder has none
		files[path] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// refusesToStart requires a start that fails, says why, and leaves s.Dir as it was.
func refusesToStart(t *testing.T, s *testkit.Server, args []string, causes ...string) {
	t.Helper()
	before := filesUnder(t, s.Dir)
	result := s.CLI(append([]string{"serve"}, args...)...)
	if result.Code != 1 {
		t.Errorf("exit status %d", result.Code)
	}
	mentions(t, result.Stderr, causes...)
	if after := filesUnder(t, s.Dir); !maps.Equal(before, after) {
		t.Errorf("the files went from %v to %v", slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after)))
	}
}

// sampleConfig writes one of the sample files with the ports of s, as Windows saves it.
func sampleConfig(t *testing.T, s *testkit.Server, name string, edits ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "server", "config", "testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	port := func(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }
	edits = append(edits, "@PORT@", port(s.Address), "@HTTP@", port(s.URL), "\n", "\r\n")
	return putFile(t, filepath.Join(t.TempDir(), name), "\uFEFF"+strings.NewReplacer(edits...).Replace(string(text)))
}

func startSample(t *testing.T, name string, edits ...string) *testkit.Server {
	t.Helper()
	s := testkit.NewVarve(t)
	s.Config, s.Args = nil, []string{"-c", sampleConfig(t, s, name, edits...)}
	s.Start()
	return s
}

func TestFailedStartsChangeNothing(t *testing.T) {
	t.Parallel()
	s := testkit.NewVarve(t)
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	start := func(more ...string) []string {
		return append([]string{"--store", "a/**", "--rest-http-port", "none", "-l", s.Endpoint}, more...)
	}
	storage := func(volume string) []string {
		return start("--cfg", `plugins/storage_manager/storages/zeta:{key_expr: "z/**", volume: `+volume+`}`)
	}
	refusesToStart(t, s, start("-l", "tcp/"+busy.Addr().String()), busy.Addr().String(), "in use")
	refusesToStart(t, s, start("--rest-http-port", busy.Addr().String()), busy.Addr().String(), "--rest-http-port")

	foreign := putFile(t, filepath.Join(s.Dir, "photos", "cat.jpg"), "meow")
	refusesToStart(t, s, start("--data", filepath.Dir(foreign)), "not varve's", "cat.jpg")
	refusesToStart(t, s, storage(`"tape"`), "zeta", `unknown volume "tape"`)
	refusesToStart(t, s, storage(fmt.Sprintf(`{id: "pebble", dir: %q}`, foreign)), "storage zeta", "cat.jpg")
	refusesToStart(t, s, storage(`{id: "rocksdb", dir: "absent"}`), "storage zeta", "create_db")
	putFile(t, filepath.Join(s.Dir, "zenoh_backend_rocksdb", "old", "CURRENT"), "MANIFEST-000005\n")
	putFile(t, filepath.Join(s.Dir, "zenoh_backend_rocksdb", "old", "IDENTITY"), "x")
	refusesToStart(t, s, storage(`{id: "rocksdb", dir: "old"}`), "storage zeta", "RocksDB", "varve export")

	// Only opening finds these, and by then the storage "a" has been created.
	other := testkit.Serve(t, "--store", "z/**")
	refusesToStart(t, s, storage(fmt.Sprintf(`{id: "pebble", dir: %q}`, filepath.Join(other.Data, "storages", "z"))), "storage zeta")
	refusesToStart(t, s, start("--data", other.Data), "locked by another varve")

	typo := putFile(t, filepath.Join(t.TempDir(), "typo.json5"), "{\n  listen: {endpoint: []},\n}")
	refusesToStart(t, s, []string{"-c", typo}, "typo.json5:2", "listen.endpoint", `"endpoints"`)
}

func TestStopKeepsPlainPutsAndTheID(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--store", "a/**", "--history", "--log-format", "json")
	id := func() string {
		_, status := s.HTTP("GET", "/@varve/status", "")
		return status[:strings.IndexByte(status, ',')]
	}
	before := id()
	pub := s.Command("pub", "a/k", "-")
	pub.Stdin = strings.NewReader(strings.Repeat("line\r\n", 20000))
	succeeds(t, testkit.Run(t, pub))
	s.Restart()
	equal(t, succeeds(t, s.CLI("get", "a/k?_time=[..];_agg=count", "--format", "raw")), "20000")
	equal(t, id(), before)
	s.Args = []string{"--store", "renamed/**"}
	s.Restart()
	logs(t, s, `"msg":"stopped"`, "no storage serves the data in this folder")
}

func TestSampleConfigurations(t *testing.T) {
	t.Parallel()
	logs(t, startSample(t, "registry-replica.json5"), "plugins.rest.required")

	durable := startSample(t, "rocksdb-replica.json5")
	succeeds(t, durable.CLI("put", "shop/k", "v"))
	durable.Kill()
	durable.Start()
	equal(t, succeeds(t, durable.CLI("get", "shop/k", "--format", "raw")), "v")
	logs(t, durable, "served by Pebble", "replicated", filepath.Join("zenoh_backend_rocksdb", "till_ledger"))

	database := testkit.StartInfluxDB(t)
	database.Kill()
	influx := startSample(t, "influxdb-history.json5", "127.0.0.1:@INFLUX@", database.Address)
	succeeds(t, influx.CLI("put", "fleet/1/odom", "v"))
	logs(t, influx, "fleet_odometry", "connection refused")
	shown := answers(t, influx, "GET /@/local/router/**", "", 200, "fleet_odometry") + answers(t, influx, "GET /@varve/status", "", 200) + influx.Log()
	equal(t, strings.Contains(shown, "example-admin") || strings.Contains(shown, "example-not-a-secret"), false)
	answers(t, influx, "GET /fleet/1/odom", "", 503, "fleet_odometry")
	if err := database.Start(); err != nil {
		t.Fatal(err)
	}
	logs(t, influx, "the volume has been read")
	equal(t, succeeds(t, influx.CLI("get", "fleet/1/odom", "--format", "raw")), "v")

	old := testkit.NewVarve(t)
	refusesToStart(t, old, []string{"-c", sampleConfig(t, old, "pre-1.0-replica.json5")},
		"replica_config", "now replication", "plugins_loading.search_dirs", `["router","peer"]`)
}

func TestOnlyTheCompleteStorageAnswersAllComplete(t *testing.T) {
	t.Parallel()
	for _, rename := range []string{`"readings"`, `"zz-readings"`} {
		s := startSample(t, "plain.json", `"readings"`, rename)
		stock := testkit.StockClient(t, s.Endpoint)
		stock.Put("greenhouse/k", "v")
		ask := func(target string) string {
			return fmt.Sprint(stock.Query(testkit.Query{Selector: "greenhouse/**", Target: target, Consolidation: "none"}))
		}
		equal(t, ask("all_complete"), "[greenhouse/k=v]")
		equal(t, ask("all"), "[greenhouse/k=v greenhouse/k=v]")
		mentions(t, fmt.Sprint(stock.Get("greenhouse/**?_complete=2")), "error: ", "1 of 2")
	}
}

// logs waits until the server's log has each of parts.
func logs(t *testing.T, s *testkit.Server, parts ...string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if i := slices.IndexFunc(parts, func(part string) bool { return !strings.Contains(s.Log(), part) }); i >= 0 {
			return fmt.Errorf("the log lacks %q", parts[i])
		}
		return nil
	})
}
