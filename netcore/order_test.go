package netcore_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/wire"
)

func TestOrderOfAnnouncements(t *testing.T) {
	everything := &wire.Interest{ID: 1, Current: true, Future: true, Options: wire.WantSubscribers | wire.WantQueryables | wire.WantTokens}
	for name, c := range map[string]struct {
		ours, theirs netcore.Mode
		send         []wire.Message
		suffix       string
	}{
		"to a fellow peer": {netcore.Peer, netcore.Peer, nil, ""},
		"to a client":      {netcore.Router, netcore.Client, []wire.Message{everything}, " for 1"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(n *network) {
				s := n.open(c.ours, "a1")
				must.Get(s.Liveliness().Token("alive"))
				answer(s, "q", "")
				subscribe(s, "s")
				must.Get(s.Liveliness().Token(netcore.DirectoryPrefix + "q"))
				must.Get(s.Liveliness().Token("namespace/" + netcore.DirectoryPrefix + "q"))
				got := n.raw(c.theirs, "a1").send(c.send...)
				n.expect(got[2:len(got)-1], "subscriber 3 s"+c.suffix, "queryable 4 q"+c.suffix, "token 5 alive"+c.suffix)
			})
		})
	}
}

// The many services make the announcement take long enough for a get to overtake it.
func TestOwnerOfATokenAnswersAtOnce(t *testing.T) {
	const services = 3000
	for name, mode := range map[string]netcore.Mode{"routers": netcore.Router, "peers": netcore.Peer} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(n *network) {
				watcher := n.open(mode, "a1", via("a2"))
				var answered atomic.Int64
				must.Get(watcher.Liveliness().Subscribe("service/*", func(token *netcore.Sample) {
					if token.Kind != netcore.Put {
						return
					}
					for _, err := range watcher.Get(n.Context(), token.Key) {
						if err == nil {
							answered.Add(1)
						}
					}
				}))
				owner := n.open(mode, "a2")
				for i := range services {
					key := fmt.Sprint("service/", i)
					must.Get(owner.Queryable(key, func(q *netcore.Query) { _ = q.Reply(&netcore.Sample{Key: key}) }))
					must.Get(owner.Liveliness().Token(key))
				}
				for round := range int64(5) {
					pass(time.Minute)
					if got := answered.Swap(0); got != services {
						n.Fatalf("link %d: %d of %d answered", round, got, services)
					}
					n.links.Cut("a2")
				}
			})
		})
	}
}

// A stock peer may pass on its router's end of a list before its own part of it.
func TestHistoryThatComesAfterItsEndIsStillHeard(t *testing.T) {
	simulate(t, func(n *network) {
		peer := n.peer("b1")
		gateway := n.raw(netcore.Router, "b1")
		synctest.Wait()
		heard := new(log)
		must.Get(peer.Liveliness().Subscribe("here/*", heard.sample, netcore.WithHistory()))
		gateway.send(
			&wire.Declare{Kind: wire.DeclareFinal, HasInterest: true, InterestID: 1},
			&wire.Declare{Kind: wire.DeclareToken, ID: 1, Key: wire.Key{Suffix: "here/late"}, HasInterest: true, InterestID: 1},
		)
		n.expect(heard.take(), "put here/late")
	})
}
