package routing_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/advanced"
)

const beat = 50 * time.Millisecond

func values(list ...string) (samples []string) {
	for _, value := range list {
		samples = append(samples, "k/1="+value)
	}
	return samples
}

func relayTo(t *testing.T, o own) (endpoint string, cut, heal func()) {
	relay := testkit.StartRelay(t, o.Endpoint[len("tcp/"):])
	return relay.Endpoint, relay.Cut, relay.Heal
}

func TestAdvancedSubscriberOfAStockPublisher(t *testing.T) {
	t.Parallel()
	router := start(t, netcore.Router, nil)
	stock := testkit.StockClient(t, router.Endpoint)
	publisher := stock.AdvancedPublisher("k/1", testkit.AdvancedPublisherOptions{Cache: 3, Heartbeat: beat, Detection: true})
	publisher.Put("0", "1")
	stock.Sync()

	endpoint, cut, heal := relayTo(t, router)
	client := start(t, netcore.Client, to(endpoint))
	var heard lines
	must.Get(advanced.NewSubscriber(client.Session, "k/*", heard.sample, advanced.SubscriberConfig{
		History: true, Recover: true, OnMiss: func(m advanced.Miss) { heard.add(fmt.Sprint(m.Count, " missed from ", m.Source.ID)) },
	}))
	testkit.EventuallyEqual(t, values("0", "1"), heard.get)
	cut()
	awaitNeighbours(t, router, stock.ID)
	publisher.Put("2", "3", "4", "5", "6")
	stock.Sync()
	heal()
	testkit.EventuallyEqual(t, slices.Concat(values("0", "1"), []string{"2 missed from " + stock.ID.String()}, values("4", "5", "6")), heard.get)
}

func TestAdvancedPublisherForAStockSubscriber(t *testing.T) {
	t.Parallel()
	router := start(t, netcore.Router, nil)
	publisher := must.Get(advanced.NewPublisher(router.Session, "k/1", advanced.PublisherConfig{Cache: 3, Heartbeat: beat, Detectable: true}))
	put := func(list ...string) {
		for _, value := range list {
			_ = publisher.Put([]byte(value))
		}
	}
	put("0", "1", "2")
	endpoint, cut, heal := relayTo(t, router)
	heard, misses := testkit.StockClient(t, endpoint).AdvancedSubscribe("k/*", testkit.AdvancedSubscriberOptions{History: true, MaxSamples: 2, Heartbeat: true})
	heard.Wait(2)
	cut()
	awaitNeighbours(t, router)
	put("3", "4", "5", "6")
	heal()
	if got := testkit.Strings(heard.Wait(5)); !slices.Equal(got, values("1", "2", "4", "5", "6")) || misses.Wait(1)[0].Count != 1 {
		t.Errorf("got %q and the misses %v", got, misses.All())
	}
}

func TestStorageRecoversAndReplays(t *testing.T) {
	for name, stamping := range map[string]bool{"stamped by the publisher": true, "stamped by the router": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			router := start(t, netcore.Router, nil)
			endpoint, cut, heal := relayTo(t, router)
			server := testkit.StartVarve(t, testkit.Connect(endpoint), testkit.Storage("k", "k/**", testkit.Config{"history": "all", "volume": "pebble"}))
			reader := testkit.StockClient(t, server.Endpoint)
			history := func() []string {
				return testkit.Strings(reader.Query(testkit.Query{Selector: "k/**?_time=[..]", Consolidation: "none"}))
			}
			testkit.EventuallyEqual(t, true, must.Get(router.Publisher("k/1")).Matching)
			stock := testkit.StockClient(t, router.Endpoint, testkit.Config{"timestamping/enabled": stamping})
			publisher := stock.AdvancedPublisher("k/1", testkit.AdvancedPublisherOptions{Cache: 10, Heartbeat: beat})
			publisher.Put("0")
			testkit.EventuallyEqual(t, values("0"), history)

			cut()
			awaitNeighbours(t, router, stock.ID)
			publisher.Put("1", "2")
			stock.Sync()
			heal()
			testkit.EventuallyEqual(t, values("0", "1", "2"), history)

			server.Stop()
			publisher.Put("3")
			stock.Sync()
			server.Start()
			testkit.EventuallyEqual(t, values("0", "1", "2", "3"), history)

			// With the publisher's own cache answering too, and then after it has gone.
			both, _ := reader.AdvancedSubscribe("k/*", testkit.AdvancedSubscriberOptions{History: true})
			both.Wait(4)
			publisher.Put("4")
			if got := testkit.Strings(both.Wait(5)); !slices.Equal(got, values("0", "1", "2", "3", "4")) {
				t.Errorf("got %q", got)
			}
			stock.Close()
			heard, _ := reader.AdvancedSubscribe("k/1", testkit.AdvancedSubscriberOptions{History: true, MaxSamples: 3})
			if got := testkit.Strings(heard.Wait(3)); !slices.Equal(got, values("2", "3", "4")) {
				t.Errorf("got %q", got)
			}
		})
	}
}
