package netcore_test

import (
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// timeouts is a neighbour that notes what a stock node would read of a query's timeout.
type timeouts struct{ log }

func (r *timeouts) Open(*transport.Transport) (transport.Receiver, error) { return r, nil }
func (r *timeouts) Closed(error)                                          {}

func (r *timeouts) Receive(m wire.Message, _ *transport.Flusher) error {
	if request, ok := m.(*wire.Request); ok {
		r.add("%v", request.Timeout)
	}
	return nil
}

func TestAStockNodeIsGivenADayForAQueryWithAnIdleTimeout(t *testing.T) {
	simulate(t, func(n *network) {
		n.router("a1")
		stock, cfg := new(timeouts), transport.DefaultConfig()
		cfg.Link.Memory = n.links
		manager := must.Get(transport.NewManager(transport.Identity{ID: [16]byte{9}, Mode: netcore.Client}, cfg, stock, nil))
		defer manager.Close()
		up := must.Get(manager.Dial(n.Context(), "mem/a1"))
		must.Do(up.Send(&wire.Declare{Kind: wire.DeclareQueryable, ID: 1, Key: wire.Key{Suffix: "k"}}, nil))
		asker := n.client("c1", "a1")
		for idle, want := range map[time.Duration]string{time.Second: "24h0m0s", 24 * time.Hour: "24h0m0s", 25 * time.Hour: "25h0m0s"} {
			must.Do(asker.GetFunc(n.Context(), "k", func(*netcore.Reply, error) bool { return true }, func() {}, netcore.WithIdleTimeout(idle)))
			n.expect(stock.take(), want)
		}
	})
}
