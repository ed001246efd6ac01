package volumes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
)

// After each start, refused or not, the same keys hold the same values, and
// verify finds the fingerprints right.
func TestChangedSettingsAreRightOrRefused(t *testing.T) {
	on(t, "pebble bbolt fs influxdb s3", func(t *testing.T, site *testkit.Site) {
		local := site.Name == "pebble" || site.Name == "bbolt"
		settings := storageOn(site, testkit.Config{"history": "latest", "replication": testkit.Config{}})
		server := testkit.StartVarve(t, settings)
		for _, key := range []string{"s", "s/a", "s/b/c", "s/gone"} {
			write(t, server, "PUT", key, key)
		}
		write(t, server, "DELETE", "s/g$*", "")
		server.Stop()
		change := func(key string, value any, refusal string) {
			t.Helper()
			server.Config = rig.Merge(settings, testkit.Config{"plugins/storage_manager/storages/store/" + key: value})
			err := server.TryStart()
			if refusal == "" {
				must.Pass(t, err)
				settings = server.Config
			} else if err == nil || !strings.Contains(err.Error(), refusal) {
				t.Fatalf("%s: %v gave %v, want %q", key, value, err, refusal)
			} else {
				server.Config = settings
				server.Start()
			}
			got, verified := server.CLI("get", "**", "--format", "raw"), server.CLI("verify")
			if strings.Join(strings.Fields(got.Stdout), "") != "ss/as/b/c" || verified.Code != 0 {
				t.Fatalf("after %s: %v, the values are %+v, and verify says %+v", key, value, got, verified)
			}
			server.Stop()
		}
		change("key_expr", "s/*", "lies outside key_expr")
		change("replication/interval", 3, "")
		change("history", "all", "")
		change("history", "latest", "would hide")
		if local {
			change("strip_prefix", nil, "")
			change("key_expr", "**", "")
			change("volume", testkit.Config{"id": "fs"}, "to change volume")
		} else {
			change("strip_prefix", nil, "would rename the keys")
		}

		mark := filepath.Join(server.Data, "storages", "store", "VARVE-STORE")
		newer := strings.Replace(string(must.Get(os.ReadFile(mark))), "format ", "format 9", 1)
		must.Pass(t, os.WriteFile(mark, []byte(newer), 0o600))
		if err := server.TryStart(); err == nil || !strings.Contains(err.Error(), "use a newer varve") || string(must.Get(os.ReadFile(mark))) != newer {
			t.Errorf("a newer format gave %v", err)
		}
	})
}
