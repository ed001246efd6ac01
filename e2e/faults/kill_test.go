package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/bbolt"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/soak"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/inspect"
	"github.com/varve-io/varve/server/status"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/ledger/ledgertest"
)

// durableVolume is a volume's settings, and how to open its local files.
type durableVolume struct {
	config testkit.Config
	open   func(dir string) (backends.Store, error)
}

var durableVolumes = map[string]func(*testing.T) durableVolume{
	"pebble": func(*testing.T) durableVolume {
		return durableVolume{testkit.Config{storagePath + "volume": "pebble"}, func(dir string) (backends.Store, error) { return pebble.Open(dir, pebble.Options{}) }}
	},
	"bbolt": func(*testing.T) durableVolume {
		return durableVolume{testkit.Config{storagePath + "volume": "bbolt"}, bbolt.Open}
	},
	"fs":       spooledVolume("fs"),
	"influxdb": spooledVolume("influxdb"),
	"s3":       spooledVolume("s3"),
}

const storagePath = "plugins/storage_manager/storages/s/"

// Each kill falls among acknowledged writes, and is aimed at one of the moments
// below. The node is then checked while cut off, so that the other replica
// cannot hide a loss.
func TestKillsLoseAndReviveNothing(t *testing.T) {
	for name, volume := range durableVolumes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			killRepeatedly(t, volume(t), soak.Size(len(moments), 1000/len(durableVolumes)))
		})
	}
}

// victim is the node that is killed, with its link to a second replica.
type victim struct {
	*testkit.Server
	t       *testing.T
	link    *rig.Relay
	rng     *rand.Rand
	running sync.WaitGroup
}

func (v *victim) within(d time.Duration) { time.Sleep(time.Duration(v.rng.Int64N(int64(d)))) }

func (v *victim) await(what string, reached func(status.Storage) bool) {
	testkit.Eventually(v.t, func() error {
		if !reached(inspect.Storage(v.t, v.Server)) {
			return errors.New("there is no " + what)
		}
		return nil
	})
}

// moments each return when it is time for the kill.
var moments = []func(*victim){duringWrites, duringRepair, duringRetention, duringBackup, duringUpload, duringRecovery}

func duringWrites(v *victim) {
	v.link.Heal()
	v.within(400 * time.Millisecond)
}

func duringRepair(v *victim) {
	v.link.Throttle(400 << 10)
	v.link.Heal()
	v.await("repair", func(s status.Storage) bool { return s.Replication.EventsTaken > 0 })
	v.within(50 * time.Millisecond)
	v.link.Throttle(0)
}

func duringRetention(v *victim) {
	v.link.Heal()
	before := inspect.Storage(v.t, v.Server).HistorySince
	v.await("retention", func(s status.Storage) bool { return s.HistorySince.After(before) })
}

// A backup that a kill cuts short leaves no file, and any other is whole.
func duringBackup(v *victim) {
	file := filepath.Join(v.t.TempDir(), "backup")
	left := func() []string { return must.Get(filepath.Glob(file + "*")) }
	v.running.Go(func() {
		if err := v.Command("backup", file, "--timeout", "5s").Run(); err == nil {
			if result := v.CLI("restore", file, "--verify"); result.Code != 0 {
				v.t.Errorf("a backup that succeeded is not whole: %s", result.Stderr)
			}
		} else if len(left()) > 0 {
			v.t.Errorf("a backup that failed left %v", left())
		}
	})
	for end := time.Now().Add(5 * time.Second); len(left()) == 0 && time.Now().Before(end); {
		time.Sleep(time.Millisecond)
	}
	v.within(30 * time.Millisecond)
}

func duringUpload(v *victim) {
	v.link.Heal()
	v.await("upload", func(s status.Storage) bool { return s.Spool == nil || s.Spool.PendingEvents > 0 })
	v.within(150 * time.Millisecond)
}

func duringRecovery(v *victim) {
	v.within(200 * time.Millisecond)
	v.Kill()
	must.Pass(v.t, v.Launch())
	v.within(200 * time.Millisecond)
	v.Process.Kill()
}

func killRepeatedly(t *testing.T, volume durableVolume, kills int) {
	storage := testkit.Storage("s", "k/**", testkit.Config{
		"complete": true, "history": "all", "retention/max_age": "1s", "replication": testkit.Config{},
	})
	other := testkit.StartVarve(t, storage)
	v := &victim{t: t, link: testkit.StartRelay(t, other.Address), rng: rand.New(rand.NewPCG(7, 8))}
	v.Server = testkit.NewVarve(t, storage, volume.config, testkit.Connect(v.link.Endpoint), redialAtOnce)
	otherSession, otherClient := dial(t, other)
	defer otherSession.Close()
	writers := newWriters(4)
	for kill := 0; kill < kills; kill++ {
		v.link.Cut()
		for range 200 {
			must.Pass(t, otherSession.Put(fmt.Sprint("k/missed/", v.rng.IntN(300)), noise(400)))
		}
		v.Start()
		session, c := dial(t, v.Server)
		checkWriters(t, c, writers, kill)
		ctx, stop := context.WithCancel(t.Context())
		must.Get(c.Put(ctx, "k/ready", nil, client.Here))
		for _, w := range writers {
			v.running.Go(func() { w.run(ctx, c) })
		}
		moments[kill%len(moments)](v)
		v.Kill()
		stop()
		v.running.Wait()
		_ = session.Close() // its link is gone
		if kill%20 == 19 || kill == kills-1 {
			v.audit(volume)
		}
	}

	v.link.Cut()
	v.Start()
	session, c := dial(t, v.Server)
	defer session.Close()
	acked := checkWriters(t, c, writers, kills)
	if t.Logf("%d kills among %d acknowledged writes", kills, acked); acked == 0 {
		t.Error("no write was acknowledged")
	}
	v.link.Heal()
	testkit.Eventually(t, func() error {
		if !maps.Equal(values(t, c, "k/**"), values(t, otherClient, "k/**")) {
			return errors.New("the replicas differ")
		}
		return nil
	})
	checkWriters(t, c, writers, kills)
}

// audit compares the stored fingerprints with recomputed ones.
func (v *victim) audit(volume durableVolume) {
	store := must.Get(volume.open(filepath.Join(v.Data, "storages", "s")))
	l := must.Get(ledger.Open(store, ledger.Settings{KeyExpr: "k/**", History: true, Replication: new(alignment.DefaultSettings())}))
	must.Pass(v.t, errors.Join(ledgertest.Audit(l), store.Close()))
}
