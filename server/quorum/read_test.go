package quorum_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/storage"
)

func TestReadMergesAndRepairs(t *testing.T) {
	hub, s := startGroup(t, 2, false)
	s[0].plant(put("r/new", "2", 2), put("r/gone", "1", 1), put("r/w/covered", "1", 1), put("r/w/later", "3", 3))
	s[1].plant(put("r/new", "1", 1), remove("r/gone", backends.Delete, 2), remove("r/w/**", backends.Delete, 2))

	hub.expect("r/new?_complete=2", "r/new=2")
	hub.expect("r/gone?_complete=2")
	hub.expect("r/w/covered?_complete=2")
	hub.expect("r/w/later?_complete=2", "r/w/later=3")
	for _, replica := range s {
		replica.expectOwn("r/**", "r/new=2", "r/w/later=3")
	}
}

func TestFiltersSeeOnlyMergedValues(t *testing.T) {
	hub, s := startGroup(t, 2, false)
	s[0].plant(put("r/a", "1", 1), put("r/b", "1", 2))
	s[1].plant(put("r/a", "9", 2), put("r/b", "9", 1))
	hub.expect("r/*?_complete=2;value<5", "r/b=1")
}

// Each event is on a random set of replicas that meets every quorum. Whatever
// the selector, a quorum must answer as one storage that has them all.
func TestScatteredEventsReadAsOneStorage(t *testing.T) {
	selectors := []string{
		"%s/**?", "%s/a/*?value>50", "%s/b/1?", "%s/**?_limit=3;_after=%[1]s/a/1", "%s/**?_time=[..];_deletes", "%s/**?_last=2",
		"%s/**?_time=[2024-01-01T00:00:20Z..2024-01-01T00:00:40Z]", "%s/**?_last=2;value<50", "%s/**?_time=[..];_agg=sum;_every=10s",
		"%s/**?_at=2024-01-01T00:00:30Z",
	}
	for _, history := range []bool{false, true} {
		hub, s := startGroup(t, 3, history)
		whole := startNode(t).store(storage.Config{KeyExpr: "r/**", Complete: true, History: history})
		for seed := range 12 * len(selectors) {
			random, root, quorum := rand.New(rand.NewPCG(uint64(seed), 0)), fmt.Sprint("r/", seed), 2+seed/len(selectors)%2
			selector := fmt.Sprintf(selectors[seed%len(selectors)], root)
			if !history && strings.Contains(selector, "_at") {
				continue
			}
			if !history { // which of several wildcard deletes a key shows depends on their order
				selector = strings.Replace(selector, ";_deletes", "", 1)
			}
			planted := make([][]backends.Event, len(s))
			for _, second := range random.Perm(60) {
				e := randomEvent(random, root, second)
				whole.plant(e)
				for _, i := range random.Perm(len(s))[:len(s)-quorum+1] {
					planted[i] = append(planted[i], e)
				}
			}
			for i := range s {
				s[i].plant(planted[i]...)
			}
			got, err := hub.tryList(fmt.Sprint(selector, ";_complete=", quorum))
			if want := whole.own(selector); err != nil || !slices.Equal(got, want) {
				t.Fatalf("history %v, seed %d: %s from %d replicas gave\n%q, error %v; want\n%q", history, seed, selector, quorum, got, err, want)
			}
		}
	}
}

func randomEvent(random *rand.Rand, root string, second int) backends.Event {
	key := fmt.Sprintf("%s/%c/%d", root, 'a'+random.IntN(2), random.IntN(3))
	if random.IntN(10) == 0 {
		key = root + []string{"/a/*", "/*/1", "/**"}[random.IntN(3)]
	}
	switch random.IntN(12) {
	case 0:
		return remove(key, backends.Purge, second)
	case 1, 2:
		return remove(key, backends.Delete, second)
	}
	return put(key, fmt.Sprint(random.IntN(100)), second)
}

func TestLongAnswersCrossPages(t *testing.T) {
	hub, s := startGroup(t, 2, true)
	var keys, versions []string
	planted := make([][]backends.Event, 2)
	for i := range 3000 {
		key, side := fmt.Sprintf("r/k/%04d", i), i/700%2
		planted[side] = append(planted[side], put(key, "v", 1), put("r/log", fmt.Sprint(i), i))
		keys, versions = append(keys, key+"=v"), append(versions, fmt.Sprint("r/log=", i))
	}
	s[0].plant(planted[0]...)
	s[1].plant(planted[1]...)
	hub.expect("r/k/*?_complete=2", keys...)
	hub.expect("r/log?_complete=2;_last=1000", versions[2000:]...)
	hub.expect("r/log?_complete=2;_last=20", versions[2980:]...)
	hub.expect("r/log?_complete=2;_time=[..];_limit=5;_after_time="+at(1000).String(), versions[1001:1006]...)
	hub.expect("r/k/*?_complete=2;_last=2", keys...)
	hub.expect("r/log?_complete=2;_time=[..]", versions...)
	for _, replica := range s {
		replica.expectOwn("r/k/*", keys...)
		replica.expectOwn("r/log?_time=[..]", versions...)
	}
}

func TestPipelinedGetsOfLargeValues(t *testing.T) {
	hub, s := startGroup(t, 2, false)
	value := func(i int) string { return strings.Repeat(string(rune('a'+i)), 400<<10) }
	var reads sync.WaitGroup
	for i := range 12 {
		s[i%2].plant(put(fmt.Sprint("r/", i), value(i), 1))
	}
	for i := range 12 {
		reads.Go(func() {
			got, err := hub.tryList(fmt.Sprint("r/", i, "?_complete=2"))
			if err != nil || len(got) != 1 || got[0] != fmt.Sprint("r/", i, "=", value(i)) {
				t.Errorf("key %d: %d replies, error %v", i, len(got), err)
			}
		})
	}
	reads.Wait()
}

func TestReadLeavesItsAnswerOnAQuorum(t *testing.T) {
	_, s := startGroup(t, 5, false)
	s[0].plant(put("r/k", "v", 1))
	// Three others may answer first, and rightly find nothing.
	testkit.EventuallyEqual(t, []string{"r/k=v"}, func() []string { return must.Get(s[0].tryList("r/k?_complete=3")) })
	if holders := slices.DeleteFunc(slices.Clone(s), func(s *store) bool { return len(s.own("r/k")) == 0 }); len(holders) < 3 {
		t.Errorf("%d replicas have the value that was returned, want 3", len(holders))
	}
}

func TestUnsyncedDataIsNotRead(t *testing.T) {
	_, s := startGroup(t, 1, false)
	release := stall(t, &s[0].disk.syncs)
	must.Pass(t, s[0].session.Put("r/k", []byte("v")))
	testkit.EventuallyEqual(t, 1, func() int { return len(s[0].own("r/k")) })
	for _, err := range client.New(s[0].Session(), 300*time.Millisecond).Get(t.Context(), "r/k?_complete=1") {
		if err == nil {
			t.Fatal("a value that is not on disk was returned")
		}
	}
	release()
	s[0].expect("r/k?_complete=1", "r/k=v")
}

func TestQuorumSeesTheSessionsEarlierPuts(t *testing.T) {
	hub, _ := startGroup(t, 3, false)
	session := hub.attach()
	hub.client = client.New(session, testkit.Patience)
	for i := range 50 {
		must.Pass(t, session.Put("r/k", fmt.Append(nil, i)))
		hub.expect("r/k?_complete=2", fmt.Sprint("r/k=", i))
	}
}

func TestSlowReplicaIsReplaced(t *testing.T) {
	for _, gate := range []string{"reads", "syncs"} {
		for slow := range 3 {
			hub, s := startGroup(t, 3, false)
			s[(slow+1)%3].plant(put("r/k", "v", 1))
			s[(slow+2)%3].plant(put("r/j", "v", 1))
			s[slow].plant(put("r/k", "v", 1), put("r/i", "v", 0))
			s[(slow+1)%3].plant(remove("r/i", backends.Delete, 1))
			s[(slow+2)%3].plant(remove("r/i", backends.Delete, 1))
			release := stall(t, map[string]*sync.RWMutex{"reads": &s[slow].disk.reads, "syncs": &s[slow].disk.syncs}[gate])
			hub.expect("r/k?_complete=2", "r/k=v")
			hub.expect("r/*?_complete=2;_after=r/j", "r/k=v")
			hub.expect("r/i?_complete=2")
			must.Get(hub.client.Put(t.Context(), "r/k", []byte("w"), 2))
			release()
		}
	}
}

func TestTooFewReplicasIsAnError(t *testing.T) {
	hub, s := startGroup(t, 3, false)
	must.Get(hub.client.Put(t.Context(), "r/k", []byte("v"), 3))
	must.Pass(t, s[0].node.Close())
	hub.expect("r/**?_complete=2", "r/k=v")

	must.Pass(t, s[1].node.Close())
	for _, selector := range []string{"r/k?_complete=2", "r/**?_complete=2"} {
		got, err := hub.tryList(selector)
		if expectError(t, err, client.ErrUnavailable, "1 of 2"); len(got) > 0 {
			t.Errorf("%s gave %q beside its error", selector, got)
		}
	}
	expectError(t, errorOf(hub.client.Put(t.Context(), "r/k", []byte("w"), 2)), client.ErrUnavailable, "1 of 2")
	s[2].expectOwn("r/k", "r/k=v")
}

func TestTwoPathsToOneReplicaCountOnce(t *testing.T) {
	entry := startNode(t)
	left, right := startNode(t, entry), startNode(t, entry)
	startNode(t, left, right).store(storage.Config{KeyExpr: "r/**", Complete: true})
	entry.await("r/k", 1)
	expectError(t, errorOf(entry.tryList("r/k?_complete=2")), client.ErrUnavailable, "1 of 2")
	expectError(t, errorOf(entry.client.Put(t.Context(), "r/k", nil, 2)), client.ErrUnavailable, "1 of 2")
}

func TestOnlyCompleteStoragesThatIncludeTheKeyCount(t *testing.T) {
	n := startNode(t)
	n.store(storage.Config{KeyExpr: "r/**"})
	expectError(t, errorOf(n.tryList("r/k?_complete=1")), client.ErrUnavailable, "not declared complete")
	n.store(storage.Config{KeyExpr: "r/**", Complete: true})
	n.expect("r/k?_complete=1")
	expectError(t, errorOf(n.tryList("r/k?_complete=2")), client.ErrUnavailable, "1 of 2")
	expectError(t, errorOf(n.tryList("**?_complete=1")), client.ErrUnavailable, "reaches beyond the storage on r/**")
}

func TestHistoryIsReadFromReplicasThatKeepIt(t *testing.T) {
	n := startNode(t)
	n.store(storage.Config{KeyExpr: "r/**", Complete: true})
	n.store(storage.Config{KeyExpr: "r/**", Complete: true, History: true}).plant(put("r/k", "1", 1), put("r/k", "2", 2))
	n.expect("r/k?_time=[..];_complete=1", "r/k=1", "r/k=2")
	expectError(t, errorOf(n.tryList("r/k?_time=[..];_complete=2")), client.ErrUnavailable, "1 of 2 replicas of r/** with history")
	for _, err := range n.session.Get(t.Context(), "r/k?_last=2;_complete=1", netcore.WithConsolidation(netcore.ConsolidateLatest)) {
		if err == nil || !strings.Contains(err.Error(), "consolidation") {
			t.Errorf("a history read that its client would collapse gave error %v", err)
		}
	}
}

func TestNeighboursAnswerWhereNoStorageDoes(t *testing.T) {
	n := startNode(t)
	offer := func(complete bool, samples ...netcore.Sample) {
		must.Get(n.attach().Queryable("app/**", func(q *netcore.Query) {
			for _, sample := range samples {
				if q.Parameters != "unit=C" {
					sample.Payload = []byte("asked with " + q.Parameters)
				}
				_ = q.Reply(&sample)
			}
		}, netcore.WithComplete(complete)))
	}
	offer(false, netcore.Sample{Key: "app/a", Payload: []byte("partial"), Timestamp: at(9)})
	offer(true, netcore.Sample{Key: "app/b", Payload: []byte("old"), Timestamp: at(1)}, netcore.Sample{Key: "app/a", Payload: []byte("new"), Timestamp: at(2)})
	n.await("app/*", 1)
	expectError(t, errorOf(n.tryList("app/*?_complete=2")), client.ErrUnavailable, "1 of 2")

	offer(true, netcore.Sample{Key: "app/a", Payload: []byte("old"), Timestamp: at(1)}, netcore.Sample{Key: "app/b", Payload: []byte("new"), Timestamp: at(2)})
	n.await("app/*", 2)
	n.expect("app/*?unit=C;_complete=2", "app/a=new", "app/b=new")

	offer(true) // having nothing is an answer too
	n.await("app/*", 3)
	expectError(t, errorOf(n.tryList("app/*?_complete=4")), client.ErrUnavailable, "3 of 4")
}
