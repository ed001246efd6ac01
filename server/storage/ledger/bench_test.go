package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/hlc"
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
		}{{"rewrite", 1000, false}, {"random", 5_000_000, false}, {"history", 1000, true}} {
			b.Run(volume+"/"+load.name, func(b *testing.B) {
				store := memory.Open()
				if volume == "pebble" {
					store = must(pebble.Open(b.TempDir(), pebble.Options{}))
				}
				l := must(ledger.Open(store, settings(load.history)))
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
						must(l.Apply(batch))
						batch = batch[:0]
					}
				}
				check(b, store.Close())
			})
		}
	}
}
