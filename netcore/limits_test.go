package netcore_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/wire"
)

func TestANeighbourMayNameOnlySoManyRouters(t *testing.T) {
	for count, closed := range map[int]bool{4096: false, 4097: true} {
		simulate(t, func(n *network) {
			n.router("a1")
			states := make([]wire.LinkState, count)
			for i := range states {
				states[i] = wire.LinkState{Node: uint64(i), Sequence: 1, ID: hlc.ID{byte(i), byte(i >> 8), 1}, Mode: wire.Router}
			}
			got := n.raw(netcore.Router, "a1").send(&wire.OAM{ID: wire.OAMLinkState, Body: wire.AppendLinkStates(nil, states)})
			if slices.Contains(got, "closed") != closed {
				n.Errorf("%d routers: %q", count, got)
			}
		})
	}
}

func TestAnIteratorHoldsOnlySoMuch(t *testing.T) {
	simulate(t, func(n *network) {
		router, sent := n.router("a1"), new(log)
		held := hold(router, "k")
		go func() {
			q := <-held
			defer q.Finish()
			for q.Reply(&netcore.Sample{Key: "k", Payload: make([]byte, 1<<20)}) == nil {
				sent.add("")
			}
		}()
		for reply, err := range router.Get(n.Context(), "k", netcore.WithConsolidation(netcore.ConsolidateNone)) {
			if must.Get(reply, err); len(sent.take()) != 1+8 {
				n.Error("the sender did not get 8 MiB ahead of the loop, or further")
			}
			break
		}
	})
}

func TestOnlySoManyRulesTravelWithAQuery(t *testing.T) {
	for count, want := range map[int]string{60: "data", 64: "take over 64 KiB"} {
		rule := deny(filter.Query, "k/secret")
		for i := range count {
			rule.KeyExprs = append(rule.KeyExprs, fmt.Sprint("k/", i, strings.Repeat("x", 1024)), fmt.Sprint("other/", i, strings.Repeat("x", 1024)))
		}
		simulate(t, func(n *network) {
			answer(n.router("a1", rules(true, rule)), "k/*", "data")
			if got := ask(n.client("e1", "a1"), "k/*?_limit=1"); len(got) != 1 || !strings.Contains(got[0], want) {
				n.Errorf("%d keys: %q", count, got)
			}
		})
	}
}
