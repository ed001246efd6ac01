package routing_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
)

func TestRouterServesStockClientsAndPeers(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		router := start(t, netcore.Router, nil)
		join := testkit.Connect(router.Endpoint)
		one, two := release.Start(t, "peer", join), release.Start(t, "peer", join)
		// They learn of each other through the router, which must then not relay.
		testkit.EventuallyEqual(t, []hlc.ID{two.ID}, func() []hlc.ID { _, peers := one.Neighbours(); return peers })
		expectExactlyOnce(t, ownParty("router", router), stockParty("client", release.Start(t, "client", join)),
			stockParty("peer1", one), stockParty("peer2", two))
	})
}

func TestRouterBrokersForStockPeersWithNoLink(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		join := testkit.Connect(start(t, netcore.Router, nil).Endpoint)
		expectExactlyOnce(t, stockParty("peer1", release.Start(t, "peer", join, testkit.Listen())),
			stockParty("peer2", release.Start(t, "peer", join, testkit.Listen())))
	})
}

func TestClientAndPeersOfAStockRouter(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		router := release.Start(t, "router")
		stock := release.Start(t, "peer", testkit.Connect(router.Endpoint))
		peer := start(t, netcore.Peer, to(router.Endpoint))
		awaitNeighbours(t, peer, router.ID, stock.ID)
		parties := []party{
			stockParty("router", router), stockParty("stockpeer", stock), ownParty("peer", peer),
			ownParty("client", start(t, netcore.Client, to(router.Endpoint))),
			stockParty("clientofpeer", release.Start(t, "client", testkit.Connect(peer.Endpoint))),
		}
		if release == testkit.Newest { // a 1.4 peer hides its router's tokens from any client, a stock one too
			parties = append(parties, behindStockPeer("clientofstockpeer", start(t, netcore.Client, to(stock.Endpoint))))
		}
		expectExactlyOnce(t, parties...)
	})
}

func TestMultihopGossipCrossesBothMakes(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		hops, stockHops := func(cfg *netcore.Config) { cfg.Scouting.Gossip.Multihop = true }, testkit.Config{"scouting/gossip/multihop": true}
		// The two in the middle dial nobody else, so the ends meet only by hearsay.
		first := release.Start(t, "peer", stockHops)
		second := start(t, netcore.Peer, to(first.Endpoint), hops, func(cfg *netcore.Config) { cfg.Scouting.Gossip.Autoconnect.Modes = nil })
		third := release.Start(t, "peer", stockHops, testkit.Connect(second.Endpoint), testkit.Config{"scouting/gossip/autoconnect": []string{}})
		last := start(t, netcore.Peer, to(third.Endpoint), hops)
		awaitNeighbours(t, last, first.ID, second.ID(), third.ID)
		expectExactlyOnce(t, stockParty("first", first), ownParty("second", second), ownParty("last", last))
	})
}

func TestMixedRingHeals(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		// Opposite corners of an even ring are reached by two ways that differ only
		// in the hashed part of their weights.
		a := start(t, netcore.Router, nil)
		b := release.Start(t, "router", testkit.Connect(a.Endpoint))
		c := release.Start(t, "router", testkit.Connect(b.Endpoint))
		d := start(t, netcore.Router, to(c.Endpoint))
		e := start(t, netcore.Router, to(d.Endpoint), func(cfg *netcore.Config) { cfg.LinkWeights = map[hlc.ID]uint16{d.ID(): 100} })
		f := release.Start(t, "router", testkit.Connect(e.Endpoint, a.Endpoint))
		parties := []party{stockParty("b", b), ownParty("a", a), stockParty("c", c), ownParty("d", d), ownParty("e", e), stockParty("f", f)}
		expectExactlyOnce(t, parties...)
		b.Kill()
		expectExactlyOnce(t, parties[1:]...)
		_ = a.Close()
		expectExactlyOnce(t, parties[2:]...)
	})
}

func TestWithdrawalLostWithALinkLeavesNoGhost(t *testing.T) {
	t.Parallel()
	source := start(t, netcore.Router, nil)
	relay := testkit.StartRelay(t, strings.TrimPrefix(source.Endpoint, "tcp/"))
	far := start(t, netcore.Router, to(relay.Endpoint))
	awaitNeighbours(t, far, source.ID())
	ghost := must.Get(source.Liveliness().Token("t/ghost"))
	must.Get(source.Liveliness().Token("t/lasting"))
	var changes lines
	must.Get(far.Liveliness().Subscribe("t/*", changes.sample, netcore.WithHistory()))
	testkit.EventuallyEqual(t, 2, func() int { return len(changes.get()) })
	start(t, netcore.Router, to(source.Endpoint, far.Endpoint))
	testkit.EventuallyEqual(t, 3, func() int { return strings.Count(far.Node().Routing().Graphviz(netcore.Router), "--") })

	relay.Stall()
	_ = ghost.Close()
	relay.Cut()
	testkit.EventuallyEqual(t, []string{"t/ghost deleted"}, func() []string { return changes.get()[2:] })
}

func TestStockPeerWithTwoRouters(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		a := start(t, netcore.Router, nil)
		b := start(t, netcore.Router, to(a.Endpoint))
		expectExactlyOnce(t, ownParty("a", a), ownParty("b", b), ownParty("far", start(t, netcore.Router, to(a.Endpoint, b.Endpoint))),
			stockParty("peer", release.Start(t, "peer", testkit.Connect(a.Endpoint, b.Endpoint))))
	})
}

func TestStockPeerIsAnsweredByWhicheverRouterItAsks(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		a := start(t, netcore.Router, nil)
		b := start(t, netcore.Router, to(a.Endpoint))
		awaitNeighbours(t, a, b.ID())
		var keys []string
		for i := range 8 {
			keys = append(keys, fmt.Sprint("k/", i))
		}
		for _, holder := range []own{a, b} { // the peer prefers the nearer, elected or not
			queryable := holder.answer("k/**", "answer", netcore.WithComplete(true))
			peer := release.Start(t, "peer", testkit.Connect(a.Endpoint, b.Endpoint))
			for _, key := range keys {
				querier := peer.Querier(testkit.Query{Selector: key, Consolidation: "none"})
				testkit.EventuallyEqual(t, 3, func() (once int) {
					for once < 3 && len(querier.Get("")) == 1 {
						once++
					}
					return once
				})
			}
			peer.Close()
			_ = queryable.Close()
		}
	})
}

func TestStockPeerThatLosesTheElectedRouterKeepsTheOther(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		elected := start(t, netcore.Router, nil, func(cfg *netcore.Config) { cfg.ID = hlc.ID{0xff} })
		between := testkit.StartRelay(t, elected.Endpoint[len("tcp/"):])
		other := start(t, netcore.Router, to(between.Endpoint), func(cfg *netcore.Config) { cfg.ID = hlc.ID{0x01} })
		endpoint, cut, heal := relayTo(t, elected)
		peer := release.Start(t, "peer", testkit.Connect(endpoint, other.Endpoint))
		parties := []party{ownParty("elected", elected), ownParty("other", other), stockParty("peer", peer)}
		expectExactlyOnce(t, parties...)
		// A stock peer can report a lost link's tokens as gone after it has reported
		// them as back, so the other router learns of the cut only once it is done.
		between.Stall()
		cut()
		testkit.EventuallyEqual(t, []hlc.ID{other.ID()}, func() []hlc.ID { routers, _ := peer.Neighbours(); return routers })
		time.Sleep(300 * time.Millisecond)
		between.Heal()
		awaitNeighbours(t, elected, other.ID())
		expectExactlyOnce(t, parties...)
		heal()
		awaitNeighbours(t, elected, other.ID(), peer.ID)
		expectExactlyOnce(t, parties...)
	})
}

func TestPeerSharedWithAStockRouter(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		for _, id := range []hlc.ID{{0x00, 1}, {0xff, 0xff, 1}} { // below and above the stock router's
			a := release.Start(t, "router")
			b := start(t, netcore.Router, to(a.Endpoint), func(cfg *netcore.Config) { cfg.ID = id })
			expectExactlyOnce(t, ownParty("far", start(t, netcore.Router, to(a.Endpoint, b.Endpoint))),
				stockParty("peer", release.Start(t, "peer", testkit.Connect(a.Endpoint, b.Endpoint))))
		}
	})
}

func TestPeerWithTwoStockRouters(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		a := release.Start(t, "router")
		b := release.Start(t, "router", testkit.Connect(a.Endpoint))
		expectExactlyOnce(t, ownParty("far", start(t, netcore.Router, to(a.Endpoint, b.Endpoint))),
			ownParty("peer", start(t, netcore.Peer, to(a.Endpoint, b.Endpoint))))
	})
}
