package faults

import (
	"errors"
	"reflect"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/fs"
	"github.com/varve-io/varve/backends/influxdb"
	"github.com/varve-io/varve/backends/s3"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/backends/spool/spooltest"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
)

// spooledVolume uploads often, so that kills fall into uploads. Opening it
// also checks that a rebuild from the place alone gives the node's records.
func spooledVolume(name string) func(*testing.T) durableVolume {
	return func(t *testing.T) durableVolume {
		site := testkit.NewSite(t, name)
		storage := spooltest.Storage(true)
		storage.KeyExpr, storage.StripPrefix = "k/**", ""
		remote := func(storage spool.Storage) spool.Remote {
			switch name {
			case "fs":
				return fs.New(fs.Settings{Dir: site.Volume["dir"].(string)}, storage)
			case "influxdb":
				return influxdb.New(influxdb.Settings{URL: site.Service.URL, Database: "data"}, storage)
			}
			return must.Get(s3.New(t.Context(), s3.Settings{URL: site.Service.URL, Bucket: "data", AccessKey: rig.S3AccessKey, SecretKey: rig.S3SecretKey}, storage))
		}
		if name == "s3" {
			site.Volume["upload_interval"] = "50ms"
		}
		config := rig.Merge(site.Config, testkit.Config{storagePath + "volume": site.Volume})
		return durableVolume{config, func(dir string) (backends.Store, error) {
			open := func() *spool.Store {
				return must.Get(spool.Open(t.Context(), remote(storage), spool.Options{Storage: storage, Dir: dir}))
			}
			left := open()
			want := records(t, left)
			must.Pass(t, errors.Join(left.Drain(t.Context()), left.Close())) // or it would tidy under the reader
			reader := storage
			reader.ReadOnly = true
			rebuilt := must.Get(spool.Open(t.Context(), remote(reader), spool.Options{Storage: reader, Dir: t.TempDir()}))
			if got := records(t, rebuilt); !reflect.DeepEqual(got, want) {
				t.Errorf("a rebuild gave %d records that differ from the node's %d", len(got), len(want))
			}
			must.Pass(t, rebuilt.Close())
			return open(), nil
		}}
	}
}

func records(t *testing.T, store backends.Store) (all []string) {
	view := must.Get(store.View())
	cursor := must.Get(view.Records(backends.Values))
	for e := cursor.Seek(""); e != nil; e = cursor.Next() {
		all = append(all, string(spool.AppendEvent(nil, e)))
	}
	must.Pass(t, errors.Join(cursor.Close(), view.Close()))
	return all
}
