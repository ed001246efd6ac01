package volumes

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varve-io/varve/backends/influxdb"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

// backUp returns the backup of a Pebble storage on which fill has run.
func backUp(t *testing.T, settings testkit.Config, fill func(*testkit.Server)) string {
	source, file := testkit.StartVarve(t, storageOn(testkit.NewSite(t, "pebble"), settings)), filepath.Join(t.TempDir(), "backup")
	fill(source)
	if result := source.CLI("backup", file); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	source.Stop()
	return file
}

// restore puts a backup where target, which has not started, will look for it.
func restore(t *testing.T, file string, target *testkit.Server) testkit.Result {
	config := filepath.Join(t.TempDir(), "config.json")
	must.Pass(t, os.WriteFile(config, must.Get(json.Marshal(target.Config)), 0o600))
	return target.CLI("restore", file, "--data", target.Data, "-c", config)
}

func refused(t *testing.T, result testkit.Result, cause string) {
	t.Helper()
	if result.Code != 1 || !strings.Contains(result.Stderr, cause) {
		t.Errorf("got %+v, want a failure that says %q", result, cause)
	}
}

func TestARestoreFillsThePlace(t *testing.T) {
	on(t, "fs influxdb s3", func(t *testing.T, site *testkit.Site) {
		large := strings.Repeat("2", 2000)
		file := backUp(t, history, func(source *testkit.Server) {
			write(t, source, "PUT", "s/k", "1")
			write(t, source, "PUT", "s/k", large)
			write(t, source, "PUT", "s/old/k", "gone")
			write(t, source, "DELETE", "s/old/**", "")
		})
		refused(t, restore(t, file, testkit.NewVarve(t, storageOn(site, testkit.Config{"history": "latest"}))), "history")
		site.Volume["read_only"] = true
		refused(t, restore(t, file, testkit.NewVarve(t, storageOn(site, history))), "read_only")
		delete(site.Volume, "read_only")

		if result := restore(t, file, testkit.NewVarve(t, storageOn(site, history))); result.Code != 0 {
			t.Fatal(result.Stderr)
		}
		again := testkit.NewVarve(t, storageOn(site, history))
		refused(t, restore(t, file, again), "holds data already")
		again.Start() // on an empty disk, as the refusal has left nothing
		client := testkit.StockClient(t, again.Endpoint)
		expect(t, client, "s/old/**")
		if got := ask(client, "s/k?_time=[..]"); len(got) != 2 || string(got[0].Payload)+string(got[1].Payload) != "1"+large {
			t.Errorf("got %q", got)
		}
	})
}

func TestAPlaceWithHalfARestoreIsNotServed(t *testing.T) {
	on(t, "influxdb", func(t *testing.T, site *testkit.Site) {
		file := backUp(t, history, func(source *testkit.Server) {
			for i := range 16 { // more than one commit holds
				write(t, source, "PUT", "s/a/"+string(rune('a'+i)), strings.Repeat("x", 300_000))
			}
			write(t, source, "PUT", "s/z", strings.Repeat("x", influxdb.MaxValueSize))
		})
		target := testkit.NewVarve(t, storageOn(site, history))
		refused(t, restore(t, file, target), "InfluxDB's limit")
		if err := target.TryStart(); err == nil || !strings.Contains(err.Error(), "restore") {
			t.Errorf("a start gave %v", err)
		}
	})
}

func TestLatestValuesRestoredAsHistoryHaveNoPast(t *testing.T) {
	t.Parallel()
	file := backUp(t, nil, func(source *testkit.Server) { write(t, source, "PUT", "s/k", "v") })
	target := testkit.NewVarve(t, storageOn(testkit.NewSite(t, "pebble"), history))
	if result := restore(t, file, target); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	target.Start()
	expectError(t, testkit.StockClient(t, target.Endpoint), "s/k?_at=now(-1h)", "reaches back")
}
