//go:build peer

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
)

// replayed is sent to both servers, in order: "METHOD PATH [HEADER VALUE] [<< BODY]".
var replayed = []string{
	`PUT /demo/text Content-Type text/plain << héllo "x"`,
	`PUT /demo/json Content-Type application/json << {"b": [1, 2.5], "a": null}`,
	`PUT /demo/notjson Content-Type application/json << {oops`,
	`PUT /demo/charset Content-Type text/plain;charset=utf-8 << hi`,
	`PUT /demo/form Content-Type application/x-www-form-urlencoded << a=1`,
	`PUT /demo/custom Content-Type my/own << x`,
	`PUT /demo/empty Content-Type text/plain`,
	`PATCH /demo/a%20b/deep << bytes`,
	`PUT /elsewhere << x`,
	`GET /demo/**`,
	`GET /demo/*?anything=1;more`,
	`POST /demo/text << a payload`,
	`GET /demo/text?_raw`,
	`GET /demo/charset?_raw=true`,
	`GET /demo/custom?_raw`,
	`GET /demo/charset Accept text/html,application/json`,
	`GET /demo/text Accept application/xml,text/html`,
	`GET /demo/absent`,
	`GET /demo/absent?_raw`,
	`GET /demo/absent Accept text/html`,
	`GET /demo//x`,
	`GET /demo/**/**`,
	`PUT /demo/a*b << x`,
	`PUT /demo/c$* Content-Type text/plain << both`,
	`DELETE /demo/text`,
	`DELETE /demo/*/deep`,
	`GET /demo/**`,
	`GET /@/local/router`,
	`GET /@/*/router`,
	`GET /@/local/router/subscriber/demo/**`,
	`GET /@/local/router/queryable/demo/**`,
	`GET /@/local/router/linkstate/north`,
	`GET /@/local/router/plugins/*`,
	`GET /@/local/router/plugins/**`,
	`GET /@/local/router/subscriber/app/**`,
	`GET /@/local/router/token/app/**`,
	`GET /@/local/router/status/plugins/*/__path__`,
	`GET /@/local/router/status/plugins/storage_manager/volumes/**`,
	`GET /@/local/router/status/plugins/storage_manager/storages/*`,
	`GET /@/local/session/transport/unicast/*`,
	`GET /@/local/session/transport/unicast/*/link/*`,
	`PUT /@/local/router/config/plugins/storage_manager/storages/more << {key_expr: "more/**", strip_prefix: "more", volume: {id: "memory"}}`,
	`GET /@/local/router/status/plugins/storage_manager/storages/*`,
	`DELETE /@/local/router/config/plugins/storage_manager/storages/demo`,
	`GET /@/local/router/status/plugins/storage_manager/storages/*`,
	`GET /demo/**`,
}

// particular matches what differs between any two nodes: times, versions, ports and batch sizes.
var particular = regexp.MustCompile(`\d{19}/|version":"[^"]*"|127\.0\.0\.1:\d+|link/\d+|"mtu":\d+`)

// outcome returns a response in a form that two servers can agree on.
func outcome(t *testing.T, s *testkit.Server, request string) string {
	t.Helper()
	head, body, _ := strings.Cut(request, " << ")
	words := strings.Fields(head)
	r, _ := http.NewRequestWithContext(t.Context(), words[0], s.URL+words[1], strings.NewReader(body))
	if len(words) > 2 {
		r.Header.Set(words[2], words[3])
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK || len(text) == 0 {
		return response.Status
	}
	var entries []map[string]any
	if json.Unmarshal(text, &entries) == nil {
		var lines []string
		for _, entry := range entries {
			if record, ok := entry["value"].(map[string]any); ok {
				delete(record, "locators") // zenohd hides those on loopback
				delete(record, "is_shm")   // absent from a build without shared memory
			}
			line, _ := json.Marshal(entry)
			lines = append(lines, string(line))
		}
		slices.Sort(lines)
		text = []byte(strings.Join(lines, "\n"))
	}
	return response.Header.Get("Content-Type") + "\n" + particular.ReplaceAllString(string(text), "_")
}

func TestRESTAndAdminAnswerAsZenohdDoes(t *testing.T) {
	t.Parallel()
	config := []testkit.Config{
		testkit.Storage("demo", "demo/**"),
		{"id": "a1", "metadata/site": 7, "adminspace/permissions": testkit.Config{"read": true, "write": true}},
	}
	ours, theirs := testkit.StartVarve(t, config...), testkit.StartZenohd(t, config...)
	for _, s := range []*testkit.Server{ours, theirs} {
		stock := testkit.StockClient(t, s.Endpoint, testkit.Config{"id": "c1"})
		stock.Subscribe("app/news")
		stock.Token("app/alive")
		stock.Sync()
		testkit.EventuallyEqual(t, true, func() bool { return rig.Answers(s.URL + "/demo/x") })
	}
	for _, request := range replayed {
		got := outcome(t, ours, request)
		if !strings.HasPrefix(request, "GET") {
			equal(t, outcome(t, theirs, request), got)
			continue
		}
		// zenohd applies a write some time after it has answered.
		if err := rig.Poll(testkit.Patience, func() error {
			if want := outcome(t, theirs, request); got != want {
				return fmt.Errorf("%s\nvarve:  %s\nzenohd: %s", request, got, want)
			}
			return nil
		}); err != nil {
			t.Error(err)
		}
	}
}

func TestMovingDataFromZenohd(t *testing.T) {
	t.Parallel()
	old := testkit.StartZenohd(t, testkit.Storage("a", "a/**"))
	stock := testkit.StockClient(t, old.Endpoint)
	for i := range 500 {
		stock.Send(testkit.Sample{Key: fmt.Sprint("a/", i), Payload: []byte{byte(i), 0xff}, Encoding: "image/png"})
	}
	var export string
	testkit.EventuallyEqual(t, 500, func() int {
		export = succeeds(t, old.CLI("export", "a/**"))
		return strings.Count(export, "\n")
	})
	s := testkit.Serve(t, "--store", "a/**")
	succeeds(t, s.CLI("import", putFile(t, filepath.Join(t.TempDir(), "a.jsonl"), export)))
	sorted := func(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }
	sameText(t, sorted(succeeds(t, s.CLI("export", "a/**"))), sorted(export))

	fails(t, old.CLI("put", "a/k", "v"), 1, "not acknowledged")
	fails(t, old.CLI("backup", filepath.Join(t.TempDir(), "b")), 1, "varve export")
	mentions(t, succeeds(t, old.CLI("info")), "built with rustc")
}

// Building the peer leaves Zenoh's annotated file in Cargo's copy of the crate.
func TestZenohsAnnotatedConfigPasses(t *testing.T) {
	t.Parallel()
	home, _ := os.UserHomeDir()
	cargo := cmp.Or(os.Getenv("CARGO_HOME"), filepath.Join(home, ".cargo"))
	files, _ := filepath.Glob(filepath.Join(cargo, "registry", "src", "*", "zenoh-1.*", "DEFAULT_CONFIG.json5"))
	if len(files) == 0 {
		t.Fatalf("no DEFAULT_CONFIG.json5 under %s; run make peer", cargo)
	}
	for _, file := range files {
		mentions(t, succeeds(t, testkit.NewVarve(t).CLI("config", "check", file)), "peer")
	}
}
