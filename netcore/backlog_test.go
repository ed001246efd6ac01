package netcore_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
)

func TestStalledHandlersHoldLittleAndEndInTheTrueState(t *testing.T) {
	const changes, limit = 100_000, 1 << 16
	simulate(t, func(n *network) {
		s, stall := n.router("a1"), make(chan struct{})
		var tokens, matches log
		old := must.Get(s.Liveliness().Token("t/old"))
		must.Get(s.Liveliness().Subscribe("t/*", func(token *netcore.Sample) { <-stall; tokens.sample(token) }, netcore.WithHistory()))
		must.Get(must.Get(s.Publisher("k")).OnMatching(func(matching bool) { <-stall; matches.add("%v", matching) }))
		synctest.Wait()
		must.Do(old.Close())
		must.Get(s.Liveliness().Token("t/new"))
		for i := range changes / 2 {
			must.Do(must.Get(s.Liveliness().Token(fmt.Sprint("t/", i))).Close())
			must.Do(must.Get(s.Subscribe("k", func(*netcore.Sample) {})).Close())
		}
		subscribe(s, "k")
		close(stall)

		heard := tokens.take()
		if n.expect(heard[:3], "put t/old", "delete t/old", "put t/new"); len(heard) > limit || len(heard)%2 != 1 {
			n.Fatalf("%d liveliness events were held", len(heard))
		}
		for i := 3; i < len(heard); i += 2 {
			if "delete"+heard[i][len("put"):] != heard[i+1] {
				n.Fatalf("%q is followed by %q", heard[i], heard[i+1])
			}
		}
		if heard = matches.take(); len(heard) > limit || len(heard)%2 != 1 || heard[len(heard)-1] != "true" {
			n.Errorf("%d matching events were held", len(heard))
		}
	})
}

func TestSlowReaderOfHeldRepliesLeavesItsLinkFree(t *testing.T) {
	simulate(t, func(n *network) {
		router, s := n.router("a1"), n.client("c1", "a1")
		answer(router, "large", string(make([]byte, 1<<20)))
		heard, stall := subscribe(s, "k"), make(chan struct{})
		var got log
		must.Do(s.GetFunc(n.Context(), "large", func(reply *netcore.Reply, err error) bool {
			<-stall
			got.add("%d", len(must.Get(reply, err).Payload))
			return true
		}, func() { got.add("done") }))
		synctest.Wait()
		must.Do(router.Put("k", nil))
		n.expect(heard.take(), "put k")
		close(stall)
		n.expect(got.take(), "1048576", "done")
	})
}

func TestMembersThatShareNoKeyStreamTheirReplies(t *testing.T) {
	for second, early := range map[string][]string{"b/**": {"a/1"}, "*/1": nil} {
		simulate(t, func(n *network) {
			s := n.router("a1")
			first, other := hold(s, "a/**", netcore.WithGroup(1, 0)), hold(s, second, netcore.WithGroup(2, 0))
			var got log
			must.Do(s.GetFunc(n.Context(), "**", func(reply *netcore.Reply, err error) bool {
				got.add("%s", must.Get(reply, err).Key)
				return true
			}, nil))
			q := <-first
			must.Do(q.Reply(&netcore.Sample{Key: "a/1"}))
			n.expect(got.take(), early...)
			q.Finish()
			(<-other).Finish()
		})
	}
}
