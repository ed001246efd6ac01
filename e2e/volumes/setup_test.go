package volumes

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/server/status"
)

// on runs test on each of the volumes.
func on(t *testing.T, volumes string, test func(*testing.T, *testkit.Site)) {
	t.Parallel()
	for name := range strings.FieldsSeq(volumes) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, testkit.NewSite(t, name))
		})
	}
}

// storageOn returns the configuration of a node that keeps "s/**" on the site.
func storageOn(s *testkit.Site, settings ...testkit.Config) testkit.Config {
	settings = append(settings, testkit.Config{"volume": s.Volume, "strip_prefix": "s"})
	return rig.Merge(s.Config, testkit.Storage("store", "s/**", settings...))
}

var history = testkit.Config{"history": "all"}

func spoolOf(t *testing.T, server *testkit.Server) spool.Status {
	t.Helper()
	_, text := server.HTTP("GET", "/@varve/status", "")
	var node status.Node
	if err := json.Unmarshal([]byte(text), &node); err != nil || node.Storages[0].Spool == nil || node.Storages[0].Dropped > 0 {
		t.Fatalf("the status is %s (%v)", text, err)
	}
	return *node.Storages[0].Spool
}

func awaitUploaded(t *testing.T, server *testkit.Server) {
	t.Helper()
	testkit.EventuallyEqual(t, 0, func() uint64 { return spoolOf(t, server).PendingEvents })
}

// write sends an acknowledged put or delete.
func write(t *testing.T, server *testkit.Server, method, key, value string) {
	t.Helper()
	if code, text := server.HTTP(method, "/"+key, value, "Content-Type", "text/plain"); code/100 != 2 {
		t.Fatalf("%s %s: %d %s", method, key, code, text)
	}
}

// ask returns the replies in their order.
func ask(client *testkit.Stock, selector string) []testkit.Reply {
	return client.Query(testkit.Query{Selector: selector, Consolidation: "none"})
}

func expect(t *testing.T, client *testkit.Stock, selector string, want ...string) {
	t.Helper()
	if got := testkit.Strings(ask(client, selector)); !slices.Equal(got, want) {
		t.Fatalf("%s: got %q, want %q", selector, got, want)
	}
}

func expectError(t *testing.T, client *testkit.Stock, selector, text string) {
	t.Helper()
	if got := ask(client, selector); len(got) != 1 || !got[0].IsError || !strings.Contains(string(got[0].Payload), text) {
		t.Fatalf("%s: got %q, want an error that says %q", selector, got, text)
	}
}
