package netcore_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
)

// party is a session with a subscriber, a queryable and a token.
type party struct {
	*netcore.Session
	heard *log
}

func join(s *netcore.Session) party {
	answer(s, "all", s.ID().String())
	must.Get(s.Liveliness().Token("here/" + s.ID().String()))
	return party{s, subscribe(s, "news/*")}
}

// expectExactlyOnce checks that everyone reaches everyone, once, in every way.
func (n *network) expectExactlyOnce(parties []party) {
	n.Helper()
	pass(time.Second)
	var names, news, tokens []string
	for _, p := range parties {
		name := p.ID().String()
		names, news, tokens = append(names, name), append(news, "put news/"+name), append(tokens, "here/"+name)
		must.Do(p.Put("news/"+name, nil))
	}
	for _, p := range parties {
		n.expect(sorted(p.heard.take()), sorted(news)...)
		n.expect(ask(p.Session, "all"), sorted(names)...)
		n.expect(alive(p.Session, "here/*"), sorted(tokens)...)
		if n.Failed() {
			n.Fatalf("as seen by %v", p.ID())
		}
	}
}

func TestRandomMeshesDeliverExactlyOnceAndHeal(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulate(t, func(n *network) {
				rng := rand.New(rand.NewPCG(seed, 0))
				size := 3 + rng.IntN(5)
				name := func(i int) string { return fmt.Sprintf("a%d%x", i, seed) }
				var parties []party
				for i := range size {
					// A ring with chords stays whole when one router goes.
					var links []string
					for j := range i {
						if j == i-1 || j == 0 && i == size-1 || rng.IntN(3) == 0 {
							links = append(links, name(j))
						}
					}
					weights := func(c *netcore.Config) {
						c.LinkWeights = map[hlc.ID]uint16{must.Get(hlc.ParseID(name(rng.IntN(size)))): uint16(1 + rng.IntN(400))}
					}
					parties = append(parties, join(n.router(name(i), via(links...), weights)), join(n.client("c"+name(i), name(i))))
				}
				n.expectExactlyOnce(parties)

				victim := 2 * rng.IntN(size)
				lost := slices.Clone(parties[victim : victim+2])
				must.Do(lost[0].Close())
				parties = slices.Delete(parties, victim, victim+2)
				n.expectExactlyOnce(parties)

				// It returns under the same id, and its client finds it again.
				back := n.router(lost[0].ID().String(), via(parties[0].ID().String()))
				pass(10 * time.Second)
				n.expectExactlyOnce(append(parties, join(back), lost[1]))
			})
		})
	}
}

func TestPeersMeetThroughGossip(t *testing.T) {
	for _, multihop := range []bool{false, true} {
		simulate(t, func(n *network) {
			hops := func(c *netcore.Config) { c.Scouting.Gossip.Multihop = multihop }
			// A router's own address travels only as hearsay.
			last := map[bool]tweak{false: via("a1"), true: via("b1")}[multihop]
			parties := []party{
				join(n.router("a1", hops)), join(n.client("c1", "a1")),
				join(n.peer("b1", via("a1"), hops)), join(n.client("c2", "b1")),
				join(n.peer("b2", via("a1"), hops)),
				join(n.peer("b3", last, hops)),
			}
			n.expectExactlyOnce(parties)
			if got := len(parties[5].Node().Neighbours()); got != 3 {
				n.Errorf("the last peer has %d neighbours, want the router and both peers", got)
			}
		})
	}
}

func noAutoconnect(c *netcore.Config) { c.Scouting.Gossip.Autoconnect = netcore.Autoconnect{} }

func TestRouterBrokersForPeersWithNoLink(t *testing.T) {
	simulate(t, func(n *network) {
		n.expectExactlyOnce([]party{
			join(n.router("a1")), join(n.peer("b1", via("a1"), noAutoconnect)), join(n.peer("b2", via("a1"), noAutoconnect)),
		})
	})
}

func TestPeerWithSeveralRouters(t *testing.T) {
	simulate(t, func(n *network) {
		parties := []party{
			join(n.router("a1")), join(n.router("a2", via("a1"))), join(n.router("a3", via("a1", "a2"))),
			join(n.client("c1", "a1")), join(n.client("c2", "a2")), join(n.client("c3", "a3")),
			join(n.peer("b1", via("a1", "a2"), noAutoconnect)),
		}
		n.expectExactlyOnce(parties)
		must.Do(parties[1].Close())
		n.expectExactlyOnce([]party{parties[0], parties[2], parties[3], parties[5], parties[6]})
	})
}

func TestGossipCanBeSwitchedOff(t *testing.T) {
	simulate(t, func(n *network) {
		n.router("a1", func(c *netcore.Config) { c.Scouting.Gossip.Enabled = false })
		n.peer("b1", via("a1"))
		if got := n.peer("b2", via("a1")).Node().Neighbours(); len(got) != 1 {
			n.Errorf("neighbours: %v", got)
		}
	})
}

func TestConnectivityEvents(t *testing.T) {
	simulate(t, func(n *network) {
		var events log
		must.Get(n.router("a1").OnConnectivity(func(c netcore.Connectivity) { events.add("%v %v", c.Neighbour.ID, c.Connected) }))
		must.Do(n.client("c1", "a1").Close())
		n.expect(events.take(), "c1 true", "c1 false")
	})
}
