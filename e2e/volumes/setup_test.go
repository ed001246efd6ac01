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

// site is one volume, ready for a storage.
type site struct {
	name string
	// config declares the volume, and volume is a storage's key of that name.
	config testkit.Config
	volume any
	// service and the relay in front of it are nil for a local volume.
	service *rig.Service
	relay   *rig.Relay
}

const influxPassword = "influx-secret"

func newSite(t *testing.T, name string) *site {
	s := &site{name: name, volume: name}
	var entry testkit.Config
	switch name {
	case "fs":
		s.volume = testkit.Config{"id": name, "dir": t.TempDir()}
		return s
	case "influxdb":
		s.service = testkit.StartInfluxDB(t)
		s.volume = testkit.Config{"id": name, "db": "data", "create_db": true}
		entry = testkit.Config{"private/username": "recorder", "private/password": influxPassword}
	case "s3":
		s.service, entry = testkit.StartS3(t), testkit.Config{}
		s.volume = testkit.Config{
			"id": name, "bucket": "data", "reuse_bucket": true, "private/access_key": rig.S3AccessKey, "private/secret_key": rig.S3SecretKey,
		}
	default:
		return s
	}
	s.relay = testkit.StartRelay(t, s.service.Address)
	entry["url"] = "http://" + s.relay.Address
	s.config = testkit.Config{"plugins/storage_manager/volumes/" + name: entry}
	return s
}

// on runs test on each of the volumes.
func on(t *testing.T, volumes string, test func(*testing.T, *site)) {
	t.Parallel()
	for name := range strings.FieldsSeq(volumes) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, name))
		})
	}
}

// storage returns the configuration of a node that keeps "s/**" on the site.
func (s *site) storage(settings ...testkit.Config) testkit.Config {
	settings = append(settings, testkit.Config{"volume": s.volume, "strip_prefix": "s"})
	return rig.Merge(s.config, testkit.Storage("store", "s/**", settings...))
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
