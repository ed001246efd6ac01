package ledger_test

import (
	"crypto/sha512"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/storage/ledger"
)

// BenchmarkApply reports the time per event, in batches as large as a busy
// storage's.
func BenchmarkApply(b *testing.B) {
	for _, volume := range []string{"memory", "pebble"} {
		for _, load := range []struct {
			name    string
			keys    int
			history bool
		}{{"rewrite", 1000, false}, {"random", 5_000_000, false}, {"overwrite", 1_000_000, false}, {"history", 1000, true}} {
			b.Run(volume+"/"+load.name, func(b *testing.B) {
				store := openVolume(b, volume)
				l := must.Get(ledger.Open(store, settings(load.history)))
				rng, id := rand.New(rand.NewPCG(1, 1)), hlc.NewID()
				batch := make([]backends.Event, 0, 8192)
				b.ReportAllocs()
				for i := range b.N {
					key := rng.IntN(load.keys)
					batch = append(batch, backends.Event{
						Key:       fmt.Sprintf("r/%d/%d", key/1000, key%1000),
						Timestamp: hlc.Timestamp{Time: epoch + hlc.Time(i)*8000, ID: id},
						Value:     backends.Value{Payload: fmt.Appendf(make([]byte, 0, 128), `{"level":%-117d}`, rng.Int())},
					})
					if len(batch) == cap(batch) || i == b.N-1 {
						must.Get(l.Apply(batch))
						batch = batch[:0]
					}
				}
				must.Pass(b, store.Close())
			})
		}
	}
}

// BenchmarkScan reports the time for 1,000 of a million keys.
func BenchmarkScan(b *testing.B) {
	for _, volume := range []string{"memory", "pebble"} {
		store := openVolume(b, volume)
		l := must.Get(ledger.Open(store, settings(false)))
		for keys := range slices.Chunk(rand.New(rand.NewPCG(1, 1)).Perm(1_000_000), 8192) {
			var batch []backends.Event
			for _, key := range keys {
				batch = append(batch, event(backends.Put, fmt.Sprintf("r/%d/%d", key/1000, key%1000), 1))
				batch[len(batch)-1].Payload = fmt.Appendf(nil, "%x", sha512.Sum512(fmt.Append(nil, key)))
			}
			must.Get(l.Apply(batch))
		}
		time.Sleep(3 * time.Second) // for Pebble to settle
		for _, expr := range []string{"r/7/*", "r/*/7"} {
			b.Run(volume+" "+strings.ReplaceAll(expr, "/", "."), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					read(b, l, func(s *ledger.Snapshot) {
						for _, err := range s.Scan(expr, "", backends.Values) {
							if err != nil {
								b.Fatal(err)
							}
						}
					})
				}
			})
		}
		must.Pass(b, store.Close())
	}
}

func openVolume(b *testing.B, volume string) backends.Store {
	if volume == "pebble" {
		return must.Get(pebble.Open(b.TempDir(), pebble.Options{}))
	}
	return memory.Open()
}
