package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/inspect"
	"github.com/varve-io/varve/server/status"
)

func replicaOn(site *testkit.Site, settings ...testkit.Config) testkit.Config {
	return rig.Merge(site.Config, replicaOf(append([]testkit.Config{{"volume": site.Volume, "history": "latest"}}, settings...)...))
}

func awaitMember(t *testing.T, s *testkit.Server) {
	t.Helper()
	awaitStatus(t, s, "a member", func(s status.Storage) bool { return s.Replication.Standing == membership.Member })
}

// outlived returns a replica on a site that is stopped and forgotten, and the
// one that has since deleted r/deleted, rewritten r/set/k, and collected both events.
func outlived(t *testing.T, site *testkit.Site) (gone, survivor *testkit.Server) {
	survivor = testkit.StartVarve(t, replicaOf(quickRounds, testkit.Config{"tombstones/max_age": "1s"}))
	gone = testkit.StartVarve(t, replicaOn(site, quickRounds), testkit.Connect(survivor.Endpoint))
	awaitAligned(t, survivor, gone)
	for _, key := range []string{"r/kept", "r/deleted", "r/set/k"} {
		succeeds(t, survivor.CLI("put", key, "v", "--acks", "2"))
	}
	id := inspect.Storage(t, gone).ReplicaID
	gone.Stop()
	awaitUnreachable(t, survivor, 1)
	succeeds(t, survivor.CLI("put", "r/set/*", "w"))
	succeeds(t, survivor.CLI("delete", "r/deleted"))
	succeeds(t, survivor.CLI("forget", id.String()))
	awaitStatus(t, survivor, "rid of the tombstones", func(s status.Storage) bool { return s.Tombstones == 0 })
	return gone, survivor
}

func TestForgottenReplicaOnASpooledVolumeStopsAndIsRebuiltRevivingNothing(t *testing.T) {
	t.Parallel()
	for _, volume := range []string{"fs", "influxdb", "s3"} {
		t.Run(volume, func(t *testing.T) {
			t.Parallel()
			b, a := outlived(t, testkit.NewSite(t, volume))
			b.Start()
			testkit.EventuallyEqual(t, true, func() bool { return strings.Contains(b.Log(), "a forgotten replica has stopped serving") })
			holdsSoon(t, b, "r/**", "r/kept=v", "r/set/k=w")
			b.Stop()

			// The first rebuild is reviewed. The second shows what that left in the place.
			for range 2 {
				must.Pass(t, os.RemoveAll(filepath.Join(b.Data, "storages")))
				b.Start()
				awaitAligned(t, a, b)
				holdsSoon(t, b, "r/**", "r/kept=v", "r/set/k=w")
				holdsSoon(t, a, "r/**", "r/kept=v", "r/set/k=w")
				mentions(t, succeeds(t, b.CLI("get", "r/kept", "--complete", "2")), "r/kept")
				equal(t, inspect.Storage(t, b).Keys, 2)
				b.Stop()
			}
		})
	}
}

func TestForgottenReplicaSetsItsOwnFolderOfFilesAside(t *testing.T) {
	t.Parallel()
	b, a := outlived(t, &testkit.Site{Volume: testkit.Config{"id": "fs"}})
	b.Start()
	awaitAligned(t, a, b)
	holdsSoon(t, b, "r/**", "r/kept=v", "r/set/k=w")
	equal(t, len(must.Get(filepath.Glob(filepath.Join(b.Data, "storages", "r.forgotten-*", "files", "r", "deleted")))), 1)
}

func TestHistoryWithDeletesAndPurgesReplicatesToAndFromSpooledVolumes(t *testing.T) {
	t.Parallel()
	for _, volume := range []string{"fs", "influxdb", "s3"} {
		t.Run(volume, func(t *testing.T) {
			t.Parallel()
			history := testkit.Config{"history": "all"}
			a, b, link := replicasApart(t, replicaOf(history), replicaOn(testkit.NewSite(t, volume), history))
			at, large := anHourAgo(), strings.Repeat("x", 2000)
			stockSend(t, a, textAt(at(1), "r/k", "1"), goneAt(at(3), "r/k"), textAt(at(5), "r/purged", "5"))
			stockSend(t, b, textAt(at(2), "r/k", large), textAt(at(4), "r/k", "4"), textAt(at(2), "r/purged", "2"))
			succeeds(t, a.CLI("delete", "r/purged", "--purge", "--timestamp", at(3).UTC().Format(time.RFC3339Nano)))
			b.Restart() // which uploads, so that the pull reads from the place
			link.Heal()
			awaitAligned(t, a, b)
			for _, s := range []*testkit.Server{a, b} {
				holdsSoon(t, s, "r/**?_time=[..]", "r/k=1", "r/k="+large, "r/k=4", "r/purged=5")
				holdsSoon(t, s, "r/k?_at="+at(3).Add(time.Millisecond).UTC().Format(time.RFC3339Nano))
			}
			mentions(t, succeeds(t, a.CLI("verify")), "0 different")
		})
	}
}

func TestJoiningReplicaRefusesAPutFromBeforeTheGroupsHorizon(t *testing.T) {
	t.Parallel()
	hub, a, b, c := threeReplicas(t, replicaOf(quickRounds, testkit.Config{"tombstones/max_age": "1s"}))
	then := time.Now()
	stockSend(t, a, textAt(then, "r/k", "v"))
	succeeds(t, a.CLI("delete", "r/k", "--acks", "3"))
	awaitStatus(t, a, "rid of the tombstone", func(s status.Storage) bool { return s.Tombstones == 0 })
	b.Stop()
	c.Stop()
	joiner := testkit.StartVarve(t, replicaOf(quickRounds), testkit.Connect(hub.Endpoint))
	awaitStatus(t, joiner, "waiting", func(s status.Storage) bool { return s.Replication.Awaited == 1 })
	stockSend(t, joiner, textAt(then, "r/k", "v"), textAt(time.Now(), "r/new", "v"))
	holdsSoon(t, joiner, "r/**", "r/new=v")
	equal(t, inspect.Storage(t, joiner).Dropped, 1)
}

func TestReplicaThatRefusedAValueAnswersNoQuorumAboutItsKey(t *testing.T) {
	t.Parallel()
	a := testkit.StartVarve(t, replicaOf())
	succeeds(t, a.CLI("put", "r/small", "v"))
	succeeds(t, a.CLI("put", "r/large", "@"+putFile(t, filepath.Join(t.TempDir(), "value"), strings.Repeat("x", 1<<20))))
	b := testkit.StartVarve(t, replicaOn(testkit.NewSite(t, "influxdb")), testkit.Connect(a.Endpoint))
	awaitMember(t, a)
	awaitMember(t, b)
	equal(t, len(succeeds(t, b.CLI("get", "r/large", "--complete", "1", "--format", "raw")))>>10, 1<<10)

	a.Stop()
	b.Restart()
	mentions(t, succeeds(t, b.CLI("get", "r/small", "--complete", "1")), "r/small")
	for _, selector := range []string{"r/large", "r/**", "r/large?_time=[..]"} {
		fails(t, b.CLI("get", selector, "--complete", "1"), 1, "lacks a value of r/large")
		fails(t, b.CLI("get", selector), 1, "lacks a value of r/large")
	}
	succeeds(t, b.CLI("put", "r/large", "smaller"))
	mentions(t, succeeds(t, b.CLI("get", "r/**", "--complete", "1")), "smaller")
}

func TestLateArchiveInS3KnowsWhatItNeverHad(t *testing.T) {
	t.Parallel()
	ago := func(hours time.Duration) time.Time { return time.Now().Add(-hours * time.Hour) }
	at := func(hours time.Duration) string { return "r/**?_at=" + ago(hours).UTC().Format(time.RFC3339) }
	edge := testkit.StartVarve(t, replicaOf(quickRounds, testkit.Config{"history": "all", "retention/max_age": "24h"}))
	stockSend(t, edge, textAt(ago(72), "r/k", "expired"), textAt(ago(72), "r/set/k", "own"), textAt(ago(48), "r/k", "baseline"),
		textAt(ago(48), "r/set/*", "baseline"), textAt(ago(2), "r/k", "recent"), textAt(ago(2), "r/set/*", "recent"))
	awaitStatus(t, edge, "past its retention", func(s status.Storage) bool { return s.HistoryEvents == 2 })
	year := replicaOn(testkit.NewSite(t, "s3"), quickRounds, testkit.Config{"history": "all", "retention/max_age": "365d"})
	archive := testkit.StartVarve(t, year, testkit.Connect(edge.Endpoint))
	awaitAligned(t, edge, archive)
	check := func(replicas int) {
		holdsSoon(t, archive, at(12), "r/k=baseline", "r/set/k=baseline")
		fails(t, archive.CLI("get", at(60)), 1, "history reaches back only to")
		mentions(t, succeeds(t, archive.CLI("get", at(12), "--complete", fmt.Sprint(replicas))), "r/set/k")
		fails(t, archive.CLI("get", at(60), "--complete", fmt.Sprint(replicas)), 1, "history reaches back only to")
	}
	check(2)

	// The bucket alone knows it too.
	edge.Stop()
	awaitStatus(t, archive, "alone", func(s status.Storage) bool { return s.Replication.Peers[0].Agreement == alignment.Unreachable })
	archive.Restart()
	archive.Stop()
	archive = testkit.StartVarve(t, year)
	check(1)
}
