package testkit

import (
	"testing"

	"github.com/varve-io/varve/internal/rig"
)

// InfluxPassword is in the configuration of an InfluxDB site.
const InfluxPassword = "influx-secret"

// Site is one volume, ready for a storage. Its database or bucket is "data".
type Site struct {
	Name string
	// Config declares the volume, and Volume is a storage's key of that name.
	Config Config
	Volume Config
	// Service and the Relay in front of it are nil for a local volume.
	Service *rig.Service
	Relay   *rig.Relay
}

// NewSite starts the service of the named volume, if it has one.
func NewSite(t testing.TB, name string) *Site {
	t.Helper()
	s, entry := &Site{Name: name, Volume: Config{"id": name}}, Config{}
	switch name {
	case "fs":
		s.Volume["dir"] = t.TempDir()
		return s
	case "influxdb":
		s.Service = StartInfluxDB(t)
		s.Volume = Config{"id": name, "db": "data", "create_db": true}
		entry = Config{"private/username": "recorder", "private/password": InfluxPassword}
	case "s3":
		s.Service = StartS3(t)
		s.Volume = Config{"id": name, "bucket": "data", "private/access_key": rig.S3AccessKey, "private/secret_key": rig.S3SecretKey}
	default:
		return s
	}
	s.Relay = StartRelay(t, s.Service.Address)
	entry["url"] = "http://" + s.Relay.Address
	s.Config = Config{"plugins/storage_manager/volumes/" + name: entry}
	return s
}
