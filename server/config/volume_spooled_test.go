package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varve-io/varve/backends/fs"
	"github.com/varve-io/varve/backends/influxdb"
)

func withVolume(t *testing.T, volumes, volume string) Flags {
	text := fmt.Sprintf(`{plugins: {storage_manager: {volumes: {%s}, storages: {s: {key_expr: "s/**", volume: {%s}}}}}}`, volumes, volume)
	return Flags{File: write(t, "f.json5", text)}
}

func TestAnInfluxDBStorageKeepsHistoryAsInZenohd(t *testing.T) {
	c := load(t, Flags{File: write(t, "f.json5", sample(t, "influxdb-history.json5"))})
	s := c.Storages[0]
	account := influxdb.Account{Name: "example-admin", Secret: "example-not-a-secret"}
	want := influxdb.Settings{URL: "http://127.0.0.1:7003", Database: "fleet_odometry", Create: true, Admin: account, User: account}
	if s.Volume.Settings != want || !s.History || !s.PurgeOnDelete || s.Volume.Destroy {
		t.Errorf("got %+v", s)
	}
	if shown := fmt.Sprint(c.Describe(), c.Notices, string(s.Volume.Shown)); strings.Contains(shown, "example-") {
		t.Errorf("a secret shows in %s", shown)
	}
}

func TestFilesLieWhereZenohdPutsThem(t *testing.T) {
	root := t.TempDir()
	t.Setenv("ZENOH_BACKEND_FS_ROOT", root)
	s := load(t, withVolume(t, "fs: {}", `id: "fs", dir: "a/b", read_only: true`)).Storages[0]
	if s.Volume.Settings != (fs.Settings{Dir: filepath.Join(root, "a", "b"), GuessTypes: true}) || !s.ReadOnly {
		t.Errorf("got %+v", s)
	}
}

func TestWrongVolumeKeysAreNamedWithoutSecrets(t *testing.T) {
	for _, c := range []struct{ volumes, volume, want string }{
		{"", `id: "fs", dir: "../x"`, `without ".."`},
		{"", `id: "fs", dir: "x", read_only: true, on_closure: "delete_all"`, "read_only"},
		{"", `id: "influxdb"`, "url: this key is required"},
		{`influxdb: {url: "http://me:hunter2@127.0.0.1:1"}`, `id: "influxdb"`, "without a user"},
		{`influxdb: {url: "me:hunter2"}`, `id: "influxdb"`, "want a URL"},
		{`influxdb: {url: "http://127.0.0.1:1", password: "hunter2"}`, `id: "influxdb"`, "go together"},
		{`influxdb2: {url: "http://127.0.0.1:1"}`, `id: "influxdb2"`, "org_id and token"},
		{"", `id: "s3"`, "bucket: this key is required"},
		{"", `id: "s3", bucket: "b", private: {secret_key: "hunter2"}`, "go together"},
		{"", `id: "s3", bucket: "b", on_closure: "drop_db"`, "destroy_bucket"},
		{`s3: {url: "http://127.0.0.1:1", tls: {}}`, `id: "s3", bucket: "b"`, "https"},
	} {
		_, err := Load(withVolume(t, c.volumes, c.volume))
		if wantAll(t, err, c.want); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("a secret shows in %v", err)
		}
	}
}
