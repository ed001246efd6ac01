package quorum_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/testkit"
)

func expectList(t *testing.T, stock *testkit.Stock, selector string, want ...string) {
	t.Helper()
	if got := stock.List(selector); !slices.Equal(got, want) {
		t.Fatalf("%s gave %q, want %q", selector, got, want)
	}
}

func ask(stock *testkit.Stock, selector, payload string) []testkit.Reply {
	return stock.Query(testkit.Query{Selector: selector, Payload: []byte(payload)})
}

func TestEveryClientHasQuorums(t *testing.T) {
	m := startMesh(t, 3)
	router := testkit.StartVarve(t, testkit.Connect(m.nodes[0].Endpoint))
	awaitQuorum(t, router, 3)
	listener := testkit.StockClient(t, m.nodes[2].Endpoint)
	heard := listener.Subscribe("r/sub/*")
	testkit.StockClient(t, router.Endpoint).Publisher("r/sub/k", testkit.PublisherOptions{}).AwaitMatching(true)
	listener.Sync()

	for _, mode := range []string{"client", "peer"} {
		stock := testkit.StartStock(t, mode, testkit.Connect(router.Endpoint))
		stock.Querier(testkit.Query{Selector: "r/**"}).AwaitMatching(true)
		replies := ask(stock, "r/sub/k?_op=put;_acks=3", mode)
		var ack client.Ack
		if len(replies) != 1 || json.Unmarshal(replies[0].Payload, &ack) != nil || ack.Acks != 3 || ack.Timestamp.IsZero() {
			t.Fatalf("a stock %s's write got %v", mode, replies)
		}
		expectList(t, stock, "r/**?_complete=2", "r/sub/k="+mode)
		expectText(t, stock.List("r/**?_complete=4"), "3 of 4")
		expectText(t, stock.Get("r/sub/k?_op=delete;_acks=2"), `"acks":2`)
		expectList(t, stock, "r/sub/k?_complete=2")
	}
	want := []string{"r/sub/k=client", "r/sub/k deleted", "r/sub/k=peer", "r/sub/k deleted"}
	if got := testkit.Strings(heard.Wait(len(want))); !slices.Equal(got, want) {
		t.Errorf("a subscriber heard %q, want %q", got, want)
	}

	if result := router.CLI("put", "r/cli", "v", "--acks", "2"); result.Code != 0 {
		t.Fatal(result)
	}
	if status, body := router.HTTP(http.MethodPut, "/r/rest?_acks=2", "v"); status != http.StatusOK {
		t.Fatal(status, body)
	}
	expectText(t, router.CLI("get", "r/*", "--complete", "2").Stdout, "r/rest")
	expectText(t, fmt.Sprint(router.HTTP(http.MethodGet, "/r/*?_complete=2", "")), "r/cli")
	expectText(t, router.CLI("get", "r/*", "--complete", "4").Stderr, "3 of 4")
	expectText(t, fmt.Sprint(router.HTTP(http.MethodPut, "/r/rest?_acks=4", "v")), "503")
}

// Two replicas, and a client, that are joined only by a stock router.
func TestThroughAStockRouter(t *testing.T) {
	router := testkit.StartStock(t, "router")
	a, b := testkit.StartVarve(t, archive, testkit.Connect(router.Endpoint)), testkit.StartVarve(t, archive, testkit.Connect(router.Endpoint))
	awaitQuorum(t, a, 2)
	awaitQuorum(t, b, 2)
	attached, behind := connect(t, a.Endpoint, testkit.Patience), connect(t, router.Endpoint, testkit.Patience)
	stock := testkit.StockClient(t, router.Endpoint)

	t.Run("quorums cross it", func(t *testing.T) {
		write(t, attached, "r/k", "v", 2)
		expectList(t, stock, "r/k?_complete=2", "r/k=v")
		expectText(t, fmt.Sprint(read(t, behind, "r/*?_complete=2")), "map[r/k:v] <nil>")
	})
	t.Run("a write that it relays is refused", func(t *testing.T) {
		expectText(t, ask(stock, "r/k?_op=put", "w"), "relayed")
		if _, err := behind.Put(t.Context(), "r/k", []byte("w"), 1); !errors.Is(err, client.ErrInvalid) {
			t.Fatalf("got error %v", err)
		}
		expectList(t, stock, "r/k?_complete=2", "r/k=v")
	})
	t.Run("a put after a delete wins", func(t *testing.T) {
		for i := range 50 {
			value := fmt.Sprint(i)
			replies := stock.Query(testkit.Query{
				Selector:  "r/k?_complete=2",
				Preceding: []testkit.Sample{{Key: "r/k", Delete: true}, {Key: "r/k", Payload: []byte(value)}},
			})
			if len(replies) != 1 || string(replies[0].Payload) != value {
				t.Fatalf("round %d gave %v", i, replies)
			}
		}
	})
	t.Run("its restamping does not double an acknowledged write", func(t *testing.T) {
		a.Stop()
		setClockAhead(t, a, time.Hour)
		a.Start()
		awaitQuorum(t, a, 2)
		subscriber := testkit.StockClient(t, b.Endpoint)
		heard := subscriber.Subscribe("r/ahead")
		subscriber.Sync()
		ack, err := connect(t, a.Endpoint, testkit.Patience).Put(t.Context(), "r/ahead", []byte("v"), 2)
		if got := heard.Wait(1)[0].Timestamp; err != nil || got.ID != ack.Timestamp.ID {
			t.Errorf("acknowledged as %v (error %v), and published as %v", ack.Timestamp, err, got)
		}
		expectList(t, subscriber, "r/ahead?_time=[..];_complete=2", "r/ahead=v")
	})
}

// A stock router hands a query to the nearest complete queryable. If that is a
// stock storage, no quorum runs, and varve's clients must notice.
func TestStockStorageNeverPassesForAQuorum(t *testing.T) {
	router := testkit.StartStock(t, "router")
	router.Answer(testkit.Queryable{Key: "r/**", Complete: true, Replies: []testkit.Reply{
		{Sample: testkit.Sample{Payload: []byte(`{"acks":1,"timestamp":"7000000000000000000/1"}`)}},
	}})
	behind := connect(t, router.Endpoint, testkit.Patience)
	expectText(t, fmt.Sprint(read(t, behind, "r/k")), "acks")
	expectText(t, fmt.Sprint(read(t, behind, "r/k?_complete=1")), "0 of 1")
	expectText(t, fmt.Sprint(behind.Put(t.Context(), "r/k", nil, 1)), "not acknowledged")

	// Nor does it count at a varve node that has a storage of its own.
	n := testkit.StartVarve(t, archive, testkit.Connect(router.Endpoint))
	attached := connect(t, n.Endpoint, testkit.Patience)
	write(t, attached, "r/k", "v", 1)
	expectText(t, fmt.Sprint(read(t, attached, "r/k?_complete=2")), "1 of 2")
	expectText(t, fmt.Sprint(attached.Put(t.Context(), "r/k", nil, 2)), "1 of 2")
}

func TestScanThatAStockRouterCutsShortIsAnError(t *testing.T) {
	for _, selector := range []string{"r/**?_time=[..]", "r/**?_complete=1"} {
		n := testkit.StartVarve(t, archive)
		c := connect(t, n.Endpoint, testkit.Patience)
		for i := range 40 {
			write(t, c, fmt.Sprint("r/", i), string(make([]byte, 50_000)), 1)
		}
		relay := testkit.StartRelay(t, n.Address)
		behind := connect(t, testkit.StartStock(t, "router", testkit.Connect(relay.Endpoint)).Endpoint, testkit.Patience)
		testkit.EventuallyEqual(t, 1, func() int {
			values, _ := read(t, behind, "r/0")
			return len(values)
		})

		relay.Throttle(100_000)
		var replies int
		var last error
		for _, last = range behind.Get(t.Context(), selector) {
			if last == nil {
				replies++
				relay.Cut()
			}
		}
		if expectText(t, last, "incomplete"); replies == 0 {
			t.Errorf("%s: the scan never began", selector)
		}
	}
}
