package spooltest

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

// Benchmark times 1,000 streams of JSON readings from the ledger into the place,
// and reports what it then takes to read them and to rebuild.
func Benchmark(b *testing.B, place Place) {
	const streams, perCommit = 1000, 4000
	n := NewNode(b, place, Storage(true))
	Check(b, n.Open())
	rng := rand.New(rand.NewPCG(1, 2))
	events := make([]backends.Event, 0, perCommit)
	b.ResetTimer()
	for i := range b.N {
		e := Put(0, fmt.Sprintf("s/bot-%d/status", i%streams), fmt.Sprintf(
			`{"x":%.3f,"y":%.3f,"heading":%.2f,"level":%.3f,"state":"driving","sequence":%d,"zone":"north-hall-aisle-12"}`,
			100*rng.Float64(), 100*rng.Float64(), 6*rng.Float64(), rng.Float64(), i/streams))
		e.Timestamp.Time += hlc.Time(i) * (hlc.Second / 10 / streams)
		if events = append(events, e); len(events) == perCommit || i == b.N-1 {
			n.Write(events...)
			events = events[:0]
		}
	}
	n.Drain()
	b.StopTimer()
	timed := func(unit string, work func()) {
		started := time.Now()
		work()
		b.ReportMetric(float64(time.Since(started).Milliseconds()), unit)
	}
	for unit, text := range map[string]string{"ms/read-all": "s/**?_time=[..];_agg=count", "ms/read-one": "s/bot-7/status?_time=[..]"} {
		timed(unit, func() {
			_, err := Ask(n.Ledger, text)
			Check(b, err)
		})
	}
	timed("ms/rebuild", n.Rebuild)

}
