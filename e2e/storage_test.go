package e2e

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

// storeOn starts a node with one storage, and a stock client of it.
func storeOn(t *testing.T, keyExpr string, settings ...testkit.Config) (*testkit.Server, *testkit.Stock) {
	t.Helper()
	settings = append([]testkit.Config{{"volume": "pebble"}}, settings...)
	server := testkit.StartVarve(t, testkit.Storage("store", keyExpr, settings...))
	return server, testkit.StockClient(t, server.Endpoint)
}

// restartWith restarts the server once it has what client sent, and returns a
// new client.
func restartWith(t *testing.T, server *testkit.Server, client *testkit.Stock) *testkit.Stock {
	t.Helper()
	client.Sync()
	client.Kill()
	server.Restart()
	return testkit.StockClient(t, server.Endpoint)
}

func TestWildcardUpdatesTouchOnlyExistingOlderKeys(t *testing.T) {
	t.Parallel()
	server, client := storeOn(t, "w/**")
	client.Send(
		putAt(1, "w/a/old", "1"), putAt(9, "w/a/new", "9"), putAt(1, "w/b/other", "1"),
		putAt(1, "w/a/gone", "1"), deleteAt(2, "w/a/gone"),
		putAt(5, "w/a/*", "all"),
	)
	expectList(t, client, "w/**", "w/a/old=all", "w/a/new=9", "w/b/other=1")
	if got, want := client.Get("w/a/old")[0].Timestamp, putAt(5, "", "").Timestamp; got != want {
		t.Errorf("the rewritten key has timestamp %v, want the wildcard's, %v", got, want)
	}

	client = restartWith(t, server, client)
	client.Send(putAt(3, "w/a/late", "3"))
	expectList(t, client, "w/a/*", "w/a/old=all", "w/a/new=9", "w/a/late=all")
	client.Send(deleteAt(7, "w/**"))
	expectList(t, client, "w/**", "w/a/new=9")
}

func TestOrderOfArrivalDoesNotMatter(t *testing.T) {
	t.Parallel()
	_, client := storeOn(t, "o/**")
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 30 {
		p := fmt.Sprintf("o/%d/", round)
		samples := []testkit.Sample{
			putAt(1, p+"a", "a1"), deleteAt(2, p+"a"), putAt(1, p+"b", "b1"), putAt(3, p+"*", "all"),
			putAt(4, p+"c", "c4"), putAt(1, p+"d/e", "e1"), deleteAt(5, p+"d/**"), putAt(6, p+"d/f", "f6"),
		}
		samples = append(samples, samples[:4]...) // repeats change nothing
		random.Shuffle(len(samples), func(i, j int) { samples[i], samples[j] = samples[j], samples[i] })
		client.Send(samples...)
		expectList(t, client, p+"**", p+"b=all", p+"c=c4", p+"d/f=f6")
	}
}

func TestDeletedKeysStayDeleted(t *testing.T) {
	t.Parallel()
	server, client := storeOn(t, "r/**")
	client.Send(putAt(1, "r/wild/k", "1"), deleteAt(3, "r/wild/**"), putAt(2, "r/wild/k", "2"))
	client.Send(putAt(1, "r/plain", "1"), deleteAt(3, "r/plain"), deleteAt(3, "r/unseen"))
	expectList(t, client, "r/**")

	client = restartWith(t, server, client)
	client.Send(putAt(2, "r/wild/k", "2"), putAt(2, "r/wild/new", "2"), putAt(2, "r/plain", "2"), putAt(2, "r/unseen", "2"))
	expectList(t, client, "r/**")
	client.Send(putAt(4, "r/wild/k", "4"), putAt(4, "r/plain", "4"))
	expectList(t, client, "r/**", "r/wild/k=4", "r/plain=4")
}

func TestGetSeesThePutBeforeIt(t *testing.T) {
	t.Parallel()
	for _, volume := range []string{"memory", "pebble"} {
		_, client := storeOn(t, "k/**", testkit.Config{"volume": volume})
		for i := range 300 {
			key, value := fmt.Sprint("k/", i%7), fmt.Sprint(i)
			writes := []testkit.Sample{{Key: key, Delete: true}, {Key: key, Payload: []byte(value)}}
			want := fmt.Sprintf("[%s=%s]", key, value)
			if i%3 == 0 {
				writes[0], writes[1], want = writes[1], writes[0], "[]"
			}
			selector := key + []string{"", "/**"}[i%2]
			if got := fmt.Sprint(client.Query(testkit.Query{Selector: selector, Preceding: writes})); got != want {
				t.Fatalf("%s, round %d: got %s, want %s", volume, i, got, want)
			}
		}
	}
}

func TestOnlyCompleteStoragesAnswerAllComplete(t *testing.T) {
	t.Parallel()
	server := testkit.StartVarve(t,
		testkit.Storage("partial", "c/**"),
		testkit.Storage("whole", "c/whole/**", testkit.Config{"complete": true}))
	client := testkit.StockClient(t, server.Endpoint)
	client.Put("c/whole/k", "1")
	client.Put("c/rest/k", "2")
	for _, c := range []struct {
		key, target string
		replies     int
	}{
		{"c/whole/k", "all", 2},
		{"c/whole/k", "all_complete", 1},
		{"c/rest/k", "all_complete", 0},
		{"c/rest/k", "best_matching", 1},
	} {
		replies := client.Query(testkit.Query{Selector: c.key, Target: c.target, Consolidation: "none"})
		if len(replies) != c.replies {
			t.Errorf("%s with target %s: got %q, want %d replies", c.key, c.target, replies, c.replies)
		}
	}
}

func TestStorageDoesNotHideAnApplicationsQueryable(t *testing.T) {
	t.Parallel()
	server := testkit.Serve(t, "--store", "app/**")
	application := testkit.StockClient(t, server.Endpoint)
	application.Answer(testkit.Queryable{Key: "app/live", Replies: []testkit.Reply{
		{Sample: testkit.Sample{Key: "app/live", Payload: []byte("now")}},
	}})
	application.Put("app/stored", "then")
	application.Sync()
	expectList(t, testkit.StockClient(t, server.Endpoint), "app/**", "app/live=now", "app/stored=then")
}

func TestOlderClientUsesAStorage(t *testing.T) {
	t.Parallel()
	server := testkit.Serve(t, "--store", "old/**")
	for _, mode := range []string{"client", "peer"} {
		node := testkit.Older.Start(t, mode, testkit.Connect(server.Endpoint))
		awaitList(t, node, "old/"+mode+"/**?_complete=1")
		putAcked(t, node, "old/"+mode+"/acked", "0")
		node.Put("old/"+mode+"/kept", "1")
		node.Put("old/"+mode+"/gone", "2")
		node.Delete("old/" + mode + "/gone")
		expectList(t, node, "old/"+mode+"/*", "old/"+mode+"/acked=0", "old/"+mode+"/kept=1")
	}
}
