package netcore

import (
	"testing"
	"testing/synctest"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore/link"
)

func TestOnlySoManyDiscoveredNodesAreDialed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := DefaultConfig(Peer)
		cfg.Transport.Link.Memory = link.NewMemory()
		n := must.Get(NewNode(cfg))
		defer n.Close()
		for i := range maxDiscoveryDials + 1 {
			silent := must.Get(cfg.Transport.Link.Listen(t.Context(), link.Endpoint{Protocol: "mem", Address: hlc.NewID().String()}))
			defer silent.Close()
			n.discovery.found(cfg.Scouting.Gossip.Autoconnect, hlc.NewID(), Peer, silent.Locators())
			if synctest.Wait(); len(n.discovery.dialing) != min(i+1, maxDiscoveryDials) {
				t.Fatalf("%d of %d are being dialed", len(n.discovery.dialing), i+1)
			}
		}
	})
}
