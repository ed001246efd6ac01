package netcore_test

import (
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
)

func member(s *netcore.Session, keyExpr string, group uint64, traits netcore.Traits, name string) *netcore.Queryable {
	return answer(s, keyExpr, name, complete, netcore.WithGroup(group, traits))
}

func TestOneMemberOfEachGroupAnswers(t *testing.T) {
	simulate(t, func(n *network) {
		hub := n.router("a0")
		one, two := n.router("a1", via("a0")), n.router("a2", via("a0"))
		three := n.router("a3", via("a2"))
		first := member(one, "shop/**", 1, 0, "shop 1")
		member(three, "shop/**", 1, 0, "shop 3")
		member(two, "shop/tools/**", 2, 0, "tools 2")
		member(three, "shop/tools/**", 2, 0, "tools 3")
		asker := n.client("c1", "a0")

		n.expect(ask(asker, "shop/x"), "shop 1")
		n.expect(ask(asker, "**"), "shop 1", "tools 2")
		n.expect(ask(three, "shop/tools/x"), "shop 3", "tools 3")
		n.expect(ask(two, "shop/tools/x"), "shop 3", "tools 2")
		n.expect(ask(hub, "shop/x", netcore.WithTarget(netcore.All)), "shop 1", "shop 3")
		must.Do(first.Close())
		n.expect(ask(asker, "shop/x"), "shop 3")
	})
}

func TestMembersHideNoApplication(t *testing.T) {
	simulate(t, func(n *network) {
		one := n.router("a1")
		member(one, "shop/**", 1, 0, "near")
		member(n.router("a2", via("a1")), "shop/**", 1, 0, "far")
		asker, app := n.client("c1", "a1"), n.client("c2", "a2")
		staysOnTheNode := func() {
			n.Helper()
			before := app.Node().Stats().Queries + one.Node().TransportStats().SentMessages
			n.expect(ask(one, "shop/x"), "near")
			if after := app.Node().Stats().Queries + one.Node().TransportStats().SentMessages; after != before {
				n.Error("the query left the node")
			}
		}
		staysOnTheNode()

		// The far router merges this declaration with its storage's.
		same := answer(app, "shop/**", "application")
		n.expect(ask(asker, "shop/x"), "application", "near")
		other := answer(n.client("c3", "a1"), "shop/*", "other")
		n.expect(ask(asker, "shop/x"), "application", "near", "other")
		// Among themselves, applications follow Zenoh's rule.
		whole := answer(n.client("c4", "a1"), "shop/x", "whole", complete)
		n.expect(ask(asker, "shop/x"), "near", "whole")

		for _, q := range []*netcore.Queryable{same, other, whole} {
			must.Do(q.Close())
		}
		n.expect(ask(asker, "shop/x"), "near")
		staysOnTheNode()
	})
}

func TestMembersThatArePeersAndClients(t *testing.T) {
	simulate(t, func(n *network) {
		n.router("a1")
		far := n.router("a2", via("a1"))
		sessions := []*netcore.Session{n.peer("b1", via("a1")), n.peer("b2", via("a1")), n.client("c1", "a1")}
		for _, s := range sessions {
			member(s, "shop/**", 1, 0, s.ID().String())
		}
		member(far, "shop/x", 2, 0, "other group")
		for _, s := range sessions {
			n.expect(ask(s, "shop/x"), s.ID().String(), "other group")
		}
		if got := ask(far, "shop/y"); len(got) != 1 {
			n.Errorf("got %q", got)
		}
	})
}

func TestPreferredTraitsBeatDistance(t *testing.T) {
	simulate(t, func(n *network) {
		const history = 1
		near := n.router("a1")
		near.Node().Prefer(func(parameters string) netcore.Traits { return map[string]netcore.Traits{"past": history}[parameters] })
		member(near, "k/**", 1, 0, "latest")
		member(near, "**", 2, 0, "other")
		member(n.router("a2", via("a1")), "k/**", 1, history, "archive")
		n.expect(ask(near, "k/1"), "latest", "other")
		n.expect(ask(near, "k/1?past"), "archive")
		n.expect(ask(near, "*/1?past"), "archive", "other")
	})
}

func TestMarkedStockReplicaIsOneOfTheGroup(t *testing.T) {
	simulate(t, func(n *network) {
		hub := n.router("a0")
		own, stock := n.router("a1", via("a0")), n.router("a2", via("a1"))
		ours := member(own, "k/**", 1, 0, "ours")
		answer(stock, "k/**", "stock", complete)
		n.expect(ask(hub, "k/1"), "ours", "stock")
		own.Node().MarkGroupMember(stock.ID(), "k/**", 1)
		asked := stock.Node().Stats().Queries
		n.expect(ask(hub, "k/1"), "ours")
		must.Do(ours.Close())
		if ask(hub, "k/1"); stock.Node().Stats().Queries != asked+1 {
			n.Error("the stock replica is to be asked when, and only when, it is the nearest")
		}
	})
}

func TestChosenMemberThatDiesIsAnError(t *testing.T) {
	simulate(t, func(n *network) {
		hub := n.router("a0")
		n.router("a1", via("a0"))
		victim := n.router("a2", via("a1"))
		held := hold(victim, "k", netcore.WithGroup(1, 0))
		go func() { <-held; must.Do(victim.Close()) }()
		if got := ask(hub, "k"); len(got) == 0 {
			n.Error("the answer looks clean and empty")
		}
	})
}
