package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/bbolt"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/soak"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/server/storage/ledger"
	"github.com/varve-io/varve/server/storage/ledger/ledgertest"
)

// writer changes keys of its own, one write at a time, and knows what each may
// hold: what was last acknowledged, or any write since. "" is absence.
type writer struct {
	prefix   string
	rng      *rand.Rand
	possible [8][]string
	acked    int
}

func (w *writer) key(i int) string { return fmt.Sprint(w.prefix, i) }

func (w *writer) run(ctx context.Context, c *client.Client) {
	for err := error(nil); err == nil; {
		first := w.rng.IntN(len(w.possible))
		touched, value := w.possible[first:first+1], ""
		switch choice := w.rng.IntN(20); {
		case choice == 0:
			touched = w.possible[:]
			_, err = c.Delete(ctx, w.prefix+"*", client.Here)
		case choice == 1:
			_, err = c.Purge(ctx, w.key(first), client.Here)
		case choice < 5:
			_, err = c.Delete(ctx, w.key(first), client.Here)
		default:
			value = strings.Repeat(fmt.Sprint(w.rng.Int()), 1+w.rng.IntN(50))
			_, err = c.Put(ctx, w.key(first), []byte(value), client.Here)
		}
		for i := range touched {
			if err == nil {
				touched[i] = nil
			}
			touched[i] = append(touched[i], value)
		}
		if err == nil {
			w.acked++
		}
	}
}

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

// Each kill falls among acknowledged writes, repair from a second replica,
// retention and, now and then, a backup. The node is then checked while cut
// off, so that the other replica cannot hide a loss.
func TestKillsLoseAndReviveNothing(t *testing.T) {
	for name, volume := range durableVolumes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			killRepeatedly(t, volume(t), soak.Size(4, 1000/len(durableVolumes)))
		})
	}
}

func killRepeatedly(t *testing.T, volume durableVolume, kills int) {
	storage := testkit.Storage("s", "k/**", testkit.Config{
		"complete": true, "history": "all", "retention/max_age": "1s", "replication": testkit.Config{},
	})
	other := testkit.StartVarve(t, storage)
	link := testkit.StartRelay(t, other.Address)
	victim := testkit.NewVarve(t, storage, volume.config, testkit.Connect(link.Endpoint),
		testkit.Config{"connect/retry": testkit.Config{"period_init_ms": 20, "period_max_ms": 20}})
	otherSession, _ := dial(t, other)
	defer otherSession.Close()
	rng := rand.New(rand.NewPCG(7, 8))
	writers := make([]writer, 4)
	for i := range writers {
		writers[i] = writer{prefix: fmt.Sprintf("k/%d/", i), rng: rand.New(rand.NewPCG(uint64(i), 9))}
		for key := range writers[i].possible {
			writers[i].possible[key] = []string{""}
		}
	}
	acked := 0
	for kill := 0; ; kill++ {
		link.Cut()
		for range 200 {
			must.Pass(t, otherSession.Put(fmt.Sprint("k/missed/", rng.IntN(1000)), []byte("x")))
		}
		victim.Start()
		session, c := dial(t, victim)
		acked = 0
		for i := range writers {
			w := &writers[i]
			stored := values(t, c, w.prefix+"*")
			for key, possible := range w.possible {
				if got := stored[w.key(key)]; !slices.Contains(possible, got) {
					t.Fatalf("after kill %d, %s holds %.30q, and may hold %.30q", kill, w.key(key), got, possible)
				}
			}
			acked += w.acked
		}
		if kill == kills {
			must.Pass(t, session.Close())
			break
		}
		link.Heal()
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		_, err := c.Put(ctx, "k/ready", nil, client.Here)
		must.Pass(t, err)
		for i := range writers {
			running.Go(func() { writers[i].run(ctx, c) })
		}
		if kill%4 == 3 {
			running.Go(func() { _ = victim.Command("backup", filepath.Join(t.TempDir(), "backup"), "--timeout", "1s").Run() })
		}
		time.Sleep(time.Duration(50+rng.IntN(350)) * time.Millisecond)
		victim.Kill()
		stop()
		running.Wait()
		_ = session.Close() // its link is gone
	}
	if t.Logf("%d kills among %d acknowledged writes", kills, acked); acked == 0 {
		t.Error("no write was acknowledged")
	}
	victim.Kill()
	if volume.open != nil {
		store := must.Get(volume.open(filepath.Join(victim.Data, "storages", "s")))
		l := must.Get(ledger.Open(store, ledger.Settings{KeyExpr: "k/**", History: true, Replication: new(alignment.DefaultSettings())}))
		must.Pass(t, errors.Join(ledgertest.Audit(l), store.Close()))
	}
}
