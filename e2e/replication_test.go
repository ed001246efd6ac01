package e2e

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/inspect"
	"github.com/varve-io/varve/server/status"
)

func TestDeletesReachAReplicaThatWasDown(t *testing.T) {
	t.Parallel()
	a, b, link := replicasApart(t, replicaOf(), replicaOf())
	link.Heal()
	for _, key := range []string{"r/1", "r/2", "r/3", "r/4"} {
		succeeds(t, a.CLI("put", key, "v"))
	}
	holdsSoon(t, b, "r/**", "r/1=v", "r/2=v", "r/3=v", "r/4=v")
	b.Stop()
	succeeds(t, a.CLI("delete", "r/1"))
	succeeds(t, a.CLI("delete", "r/3"))
	a.Restart()
	b.Start()
	awaitAligned(t, a, b)
	holdsSoon(t, a, "r/**", "r/2=v", "r/4=v")
	holdsSoon(t, b, "r/**", "r/2=v", "r/4=v")
}

func TestLatePutUnderAWildcardDeleteStaysDeletedOnAllReplicas(t *testing.T) {
	t.Parallel()
	a, b, link := replicasApart(t, replicaOf(), replicaOf())
	at := anHourAgo()
	stockSend(t, a, textAt(at(1), "r/k", "1"), goneAt(at(3), "r/**"), textAt(at(4), "r/other", "4"))
	a.Restart()
	stockSend(t, a, textAt(at(2), "r/k", "2"))
	stockSend(t, b, textAt(at(2), "r/k", "2"), textAt(at(2), "r/unseen", "2"), goneAt(at(0), "r/other"))
	link.Heal()
	awaitAligned(t, a, b)
	holdsSoon(t, a, "r/**", "r/other=4")
	holdsSoon(t, b, "r/**", "r/other=4")
}

func TestWildcardPutRevivesNothingAcrossReplicas(t *testing.T) {
	t.Parallel()
	a, b, link := replicasApart(t, replicaOf(), replicaOf())
	at := anHourAgo()
	// Each key meets the wildcard and its delete on other sides, or in another order.
	stockSend(t, a, textAt(at(1), "r/x/k", "1"), textAt(at(1), "r/x/kept", "1"), textAt(at(1), "r/y/k", "1"), textAt(at(3), "r/y/*", "3"))
	stockSend(t, b, goneAt(at(2), "r/x/k"), textAt(at(3), "r/x/*", "3"), goneAt(at(2), "r/y/k"))
	link.Heal()
	awaitAligned(t, a, b)
	holdsSoon(t, a, "r/**", "r/x/kept=3")
	holdsSoon(t, b, "r/**", "r/x/kept=3")
}

func TestCatchUpIsVisibleAndResumesAfterACut(t *testing.T) {
	t.Parallel()
	const keys = 100_000
	a, b, link := replicasApart(t, replicaOf(), replicaOf())
	var table strings.Builder
	table.WriteString("key,value,timestamp\n")
	random, start := rand.New(rand.NewPCG(1, 1)), time.Now().Add(-48*time.Hour).UTC()
	for i := range keys {
		fmt.Fprintf(&table, "r/%d,%x%x,%s\n", i, random.Uint64(), random.Uint64(), start.Add(time.Duration(i)*time.Millisecond).Format(time.RFC3339Nano))
	}
	succeeds(t, a.CLI("import", putFile(t, filepath.Join(t.TempDir(), "keys.csv"), table.String())))

	link.Throttle(500_000)
	link.Heal()
	awaitStatus(t, b, "half way", func(s status.Storage) bool {
		peers := s.Replication.Peers
		return len(peers) == 1 && peers[0].Agreement == alignment.CatchingUp && peers[0].Expected == keys && peers[0].Taken > keys/3
	})
	link.Cut()
	awaitStatus(t, b, "cut off", func(s status.Storage) bool { return s.Replication.Peers[0].Agreement == alignment.Unreachable })
	before := inspect.Storage(t, b)
	// It is joining, or alone if news of the group was still behind the data.
	if before.Keys == keys || before.Replication.Standing == membership.Member {
		t.Fatalf("at the cut it held %d keys and was %s", before.Keys, before.Replication.Standing)
	}
	link.Throttle(0)
	link.Heal()
	awaitAligned(t, a, b)
	after := inspect.Storage(t, b)
	equal(t, after.Keys, keys)
	perKey := float64(before.Replication.BytesReceived) / float64(before.Keys)
	if total := float64(after.Replication.BytesReceived); total > 1.25*perKey*keys {
		t.Errorf("received %.0f bytes at %.0f a key: the transfer began again", total, perKey)
	}
}

func TestLargeValueReplacesAnOlderOneOnAReplica(t *testing.T) {
	t.Parallel()
	a, b, link := replicasApart(t, replicaOf(), replicaOf())
	large := randomBytes(20 << 20)
	succeeds(t, b.CLI("put", "r/k", "old"))
	succeeds(t, a.CLI("put", "r/k", "@"+putFile(t, filepath.Join(t.TempDir(), "value"), string(large))))
	link.Heal()
	awaitAligned(t, a, b)
	if got := succeeds(t, b.CLI("get", "r/k", "--format", "raw")); !strings.HasPrefix(got, string(large)) {
		t.Errorf("the replica has %d other bytes", len(got))
	}
}

func TestReplicasNameTheSettingThatDiffers(t *testing.T) {
	t.Parallel()
	interval := func(seconds int) testkit.Config { return replicaOf(testkit.Config{"replication/interval": seconds}) }
	for name, c := range map[string]struct {
		a, b          testkit.Config
		setting, x, y string
	}{
		"interval": {interval(2), interval(3), "interval", "2s", "3s"},
		"key_expr": {replicaOf(), replicaOf(testkit.Config{"key_expr": "r/a/**"}), "key_expr", "r/**", "r/a/**"},
		"ttl":      {replicaOf(), replicaOf(testkit.Config{"ttl": "1h"}), "ttl", "0s", "1h0m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, link := replicasApart(t, c.a, c.b)
			link.Heal()
			for s, text := range map[*testkit.Server]string{
				a: fmt.Sprintf("%s: %s here, %s there", c.setting, c.x, c.y),
				b: fmt.Sprintf("%s: %s here, %s there", c.setting, c.y, c.x),
			} {
				awaitStatus(t, s, "warned", func(s status.Storage) bool { return len(s.Replication.Mismatches) == 1 })
				other := inspect.Storage(t, s).Replication.Mismatches[0].Node.String()
				mentions(t, succeeds(t, s.CLI("status")), "cannot align with node "+other+": "+text)
				mentions(t, s.Log(), other, text)
			}
		})
	}
}

func TestPutsFromAFastClockDoNotWinOnAnyReplica(t *testing.T) {
	t.Parallel()
	a, b, link := replicasApart(t, replicaOf(), replicaOf())
	var ahead []testkit.Sample
	for i := range 1000 {
		ahead = append(ahead, textAt(time.Now().Add(time.Hour), "r/k", fmt.Sprint(i)))
	}
	stockSend(t, a, append(ahead, testkit.Sample{Key: "r/k", Payload: []byte("normal"), Encoding: "text/plain"})...)
	link.Heal()
	awaitAligned(t, a, b)
	holdsSoon(t, a, "r/**", "r/k=normal")
	holdsSoon(t, b, "r/**", "r/k=normal")
	_, metrics := a.HTTP("GET", "/@varve/metrics", "")
	mentions(t, metrics, "varve_routing_future_timestamps_total 1000", "varve_replica_clock_skew_seconds{", "varve_replica_aligned{")
	if warnings := strings.Count(a.Log(), "level=WARN"); warnings != 1 {
		t.Errorf("%d warnings, want one", warnings)
	}
}

func TestHistoryReplicatesAcrossVolumesThroughAStockRouter(t *testing.T) {
	t.Parallel()
	router := testkit.StartStock(t, "router")
	link, dial := linkTo(t, strings.TrimPrefix(router.Endpoint, "tcp/"))
	a := testkit.StartVarve(t, replicaOf(testkit.Config{"history": "all"}), testkit.Connect(router.Endpoint))
	b := testkit.StartVarve(t, replicaOf(testkit.Config{"history": "all", "volume": "bbolt"}), dial)
	at := anHourAgo()
	marked := textAt(at(1), "r/k", "1")
	marked.Attachment, marked.Source = []byte("note"), &testkit.Source{Sequence: 7}
	stockSend(t, a, marked, goneAt(at(3), "r/k"), textAt(at(1), "r/purged", "1"), textAt(at(5), "r/purged", "5"))
	stockSend(t, b, textAt(at(2), "r/k", "2"), textAt(at(4), "r/k", "4"), textAt(at(2), "r/purged", "2"))
	succeeds(t, b.CLI("delete", "r/purged", "--purge", "--timestamp", at(3).UTC().Format(time.RFC3339Nano)))
	link.Heal()
	awaitAligned(t, a, b)
	for _, s := range []*testkit.Server{a, b} {
		holdsSoon(t, s, "r/**?_time=[..]", "r/k=1", "r/k=2", "r/k=4", "r/purged=5")
		holdsSoon(t, s, "r/k?_at="+at(3).Add(time.Millisecond).UTC().Format(time.RFC3339Nano))
	}
	equal(t, succeeds(t, b.CLI("export", "r/**?_time=[..]")), succeeds(t, a.CLI("export", "r/**?_time=[..]")))
	first := testkit.StockClient(t, b.Endpoint).Get("r/k?_time=[..]")[0]
	if string(first.Attachment) != "note" || first.Source == nil || first.Source.Sequence != 7 {
		t.Errorf("the replica's copy is %+v", first)
	}
}

func TestEdgeFeedsAnArchiveThatKeepsMore(t *testing.T) {
	t.Parallel()
	edge, archive, link := replicasApart(t,
		replicaOf(quickRounds, testkit.Config{"history": "all", "retention/max_age": "4s"}),
		replicaOf(quickRounds, testkit.Config{"history": "all"}))
	stockSend(t, archive, textAt(time.Now().Add(-time.Hour), "r/k", "ancient"))
	succeeds(t, edge.CLI("put", "r/k", "1"))
	link.Heal()
	holdsSoon(t, archive, "r/k?_time=[..]", "r/k=ancient", "r/k=1")
	awaitAligned(t, edge, archive)

	link.Cut()
	succeeds(t, edge.CLI("put", "r/k", "lost"))
	succeeds(t, edge.CLI("put", "r/k", "2"))
	awaitStatus(t, edge, "past its retention", func(s status.Storage) bool { return s.HistoryEvents == 0 })
	if dropped := inspect.Storage(t, edge).Replication.UndeliveredHistory; dropped < 2 {
		t.Errorf("%d events counted as dropped before they were replicated", dropped)
	}
	link.Heal()
	holdsSoon(t, archive, "r/k?_time=[..]", "r/k=ancient", "r/k=1", "r/k=2")
	awaitAligned(t, edge, archive)
	holdsSoon(t, edge, "r/k?_time=[..]", "r/k=2")
}

func TestVerifyFindsAndRepairsValuesThatFingerprintsMiss(t *testing.T) {
	t.Parallel()
	history := replicaOf(testkit.Config{"history": "all"})
	a, b, toB := replicasApart(t, history, history)
	toC, dial := linkTo(t, a.Address)
	c := testkit.StartVarve(t, history, dial)
	at := anHourAgo()
	for s, value := range map[*testkit.Server]string{a: "wrong", b: "right", c: "right"} {
		stockSend(t, s, textAt(at(1), "r/k", value), textAt(at(1), "r/old", value), textAt(at(2), "r/old", "same"))
	}
	toB.Heal()
	toC.Heal()
	awaitAligned(t, a, b, c)
	found := a.CLI("verify")
	equal(t, found.Code, 1)
	mentions(t, found.Stdout, "r/k at ", "r/old at ", "(history)", "on 3 replicas")
	succeeds(t, a.CLI("verify", "--repair"))
	mentions(t, succeeds(t, b.CLI("verify")), "5 events on 3 replicas, 0 different")
	holdsSoon(t, a, "r/**?_time=[..]", "r/k=right", "r/old=right", "r/old=same")
}
