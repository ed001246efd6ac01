package replica

import (
	"fmt"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
)

// BenchmarkHistoryCatchUp fills an empty replica with 300,000 readings of 1,000
// streams, in memory, and counts the work of both sides.
func BenchmarkHistoryCatchUp(b *testing.B) {
	const streams, readings = 1000, 300_000
	for _, step := range []time.Duration{2 * time.Microsecond, time.Millisecond, time.Minute} {
		b.Run(fmt.Sprint("every ", step), func(b *testing.B) {
			config := simConfig()
			config.History = true
			w := newWorld(1)
			full := w.add(config)
			batch := make([]backends.Event, 10*streams)
			for n := 0; n < readings; full.apply(batch...) {
				for i := range batch {
					at := hlc.FromTime(simStart.Add(time.Duration(n-readings) * step))
					batch[i] = backends.Event{Key: fmt.Sprint("r/", n%streams), Timestamp: hlc.Timestamp{Time: at, ID: hlc.ID{1}}}
					batch[i].Payload = fmt.Appendf(nil, `{"reading":%d,"level":%-90f}`, n, w.random.Float64())
					n++
				}
			}
			must.Do(full.disk.Sync())
			for b.Loop() {
				w.nodes = w.nodes[:1]
				empty := w.add(config)
				full.start()
				empty.start()
				w.bytes, w.queries = 0, 0
				if w.run(900 * time.Millisecond); empty.engine.Status().EventsTaken != readings {
					b.Fatalf("%+v", empty.engine.Status())
				}
				empty.crash()
				full.crash()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/readings, "ns/event")
			b.ReportMetric(float64(w.bytes)/readings, "bytes/event")
			b.ReportMetric(float64(w.queries), "queries")
		})
	}
}
