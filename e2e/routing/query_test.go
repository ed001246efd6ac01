package routing_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
)

func TestTargetsAndTimeouts(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		router := start(t, netcore.Router, nil)
		join := testkit.Connect(router.Endpoint)
		asker, whole, partial := release.Start(t, "client", join), release.Start(t, "client", join), release.Start(t, "client", join)
		answerStock(whole, "k/*", "whole", true)
		answerStock(partial, "k/**", "partial", false)
		for target, want := range map[string][]string{"best_matching": {"whole"}, "all": {"partial", "whole"}, "all_complete": {"whole"}} {
			testkit.EventuallyEqual(t, want, func() []string { return askStock(asker, "k/1", target) })
		}

		slow := partial.Answer(testkit.Queryable{Key: "slow", Delay: time.Hour})
		partial.Sync()
		if got := router.ask("slow", netcore.WithTimeout(50*time.Millisecond)); !slices.Contains(got, "error: Timeout") {
			t.Errorf("got %q", got)
		}
		slow.Wait(1)
	})
}

func TestKilledQueryableIsAnError(t *testing.T) {
	t.Parallel()
	router := start(t, netcore.Router, nil)
	asker, victim := testkit.StockClient(t, router.Endpoint), testkit.StockClient(t, router.Endpoint)
	asked := victim.Answer(testkit.Queryable{Key: "k", Delay: time.Hour})
	victim.Sync()
	got := make(chan []string)
	go func() { got <- askStock(asker, "k", "") }()
	asked.Wait(1)
	victim.Kill()
	if replies := <-got; len(replies) != 1 || !strings.Contains(replies[0], "was lost") {
		t.Errorf("got %q", replies)
	}
}

func TestGroupsBehindAStockRouter(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		stock := release.Start(t, "router")
		entry, one, two := start(t, netcore.Router, to(stock.Endpoint)), start(t, netcore.Router, to(stock.Endpoint)), start(t, netcore.Router, to(stock.Endpoint))
		member := func(o own, keyExpr string, group uint64, text string) {
			o.answer(keyExpr, text, netcore.WithComplete(true), netcore.WithGroup(group, 0))
		}
		member(one, "shop/**", 1, "shop")
		member(two, "shop/**", 1, "shop")
		member(two, "shop/tools/**", 2, "tools")
		answerStock(release.Start(t, "client", testkit.Connect(stock.Endpoint)), "shop/**", "application", false)
		asker := release.Start(t, "client", testkit.Connect(entry.Endpoint))
		for _, selector := range []string{"shop/tools/1", "**"} {
			testkit.EventuallyEqual(t, []string{"application", "shop", "tools"}, func() []string { return askStock(asker, selector, "") })
		}
		testkit.EventuallyEqual(t, []string{"application", "shop"}, func() []string { return one.ask("shop/1") })

		// The stock router ends the branch to a dead member without a word.
		held := make(chan *netcore.Query, 1)
		must.Get(two.Queryable("slow", func(q *netcore.Query) {
			if q.Parameters == "hold" {
				held <- q.Keep()
			} else {
				_ = q.Reply(&netcore.Sample{Key: q.Key, Payload: []byte("ready")})
			}
		}, netcore.WithGroup(3, 0)))
		testkit.EventuallyEqual(t, []string{"ready"}, func() []string { return askStock(asker, "slow", "") })
		go func() { <-held; _ = two.Close() }()
		if got := askStock(asker, "slow?hold", ""); len(got) != 1 || !strings.Contains(got[0], "went away") {
			t.Errorf("got %q", got)
		}
	})
}

func TestStockRouterDoesNotCutAStreamThatMakesProgress(t *testing.T) {
	t.Parallel()
	stock := testkit.StartStock(t, "router", testkit.Config{"queries_default_timeout": 100})
	const idle, replies = 2 * time.Second, 30
	must.Get(start(t, netcore.Router, to(stock.Endpoint)).Queryable("k", func(q *netcore.Query) {
		for range replies {
			if q.Reply(&netcore.Sample{Key: "k", Payload: []byte("more")}) == nil && q.Parameters == "slowly" {
				time.Sleep(idle / 20)
			}
		}
	}))
	asker, want := start(t, netcore.Client, to(stock.Endpoint)), slices.Repeat([]string{"more"}, replies)
	testkit.EventuallyEqual(t, want, func() []string { return asker.ask("k") })
	if got := asker.ask("k?slowly", netcore.WithIdleTimeout(idle)); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
