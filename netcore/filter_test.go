package netcore_test

import (
	"errors"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/filter"
	"github.com/varve-io/varve/netcore/wire"
)

// guest is the subject that the rules of these tests are for: the node "e1".
var guest = filter.Subject{IDs: []hlc.ID{{0xe1}}}

func rules(defaultAllow bool, list ...filter.Rule) tweak {
	return func(c *netcore.Config) {
		c.Filters.Access = &filter.Access{DefaultAllow: defaultAllow, Policies: []filter.Policy{{Subject: guest, Rules: list}}}
	}
}

func deny(messages filter.Message, keyExpr string) filter.Rule {
	return filter.Rule{Messages: messages, Flows: filter.Ingress, KeyExprs: []string{keyExpr}}
}

// replyWithKeys declares a queryable that replies with each key that is asked for.
func replyWithKeys(s *netcore.Session, keyExpr string, keys ...string) {
	must.Get(s.Queryable(keyExpr, func(q *netcore.Query) {
		for _, key := range keys {
			_ = q.Reply(&netcore.Sample{Key: key, Payload: []byte(key)})
		}
	}))
}

// asGuest runs a test for a neighbour, and for a session that stands in for one.
func asGuest(t *testing.T, access tweak, run func(n *network, router, guest *netcore.Session)) {
	t.Run("neighbour", func(t *testing.T) {
		simulate(t, func(n *network) { run(n, n.router("a1", access), n.client("e1", "a1")) })
	})
	t.Run("session", func(t *testing.T) {
		simulate(t, func(n *network) {
			router := n.router("a1", access)
			run(n, router, router.Node().SessionFor(filter.Identity{ID: guest.IDs[0]}))
		})
	})
}

func TestWiderWriteDoesNotEscapeADenial(t *testing.T) {
	asGuest(t, rules(true, deny(filter.Put|filter.Delete, "secret/**")), func(n *network, router, guest *netcore.Session) {
		heard := subscribe(router, "**")
		for _, key := range []string{"secret/1", "*/1", "**", "open/*"} {
			_, _ = guest.Put(key, nil), guest.Delete(key)
		}
		n.expect(heard.take(), "put open/*", "delete open/*")
		must.Do(n.client("c1", "a1").Put("secret/1", nil))
		n.expect(heard.take(), "put secret/1")
	})
}

func TestWiderReadDoesNotEscapeADenial(t *testing.T) {
	reads := filter.Query | filter.DeclareSubscriber | filter.LivelinessQuery | filter.LivelinessSubscriber
	asGuest(t, rules(true, deny(reads, "secret/**")), func(n *network, router, guest *netcore.Session) {
		replyWithKeys(router, "**", "secret/1", "open/1")
		n.expect(ask(guest, "**"), "open/1")
		n.expect(ask(guest, "open/1?_anyke"), "open/1")
		for _, err := range guest.Get(n.Context(), "secret/1") {
			if !errors.Is(err, netcore.ErrDenied) {
				n.Errorf("got %v", err)
			}
		}
		n.expect(ask(guest, "secret/1"), "error: denied by access control: secret/1")

		heard, tokens := subscribe(guest, "**"), new(log)
		must.Get(guest.Liveliness().Subscribe("**", tokens.sample, netcore.WithHistory()))
		for _, key := range []string{"secret/1", "open/1"} {
			must.Do(router.Put(key, nil))
			must.Get(router.Liveliness().Token(key))
		}
		n.expect(heard.take(), "put open/1")
		n.expect(tokens.take(), "put open/1")
		n.expect(alive(guest, "**"), "open/1")
	})
}

func TestWiderQueryableDoesNotEscapeADenial(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1", rules(true, deny(filter.DeclareQueryable, "secret/**")))
		guest := n.client("e1", "a1")
		replyWithKeys(guest, "**", "secret/1", "open/1")
		n.expect(ask(router, "**"), "open/1")
		before := guest.Node().Stats().Queries
		if n.expect(ask(router, "secret/1")); guest.Node().Stats().Queries != before {
			n.Error("it overheard a query")
		}
	})
}

func TestDefaultDeny(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1", rules(false, filter.Rule{Allow: true, Messages: filter.Put | filter.DeclareSubscriber, KeyExprs: []string{"open/**"}}))
		guest, stranger := n.client("e1", "a1"), n.client("c1", "a1")
		all, narrow, wide := subscribe(router, "**"), subscribe(guest, "open/in"), subscribe(stranger, "open/in")
		must.Do(errors.Join(guest.Put("open/1", nil), guest.Delete("open/1"), guest.Put("other", nil), stranger.Put("open/2", nil)))
		n.expect(all.take(), "put open/1")
		must.Do(router.Put("open/in", nil))
		n.expect(narrow.take(), "put open/in")
		n.expect(wide.take())
	})
}

func TestReplicationKeysNeedAnAllowRuleOnceAnythingIsDenied(t *testing.T) {
	const key = "@varve/quorum/1"
	for want, extra := range map[string][]filter.Rule{
		"error: denied by access control: " + key: nil,
		"data": {{Allow: true, Messages: filter.Query | filter.Reply, KeyExprs: []string{"@varve/**"}}},
	} {
		simulate(t, func(n *network) {
			// The rules are on a plain router, and the replica trusts that.
			n.router("a1", rules(true, append(extra, deny(filter.Query, "secret/**"))...))
			answer(n.router("a2", via("a1")), key, "data")
			n.expect(ask(n.client("e1", "a1"), key), want)
			n.expect(ask(n.client("c1", "a1"), key), "data")
		})
	}
}

func TestCacheCannotWriteWhatItsOwnerMayNot(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1", rules(true, deny(filter.Put, "secret/**")))
		replyWithKeys(n.client("e1", "a1"), "**/@adv/**", "secret/1", "open/1")
		n.expect(ask(router, "*/1/@adv/**?_anyke"), "open/1")
	})
}

func TestOriginTellsServicesWhatASenderMayDo(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1", rules(true, deny(filter.Put|filter.Query, "secret/**")), func(c *netcore.Config) {
			c.Filters.LowPass = []filter.LowPass{{Scope: filter.Scope{Messages: filter.Put}, KeyExprs: []string{"**"}, Limit: 10}}
		})
		received := collect(router, "k")
		must.Do(n.client("e1", "a1").Put("k", nil))
		from := received()[0].From
		got := [...]bool{from.MayPut("k", 10), from.MayPut("k", 11), from.MayPut("*/1", 0), from.MayDelete("**"), from.MayRead("k/**"), from.MayRead("**")}
		if want := [...]bool{true, false, false, true, true, false}; got != want {
			n.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestDownsampling(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1", func(c *netcore.Config) {
			c.Filters.Downsampling = []filter.Downsampling{{
				Scope: filter.Scope{Flows: filter.Egress, Messages: filter.Put},
				Rates: []filter.Rate{{KeyExpr: "slow/*", Hertz: 2}, {KeyExpr: "never", Hertz: 0}},
			}}
		})
		one, two, local := subscribe(n.client("c1", "a1"), "**"), subscribe(n.client("c2", "a1"), "**"), subscribe(router, "**")
		for range 20 {
			must.Do(errors.Join(router.Put("slow/1", nil), router.Put("slow/2", nil), router.Put("never", nil)))
			pass(100 * time.Millisecond)
		}
		if got := [...]int{len(one.take()), len(two.take()), len(local.take())}; got != [...]int{4, 4, 60} {
			n.Errorf("got %v", got)
		}
	})
}

func TestLowPassIsNeverSilentAboutAReply(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1", func(c *netcore.Config) {
			c.Filters.LowPass = []filter.LowPass{{Scope: filter.Scope{Messages: filter.Put | filter.Reply}, KeyExprs: []string{"k/**"}, Limit: 4}}
		})
		heard, s := subscribe(router, "**"), n.client("c1", "a1")
		must.Do(errors.Join(s.Put("k/fits", []byte("1234")), s.Put("k/over", []byte("12"), netcore.WithAttachment([]byte("345"))), s.Put("other", []byte("12345"))))
		n.expect(heard.take(), "put k/fits", "put other")
		replyWithKeys(router, "k/*", "k/long", "k/1", "k/longer")
		n.expect(ask(s, "k/*"), "error: a reply was "+filter.ErrOversized.Error(), "k/1")
	})
}

func TestQoSOverwrites(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1", func(c *netcore.Config) {
			c.Filters.Overwrites = []filter.Overwrite{
				{Scope: filter.Scope{Flows: filter.Egress, Messages: filter.Put | filter.Reply}, MinSize: 4, Set: filter.QoS{Priority: wire.DataLow}},
				{Scope: filter.Scope{Flows: filter.Egress, Messages: filter.Put | filter.Reply}, If: filter.QoS{Priority: wire.DataLow}, Shift: 5},
			}
		})
		s := n.client("c1", "a1")
		received := collect(s, "k")
		for payload, want := range map[string]netcore.Priority{"123": netcore.Data, "1234": netcore.Background} {
			if must.Do(router.Put("k", []byte(payload))); received()[0].QoS.Priority != want {
				n.Errorf("%q did not get priority %d", payload, want)
			}
		}
		// The final must not overtake the reply that was moved down.
		replyWithKeys(router, "r/*", "r/long", "r/1")
		got := map[string]netcore.Priority{}
		pass(time.Second)
		for reply, err := range s.Get(n.Context(), "r/*") {
			got[must.Get(reply, err).Key] = reply.QoS.Priority
		}
		if got["r/long"] != netcore.Background || got["r/1"] != netcore.Data {
			n.Errorf("got %v", got)
		}
	})
}

func TestASettingIsJudgedWithAllBelowIt(t *testing.T) {
	const settings = "@/a1/router/config/plugins"
	asGuest(t, rules(true, deny(filter.Put, settings+"/rest/**")), func(n *network, router, guest *netcore.Session) {
		heard := subscribe(router, settings+"/**")
		for _, key := range []string{settings, settings + "/rest", settings + "/other"} {
			_ = guest.Put(key, nil)
		}
		n.expect(heard.take(), "put "+settings+"/other")
	})
}

func TestAskerLearnsWhoRepliesAndChoosesWhomToTrust(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1", rules(true, deny(filter.Put, "secret/**")))
		answer(n.client("e1", "a1"), "k", "guest")
		other := answer(n.client("c1", "a1"), "k", "other")
		var got []string
		for reply, err := range router.Get(n.Context(), "k", netcore.WithConsolidation(netcore.ConsolidateNone)) {
			if must.Get(reply, err).From.MayPut("**", 0) {
				got = append(got, string(reply.Payload))
			}
		}
		n.expect(got, "other")

		writers := netcore.WithTrust(func(to *netcore.Origin) bool { return to.MayPut("**", 0) })
		n.expect(ask(router, "k", writers), "other")
		must.Do(other.Close())
		n.expect(ask(router, "k", writers), "error: denied by access control: the link to k may not be given what the query holds")
	})
}
