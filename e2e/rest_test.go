package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

// answers requires a status, and a body that has each of parts.
func answers(t *testing.T, s *testkit.Server, request, body string, status int, parts ...string) string {
	t.Helper()
	words := strings.Fields(request) // method, path, then pairs of header and value
	got, answer := s.HTTP(words[0], words[1], body, words[2:]...)
	if got != status {
		t.Errorf("%s: status %d, want %d: %s", request, got, status, answer)
	}
	mentions(t, answer, parts...)
	return answer
}

func TestRESTWritesAreOnDiskWhenTheyReturn(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--store", "a/**", "--history")
	equal(t, answers(t, s, "PUT /a/j Content-Type application/json", `{"n": 1}`, 200), "")
	answers(t, s, "PUT /a/caf%C3%A9%20x?_acks=1&_ts=2024-01-01T01:00:00+01:00 Content-Type text/plain", "<b>", 200, `"acks":1`, `"7318912894186291200/1"`)
	answers(t, s, "PATCH /a/gone", "x", 200)
	answers(t, s, "DELETE /a/gone", "", 200)
	answers(t, s, "PUT /nobody/stores/this", "x", 200)
	s.Kill()
	s.Start()
	answers(t, s, "GET /a/**", "", 200, `[{"key":"a/café x","value":"<b>","encoding":"text/plain","timestamp":"`, `"value":{"n":1}`)
	equal(t, answers(t, s, "GET /a/gone", "", 200), "[]")
	equal(t, answers(t, s, "GET /a/j?_raw", "", 200), `{"n": 1}`)
	equal(t, answers(t, s, "GET /a/caf$* Accept text/html", "", 200), "<dl>\n<dt>a/café x</dt>\n<dd>&lt;b&gt;</dd>\n</dl>\n")
	answers(t, s, "GET /a/gone?_time=%5Bnow(-1h)%3B2h%5D&_deletes", "", 200, `"value":"eA=="`, `"kind":"delete"`)
	answers(t, s, "GET /a/**?n%3E0=&_limit=5", "", 200, `[{"key":"a/j"`)
	answers(t, s, "DELETE /a/gone?_op=purge", "", 200)
	equal(t, answers(t, s, "GET /a/gone?_time=[..]", "", 200), "[]")
	answers(t, s, "GET /@varve/metrics", "", 200, `varve_storage_keys{storage="a"} 2`, "varve_routing_dropped_samples_total 0")
}

func TestRESTErrorsHaveAStatus(t *testing.T) {
	t.Parallel()
	s := testkit.StartVarve(t, testkit.Storage("a", "a/**", testkit.Config{"complete": true}), testkit.Config{"plugins/rest/max_body_size": "1KiB"})
	answers(t, s, "PUT /a/k", strings.Repeat("x", 1024), 200)
	answers(t, s, "PUT /a/k", strings.Repeat("x", 1025), 413, "max_body_size")
	answers(t, s, "GET /a//k", "", 400)
	answers(t, s, "GET /a/k?_time=soon", "", 400, "_time")
	answers(t, s, "GET /a/k?_at=2020-01-01", "", 400, "history")
	answers(t, s, "GET /a/k?_op=delete", "", 400, "GET never writes")
	answers(t, s, "GET /a/k?x=1%3B%5Fop=delete", "", 400, "GET never writes")
	answers(t, s, "PUT /a/k?_op=delete", "", 400, "contradicts")
	answers(t, s, "PUT /a/k?_acks=0&_ts=2099-01-01T00:00:00Z", "", 400, "ahead")
	answers(t, s, "GET /a/k?_complete=2", "", 503, "1 of 2")
	answers(t, s, "PUT /a/k?_acks=2", "", 503, "1 of 2")
	answers(t, s, "PUT /b/k?_acks=1", "", 503)
	answers(t, s, "TRACE /a/k", "", 405)
	equal(t, len(answers(t, s, "GET /a/k?_raw", "", 200)), 1024)
}

func TestRESTPassesNoErrorOffAsData(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--store", "a/**")
	answers(t, s, "PUT /a/k", "v", 200)
	app := testkit.StockClient(t, s.Endpoint)
	app.Answer(testkit.Queryable{Key: "a/app", Replies: []testkit.Reply{{Sample: testkit.Sample{Payload: []byte("broken")}, IsError: true}}})
	app.Sync()
	answers(t, s, "GET /a/*", "", 200, `"key":"ERROR"`, `"key":"a/k"`)
	answers(t, s, "GET /a/app?_raw", "", 502, "broken")
	answers(t, s, "GET /a/*?_format=csv", "", 502, "broken")
	export := putFile(t, filepath.Join(t.TempDir(), "a.jsonl"), answers(t, s, "GET /a/*?_format=jsonl", "", 200, `"key":"a/k"`))
	fails(t, s.CLI("import", export), 1, "incomplete", "broken")
}

func TestRESTStreamsALargeAnswerInKeyOrder(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--store", "a/**", "--volume", "memory")
	var rows strings.Builder
	for i := range 20000 {
		fmt.Fprintf(&rows, `{"key":"a/%05d","value":%d}`+"\n", i, i)
	}
	load := s.Command("import", "-")
	load.Stdin = strings.NewReader(rows.String())
	succeeds(t, testkit.Run(t, load))
	var entries []struct{ Value int }
	equal(t, json.Unmarshal([]byte(answers(t, s, "GET /a/**", "", 200)), &entries), nil)
	equal(t, len(entries), 20000)
	for i, entry := range entries {
		if entry.Value != i {
			t.Fatalf("entry %d is %d", i, entry.Value)
		}
	}
}

func TestEventStreamEndsWithTheServer(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t)
	request, _ := http.NewRequestWithContext(t.Context(), "GET", s.URL+"/a/**", nil)
	request.Header.Set("Accept", "text/event-stream")
	response, err := (&http.Client{Timeout: 2 * testkit.Patience}).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answers(t, s, "PUT /a/k Content-Type text/plain", "two\nlines", 200)
	answers(t, s, "DELETE /a/k", "", 200)
	s.Stop()
	var text strings.Builder
	_, err = bufio.NewReader(response.Body).WriteTo(&text)
	equal(t, err, nil)
	mentions(t, text.String(), "event: PUT\n"+`data: {"key":"a/k","value":"two\nlines",`, "}\n\nevent: DELETE\n"+`data: {"key":"a/k","value":null,`)
}
