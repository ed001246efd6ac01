package netcore_test

import (
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/filter"
)

func TestDeniedKeysAreNotNamedByTheKeysAboutThem(t *testing.T) {
	const everything = ^filter.Message(0)
	for name, access := range map[string]tweak{
		"denied":      rules(true, deny(filter.Query|filter.DeclareSubscriber, "secret/**")),
		"not allowed": rules(false, filter.Rule{Allow: true, Messages: everything, KeyExprs: []string{"open/**", "**/@adv/**"}}),
	} {
		t.Run(name, func(t *testing.T) {
			asGuest(t, access, func(n *network, router, guest *netcore.Session) {
				beats, tokens := subscribe(guest, "**/@adv/**"), new(log)
				must.Get(guest.Liveliness().Subscribe("**/@adv/**", tokens.sample))
				pass(0)
				for _, key := range []string{"secret/1/@adv/pub/x", "open/1/@adv/pub/x"} {
					must.Do(router.Put(key, nil))
					must.Get(router.Liveliness().Token(key))
				}
				n.expect(beats.take(), "put open/1/@adv/pub/x")
				n.expect(tokens.take(), "put open/1/@adv/pub/x")
				n.expect(alive(guest, "**/@adv/**"), "open/1/@adv/pub/x")
			})
		})
	}
}

func TestNoAdminSpaceListsADeniedKey(t *testing.T) {
	const root = "@/a2/router/"
	access := rules(true, deny(filter.Query, "secret/**"), deny(filter.LivelinessQuery, "who/**"))
	asGuest(t, access, func(n *network, _, guest *netcore.Session) {
		replyWithKeys(n.router("a2", via("a1")), root+"**", root+"subscriber/secret/1", root+"publisher/secret/*",
			root+"token/who/1", root+"token/secret/1/@adv/pub/x", root+"subscriber/who/1", root+"queryable/open/1")
		n.expect(ask(guest, root+"**?_anyke"), root+"queryable/open/1", root+"subscriber/who/1")
	})
}

func TestAStorageBehindARouterKnowsWhatItsAskerMaySee(t *testing.T) {
	asGuest(t, rules(true, deny(filter.Query, "k/a")), func(n *network, _, guest *netcore.Session) {
		firstVisible := func(q *netcore.Query) {
			for _, key := range []string{"k/a", "k/b"} {
				if q.MayReply(key) {
					_ = q.Reply(&netcore.Sample{Key: key, Payload: []byte(key)})
					return
				}
			}
		}
		n.router("a2", via("a1"))
		must.Get(n.router("a3", via("a2")).Queryable("k/*", firstVisible, complete, netcore.WithGroup(7, 0)))
		told := new(log)
		must.Get(n.client("c1", "a2").Queryable("k/*", func(q *netcore.Query) { told.add("%v", !q.MayReply("k/a")) }))
		n.expect(ask(guest, "k/*?_limit=1"), "k/b")
		n.expect(told.take(), "false") // an application is not shown the rules
		n.expect(ask(n.client("c2", "a1"), "k/*?_limit=1"), "k/a")
	})
}
