package spooltest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/backup"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
)

// load is what a benchmark stores. More than one version means history.
type load struct {
	shape                string
	keys, versions, size int
}

var loads = []load{
	{"flat", 10, 20_000, 8}, {"deep", 1000, 200, 128}, {"ros", 20_000, 20, 128},
	{"flat", 5000, 1, 8}, {"random", 2000, 1, 4 << 10}, {"ros", 2000, 1, 4 << 10}, {"deep", 2000, 1, 4 << 10},
	{"flat", 100, 1, 512 << 10}, {"flat", 5, 2, 16 << 20},
}

// key ends in "/a" for every tenth.
func (l load) key(i int) string {
	last := string(rune('a' + i%10))
	switch l.shape {
	case "deep":
		return fmt.Sprintf("s/site/%d/hall/%d/line/%d/cell/%d/%s", i/1000, i/100%10, i/50%2, i/10%5, last)
	case "random":
		return fmt.Sprintf("s/%.12x/%s", sha256.Sum256(fmt.Append(nil, i)), last)
	case "ros":
		return fmt.Sprintf("s/0/robot_%d/odom/nav_msgs::msg::dds_::Odometry_/RIHS01_%x/%s", i/10, sha256.Sum256(nil), last)
	}
	return fmt.Sprintf("s/%d/%s", i/10, last)
}

func (l load) payload(rng *rand.ChaCha8) string {
	x := float64(rng.Uint64()%100_000) / 1000
	switch {
	case l.size <= 8:
		return fmt.Sprintf("%8.3f", x)
	case l.size <= 128:
		return fmt.Sprintf(`{"x":%.3f,"y":%.3f,"heading":%.2f,"level":%.3f,"state":"driving","zone":"north-hall-aisle-12","by":"lidar"}`, x, 100-x, x/16, x/100)
	}
	noise := make([]byte, l.size)
	_, _ = rng.Read(noise) // never fails
	return string(noise)
}

// Benchmark takes each load through a storage's life, from the ledger to the
// place and back, and reports the milliseconds of each stage.
func Benchmark(b *testing.B, newPlace func(*testing.B) Place) {
	for _, l := range loads {
		b.Run(fmt.Sprintf("%s-%dx%dx%dB", l.shape, l.keys, l.versions, l.size), func(b *testing.B) {
			for b.Loop() {
				l.run(b, newPlace)
			}
		})
	}
}

func (l load) run(b *testing.B, newPlace func(*testing.B) Place) {
	timed := func(stage string, work func()) {
		started := time.Now()
		work()
		b.ReportMetric(float64(time.Since(started).Microseconds())/1000, "ms/"+stage)
	}
	n := Start(b, newPlace(b), Storage(l.versions > 1))
	ask := func(stage, text string, want int) {
		timed(stage, func() {
			if got := len(must.Get(Ask(n.Ledger, text))); got != want {
				b.Fatalf("%s gave %d replies, want %d", text, got, want)
			}
		})
	}
	if err := n.Store.Admit(new(Put(0, "s", l.payload(new(rand.ChaCha8))))); err != nil {
		b.Skip(err)
	}
	timed("ingest", func() { l.ingest(n) })
	ask("get", l.key(1), 1)
	ask("get-tenth", "s/**/a", (l.keys+9)/10)
	ask("get-all", "s/**", l.keys)
	if l.versions > 1 {
		ask("history", l.key(1)+"?_time=[..]", l.versions)
		ask("last-all", "s/**?_last=2", 2*l.keys)
		ask("history-all", "s/**?_time=[..];_agg=count", l.keys)
	}
	timed("rebuild", n.Rebuild)
	var file bytes.Buffer
	timed("backup", func() {
		manifest := &backup.Manifest{Node: hlc.NewID(), Storages: []backup.Storage{{Config: storage.Config{History: l.versions > 1}}}}
		must.Pass(b, n.Read(func(s *ledger.Snapshot) error {
			return backup.Write(&file, manifest, []backends.Reader{s.View}, func(string) error { return nil })
		}))
	})
	timed("purge-10", func() {
		for i := range min(10, l.keys) {
			n.Write(Remove(backends.Purge, l.versions+1, l.key(i)))
		}
		n.Drain()
	})
	n.Close()
	n = Start(b, newPlace(b), n.Options.Storage)
	timed("restore", func() {
		from := must.Get(backup.NewReader(&file))
		defer from.Close()
		must.Pass(b, from.Restore(b.Context(), []backends.Store{n.Store}))
		n.Drain()
	})
	n.Close()
}

func (l load) ingest(n *Node) {
	keys, rng := make([]string, l.keys), rand.NewChaCha8([32]byte{})
	for i := range keys {
		keys[i] = l.key(i)
	}
	var events []backends.Event
	for i := range l.keys * l.versions {
		e := Put(i/l.keys, keys[i%l.keys], l.payload(rng))
		e.Timestamp.Time += hlc.Time(i%l.keys) << 8
		if events = append(events, e); len(events)*(l.size+256) >= 1<<20 {
			n.Write(events...)
			events = events[:0]
		}
	}
	n.Write(events...)
	n.Drain()
}
