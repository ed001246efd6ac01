package config

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/varve-io/varve/backends/fs"
	"github.com/varve-io/varve/backends/influxdb"
	"github.com/varve-io/varve/backends/s3"
)

// readFilesStorage leaves Settings nil for a volume that is just a name.
func readFilesStorage(_ *Config, _ any, own value, s *Storage) {
	if !own.isSet() {
		return
	}
	settings := fs.Settings{GuessTypes: true}
	if dir := own.get("dir"); dir.text(&settings.Dir) {
		if !filepath.IsAbs(settings.Dir) && (!filepath.IsLocal(settings.Dir) || filepath.Clean(settings.Dir) == ".") {
			dir.fail(`want the name of a folder, without ".."`)
		}
		root := cmp.Or(os.Getenv("ZENOH_BACKEND_FS_ROOT"), filepath.Join(zenohHome(), "zenoh_backend_fs"))
		settings.Dir = within(root, settings.Dir)
	}
	own.get("follow_links").boolean(&settings.FollowLinks)
	own.get("keep_mime_types").boolean(&settings.GuessTypes)
	own.get("read_only").boolean(&s.ReadOnly)
	readClosure(own, s, "delete_all")
	s.Volume.Settings = settings
}

// readClosure reads on_closure, and returns its word if that destroys anything.
func readClosure(own value, s *Storage, destroying ...string) (word string) {
	choices := map[string]string{"do_nothing": ""}
	for _, name := range destroying {
		choices[name] = name
	}
	choice(own.get("on_closure"), &word, choices)
	if s.Volume.Destroy = word != ""; s.Volume.Destroy && s.ReadOnly {
		own.get("on_closure").fail("a read_only storage cannot remove its data")
	}
	return word
}

// serviceURL never shows the text, which may hold a password.
func (v value) serviceURL(dst *string) bool {
	return parsed(v, dst, func(text string) (string, error) {
		u, err := url.Parse(text)
		switch {
		case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
			return "", errors.New(`want a URL such as "http://localhost:8086"`)
		case u.User != nil || u.RawQuery != "" || u.Fragment != "":
			return "", errors.New(`want a URL without a user, password or query; credentials go under "private"`)
		}
		return strings.TrimSuffix(text, "/"), nil
	})
}

// pair reads two secrets that go together.
func (v value) pair(first, second string, a, b *string) bool {
	hasFirst, hasSecond := v.secret(first).text(a), v.secret(second).text(b)
	if hasFirst != hasSecond {
		v.fail("%s and %s go together", first, second)
	}
	return hasFirst && hasSecond
}

// influxBackend reads the keys for InfluxDB 1.x or 2.x.
func influxBackend(v2 bool) backend {
	name, secret := "username", "password"
	if v2 {
		name, secret = "org_id", "token"
	}
	volume := func(entry value) any {
		settings := influxdb.Settings{V2: v2}
		entry.get("url").required().serviceURL(&settings.URL)
		if !entry.pair(name, secret, &settings.Admin.Name, &settings.Admin.Secret) && v2 {
			entry.fail("org_id and token are required")
		}
		return settings
	}
	return backend{volume: volume, storage: func(_ *Config, volume any, own value, s *Storage) {
		settings, _ := volume.(influxdb.Settings)
		settings.User = settings.Admin
		own.pair(name, secret, &settings.User.Name, &settings.User.Secret)
		if db := own.get("db"); db.text(&settings.Database) && (settings.Database == "" || strings.Contains(settings.Database, "/")) {
			db.fail(`want a name that is not empty and has no "/"`)
		}
		own.get("create_db").boolean(&settings.Create)
		own.get("read_only").boolean(&s.ReadOnly)
		settings.DropDatabase = readClosure(own, s, "drop_series", "drop_db") == "drop_db"
		s.Volume.Settings, s.Remote, s.History, s.PurgeOnDelete = settings, true, true, true
	}}
}

func readS3Volume(entry value) any {
	var settings s3.Settings
	entry.get("url").serviceURL(&settings.URL)
	entry.get("region").text(&settings.Region)
	tls := entry.get("tls")
	parsed(tls.secret("root_ca_certificate_base64"), &settings.RootCertificates, base64.StdEncoding.DecodeString)
	parsed(tls.secret("root_ca_certificate_file"), &settings.RootCertificates, os.ReadFile)
	if tls.isSet() && strings.HasPrefix(strings.ToLower(settings.URL), "http:") {
		tls.fail("this needs a url that starts with https://")
	}
	return settings
}

func readS3Storage(_ *Config, volume any, own value, s *Storage) {
	settings, _ := volume.(s3.Settings)
	if bucket := own.get("bucket").required(); bucket.text(&settings.Bucket) && (settings.Bucket == "" || strings.Contains(settings.Bucket, "/")) {
		bucket.fail(`want a name that is not empty and has no "/"`)
	}
	own.pair("access_key", "secret_key", &settings.AccessKey, &settings.SecretKey)
	own.get("reuse_bucket").boolean(&settings.Reuse)
	own.get("upload_interval").age(&settings.Interval)
	own.get("read_only").boolean(&s.ReadOnly)
	readClosure(own, s, "destroy_bucket")
	s.Volume.Settings, s.Remote = settings, true
}
