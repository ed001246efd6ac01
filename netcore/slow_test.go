package netcore_test

import (
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
)

// At 10 KB a second, every buffer on the way takes longer to drain than a stall may last.
func TestAVerySlowSubscriberSlowsItsPublisherAndLosesNothing(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1")
		const samples = 3000
		heard := new(log)
		must.Get(n.client("c1", "a1").Subscribe("k", func(s *netcore.Sample) {
			heard.sample(s)
			time.Sleep(100 * time.Millisecond)
		}))
		publisher := n.client("c2", "a1")
		for range samples {
			must.Pass(t, publisher.Put("k", make([]byte, 1000)))
		}
		must.Pass(t, publisher.Close())
		pass(10 * time.Minute)
		if got := len(heard.take()); got != samples {
			n.Errorf("%d of %d arrived: %+v", got, samples, router.Node().TransportStats().Dropped)
		}
	})
}

func TestASlowLoopGetsAWholeLongAnswer(t *testing.T) {
	simulate(t, func(n *network) {
		const replies = 20_000 // more than twice what an iterator holds
		held := hold(n.router("a1"), "k")
		go func() {
			q := <-held
			defer q.Finish()
			for range replies {
				_ = q.Reply(&netcore.Sample{Key: "k", Payload: make([]byte, 1000)})
			}
		}()
		got := 0
		for _, err := range n.client("c1", "a1").Get(n.Context(), "k", netcore.WithConsolidation(netcore.ConsolidateNone), netcore.WithTimeout(time.Hour)) {
			must.Pass(n, err)
			got++
			time.Sleep(20 * time.Millisecond)
		}
		if got != replies {
			n.Errorf("%d of %d arrived", got, replies)
		}
	})
}
