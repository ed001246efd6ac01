package routing_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
)

func TestLivelinessBothWays(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		router := start(t, netcore.Router, nil)
		old := must.Get(router.Liveliness().Token("t/old"))
		holder, watcher := release.Start(t, "client", testkit.Connect(router.Endpoint)), release.Start(t, "client", testkit.Connect(router.Endpoint))
		fresh := watcher.WatchTokens("t/*", false)
		watcher.Sync()
		all := holder.WatchTokens("t/old", true)
		all.Wait(1)
		_ = old.Close()
		fresh.Wait(1)
		holder.Token("t/new")
		fresh.Wait(2)
		all.Wait(2)
		holder.Kill()
		if got := testkit.Strings(fresh.Wait(3)); !slices.Equal(got, []string{"t/old deleted", "t/new=", "t/new deleted"}) {
			t.Errorf("got %q", got)
		}

		stock := release.Start(t, "router")
		token, client := stock.Token("t/old"), start(t, netcore.Client, to(stock.Endpoint))
		var live, history lines
		must.Get(client.Liveliness().Subscribe("t/*", live.sample))
		must.Get(client.Liveliness().Subscribe("t/*", history.sample, netcore.WithHistory()))
		testkit.EventuallyEqual(t, []string{"t/old="}, history.get)
		token.Undeclare()
		testkit.EventuallyEqual(t, []string{"t/old deleted"}, live.get)
	})
}

func TestMatchingBothWays(t *testing.T) {
	t.Parallel()
	router := start(t, netcore.Router, nil)
	stock := testkit.StockClient(t, router.Endpoint)
	publisher, querier := stock.Publisher("k/1", testkit.PublisherOptions{}), stock.Querier(testkit.Query{Selector: "k/1", Target: "all_complete"})
	subscriber := must.Get(router.Subscribe("k/**", func(*netcore.Sample) {}))
	queryable := router.answer("k/*", "x", netcore.WithComplete(true))
	publisher.AwaitMatching(true)
	querier.AwaitMatching(true)
	_, _ = subscriber.Close(), queryable.Close()
	publisher.AwaitMatching(false)
	querier.AwaitMatching(false)

	gateway := testkit.StartStock(t, "router")
	client := start(t, netcore.Client, to(gateway.Endpoint))
	for range 2 { // a second publisher must be told all over again
		ours, heard := must.Get(client.Publisher("k/1")), gateway.Subscribe("k/*")
		testkit.EventuallyEqual(t, true, ours.Matching)
		_ = ours.Put([]byte("by alias"))
		if got := heard.Wait(1)[0].String(); got != "k/1=by alias" {
			t.Errorf("got %q", got)
		}
		heard.Undeclare()
		testkit.EventuallyEqual(t, false, ours.Matching)
		_ = ours.Close()
	}
}

// stamps subscribes, and returns a function that gives the timestamps so far.
func stamps(o own, keyExpr string) func() []hlc.Timestamp {
	var texts lines
	must.Get(o.Subscribe(keyExpr, func(s *netcore.Sample) { texts.add(s.Timestamp.String()) }))
	return func() (all []hlc.Timestamp) {
		for _, text := range texts.get() {
			all = append(all, must.Get(hlc.ParseTimestamp(text)))
		}
		return all
	}
}

func TestDeleteThenPutBehindAStockRouter(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		stock := release.Start(t, "router")
		router, writer := start(t, netcore.Router, to(stock.Endpoint)), release.Start(t, "client", testkit.Connect(stock.Endpoint))
		got, probes := stamps(router, "k"), stamps(router, "probe")
		testkit.EventuallyEqual(t, true, func() bool { writer.Put("probe", ""); return len(probes()) > 0 })
		writer.Send(slices.Repeat([]testkit.Sample{{Key: "k", Delete: true}, {Key: "k"}, {Key: "k"}}, 200)...)
		testkit.EventuallyEqual(t, 600, func() int { return len(got()) })
		if all := got(); !slices.IsSortedFunc(all, hlc.Timestamp.Compare) || len(slices.Compact(all)) != 600 {
			t.Error("the timestamps do not follow the order of sending")
		}
	})
}

func TestStampSurvivesAStockRouterAndASlowClock(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		stock := release.Start(t, "router")
		first := start(t, netcore.Router, to(stock.Endpoint))
		got := stamps(start(t, netcore.Router, to(stock.Endpoint), func(cfg *netcore.Config) {
			cfg.Clock = hlc.NewClock(hlc.NewID(), hlc.Options{Physical: func() time.Time { return time.Now().Add(-10 * time.Second) }})
		}), "k")
		testkit.EventuallyEqual(t, true, func() bool { _, _ = first.Put("k", nil), first.Delete("k"); return len(got()) > 2 })
		for _, stamp := range got() {
			if stamp.ID != first.ID() {
				t.Errorf("stamped again: %v", stamp)
			}
		}
	})
}

func TestQoSCrossesTheRouter(t *testing.T) {
	eachRelease(t, func(t *testing.T, release testkit.Release) {
		router := start(t, netcore.Router, nil)
		reader, writer := release.Start(t, "client", testkit.Connect(router.Endpoint)), release.Start(t, "client", testkit.Connect(router.Endpoint))
		heard := reader.Subscribe("k")
		reader.Sync()
		for i, qos := range []testkit.QoS{{Priority: "real_time", Congestion: "drop", Express: true}, {Priority: "background", Congestion: "block"}} {
			writer.Send(testkit.Sample{Key: "k", QoS: qos})
			if got := heard.Wait(i + 1)[i].QoS; fmt.Sprint(got) != fmt.Sprint(qos) {
				t.Errorf("got %v, want %v", got, qos)
			}
		}
	})
}
