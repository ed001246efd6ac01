package testkit

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
)

// These tests run stock nodes alone, so that a failure elsewhere is varve's.

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func TestSamplesArriveWhole(t *testing.T) {
	t.Parallel()
	router := StartStock(t, "router")
	client := StockClient(t, router.Endpoint)
	routers, _ := client.Neighbours()
	equal(t, routers, []hlc.ID{router.ID})

	received := router.Subscribe("a/**")
	sent := Sample{
		Key: "a/b", Payload: []byte{0, 255}, Encoding: "text/plain;x", Attachment: []byte{},
		Timestamp: Stamp(time.Unix(1_700_000_000, 999_999_999)), Source: &Source{Sequence: 7},
		QoS: QoS{Priority: "data_high", Congestion: "block", Express: true},
	}
	client.Send(sent)
	client.Delete("a/b")
	got := received.Wait(2)
	sent.Source.ID, sent.Source.Entity = client.ID, got[0].Source.Entity
	equal(t, got[0], sent)
	equal(t, got[1].String(), "a/b deleted")
}

func TestQueriesAndTokens(t *testing.T) {
	t.Parallel()
	for _, release := range []Release{Newest, Older} {
		router := release.Start(t, "router")
		client := release.Start(t, "client", Connect(router.Endpoint))
		queries := client.Answer(Queryable{Key: "q/*", Replies: []Reply{
			{Sample: Sample{Key: "q/1", Payload: []byte("one")}},
			{Sample: Sample{Key: "q/2", Delete: true}},
			{Sample: Sample{Payload: []byte("no")}, IsError: true},
		}})
		token := client.Token("alive/1")
		client.Sync()

		replies := router.Query(Query{Selector: "q/*?x=1", Target: "all", Consolidation: "none", Payload: []byte("ask")})
		equal(t, Strings(replies), []string{"q/1=one", "q/2 deleted", "error: no"})
		equal(t, queries.Wait(1)[0].Selector, "q/*?x=1")
		equal(t, len(router.Querier(Query{Selector: "q/1"}).Get("y")), 2)

		equal(t, router.Tokens("alive/*"), []string{"alive/1"})
		changes := router.WatchTokens("alive/*", true)
		changes.Wait(1)
		token.Undeclare()
		equal(t, Strings(changes.Wait(2)), []string{"alive/1=", "alive/1 deleted"})
		client.Close()
	}
}

func TestMatchingAndAdvancedHistory(t *testing.T) {
	t.Parallel()
	router := StartStock(t, "router")
	client := StockClient(t, router.Endpoint)
	publisher := client.Publisher("p", PublisherOptions{})
	changes := publisher.WatchMatching()
	router.Subscribe("p")
	publisher.AwaitMatching(true)
	equal(t, changes.Wait(1), []bool{true})

	options := AdvancedPublisherOptions{Cache: 2, Heartbeat: time.Second, Detection: true}
	client.AdvancedPublisher("h", options).Put("1", "2", "3")
	client.Sync()
	samples, _ := router.AdvancedSubscribe("h", AdvancedSubscriberOptions{History: true, Heartbeat: true})
	equal(t, Strings(samples.Wait(2)), []string{"h=2", "h=3"})
}

func TestRelayCutsAndCounts(t *testing.T) {
	t.Parallel()
	router := StartStock(t, "router")
	relay := StartRelay(t, router.Endpoint[len("tcp/"):])
	other := StartStock(t, "router", Connect(relay.Endpoint))
	linked := func() bool {
		routers, _ := router.Neighbours()
		return slices.Contains(routers, other.ID)
	}
	EventuallyEqual(t, true, linked)
	if to, from := relay.Bytes(); to == 0 || from == 0 {
		t.Fatalf("counted %d and %d bytes", to, from)
	}
	relay.Cut()
	EventuallyEqual(t, false, linked)
	relay.Heal()
	EventuallyEqual(t, true, linked)
}
