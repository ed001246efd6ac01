package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/inspect"
	"github.com/varve-io/varve/server/status"
)

// threeReplicas starts replicas that meet through a plain router.
func threeReplicas(t *testing.T, storage testkit.Config) (hub, a, b, c *testkit.Server) {
	t.Helper()
	hub = testkit.StartVarve(t)
	start := func() *testkit.Server { return testkit.StartVarve(t, storage, testkit.Connect(hub.Endpoint)) }
	a, b, c = start(), start(), start()
	awaitAligned(t, a, b, c)
	return hub, a, b, c
}

func awaitUnreachable(t *testing.T, s *testkit.Server, want int) {
	t.Helper()
	awaitStatus(t, s, "missing a replica", func(s status.Storage) bool {
		gone := 0
		for _, p := range s.Replication.Peers {
			if p.Agreement == alignment.Unreachable {
				gone++
			}
		}
		return gone == want
	})
}

func TestWipedReplicaCountsOnlyAfterPullingFromAMajority(t *testing.T) {
	t.Parallel()
	hub, a, b, c := threeReplicas(t, replicaOf())
	c.Stop()
	succeeds(t, a.CLI("put", "r/k", "acknowledged", "--acks", "2"))
	a.Stop()
	b.Kill()
	if err := os.RemoveAll(b.Data); err != nil {
		t.Fatal(err)
	}
	b.Start()
	c.Start()

	// Neither of the two that run has the write, so they must not form a quorum.
	awaitStatus(t, b, "waiting", func(s status.Storage) bool { return s.Replication.Awaited == 1 })
	fails(t, hub.CLI("get", "r/k", "--complete", "2"), 1, "1 of 2")
	a.Start()
	awaitAligned(t, a, b, c)
	a.Stop()
	mentions(t, succeeds(t, hub.CLI("get", "r/k", "--complete", "2")), "acknowledged")
}

func TestForgettingTheDeadLetsANewReplicaJoin(t *testing.T) {
	t.Parallel()
	hub, a, b, c := threeReplicas(t, replicaOf())
	gone := inspect.Storage(t, b).ReplicaID.String()
	fails(t, a.CLI("forget", gone), 1, "stop it first")
	fails(t, a.CLI("forget", "1234"), 1, "no other replica remembers 1234")
	b.Kill()
	c.Kill()
	awaitUnreachable(t, a, 2)
	d := testkit.StartVarve(t, replicaOf(), testkit.Connect(hub.Endpoint))
	awaitStatus(t, d, "waiting", func(s status.Storage) bool { return s.Replication.Awaited == 1 })
	succeeds(t, hub.CLI("forget", gone))
	awaitAligned(t, a, d)
}

func TestTombstonesWaitForEveryReplicaAndAForgottenOneRevivesNothing(t *testing.T) {
	t.Parallel()
	_, a, b, c := threeReplicas(t, replicaOf(quickRounds, testkit.Config{"tombstones/max_age": "1s"}))
	succeeds(t, a.CLI("put", "r/kept", "v", "--acks", "3"))
	succeeds(t, a.CLI("put", "r/k", "v", "--acks", "3"))
	old := inspect.Storage(t, c).ReplicaID
	c.Stop()
	succeeds(t, a.CLI("delete", "r/k", "--acks", "2"))

	// Forty rounds are far more than collection needs.
	for range 40 {
		last := inspect.Storage(t, a).Replication.Peers
		awaitStatus(t, a, "a round on", func(s status.Storage) bool {
			return s.Replication.Peers[0].LastContact != last[0].LastContact || s.Replication.Peers[1].LastContact != last[1].LastContact
		})
	}
	equal(t, inspect.Storage(t, a).Tombstones, 1)
	succeeds(t, a.CLI("forget", old.String()))
	for _, s := range []*testkit.Server{a, b} {
		awaitStatus(t, s, "rid of the tombstone", func(s status.Storage) bool { return s.Tombstones == 0 })
	}

	c.Start()
	awaitStatus(t, c, "a new member", func(s status.Storage) bool {
		return s.ReplicaID != old && s.Replication.Standing == membership.Member
	})
	awaitAligned(t, a, b, c)
	for _, s := range []*testkit.Server{a, b, c} {
		holdsSoon(t, s, "r/**", "r/kept=v")
	}
	if aside, _ := filepath.Glob(filepath.Join(c.Data, "storages", "r.forgotten-*")); len(aside) != 1 {
		t.Errorf("folders set aside: %v", aside)
	}
}

func TestRecentBackupRejoinsAGroupThatDropsTombstones(t *testing.T) {
	t.Parallel()
	settings := replicaOf(quickRounds, testkit.Config{"tombstones/max_age": "3s"})
	hub, a, _, c := threeReplicas(t, settings)
	succeeds(t, a.CLI("put", "r/kept", "v", "--acks", "3"))
	succeeds(t, a.CLI("delete", "r/k", "--acks", "3"))
	awaitStatus(t, a, "rid of the tombstone", func(s status.Storage) bool { return s.Tombstones == 0 })
	c.Stop() // which holds collection up, so the backup stays recent
	file := filepath.Join(t.TempDir(), "backup")
	succeeds(t, a.CLI("backup", file))

	restored := testkit.NewVarve(t, settings, testkit.Connect(hub.Endpoint))
	succeeds(t, a.CLI("restore", file, "--data", restored.Data))
	restored.Start()
	awaitStatus(t, restored, "a member", func(s status.Storage) bool { return s.Replication.Standing == membership.Member })
	holdsSoon(t, restored, "r/**", "r/kept=v")
}

func TestReplicaInMemoryRejoinsAfterEachRestart(t *testing.T) {
	t.Parallel()
	inMemory := replicaOf(testkit.Config{"volume": "memory"})
	a, b, link := replicasApart(t, inMemory, inMemory)
	link.Heal()
	succeeds(t, a.CLI("put", "r/k", "v"))
	for _, s := range []*testkit.Server{b, a, b} {
		awaitAligned(t, a, b)
		s.Kill()
		s.Start()
		holdsSoon(t, s, "r/**", "r/k=v")
	}
	awaitAligned(t, a, b)
	mentions(t, succeeds(t, b.CLI("get", "r/k", "--complete", "2")), "r/k")
}

func TestStrangerWithOldDataIsStaleUntilItIsForgotten(t *testing.T) {
	t.Parallel()
	a, stranger, link := replicasApart(t, replicaOf(quickRounds, testkit.Config{"tombstones/max_age": "1s"}), replicaOf(quickRounds))
	stockSend(t, stranger, textAt(anHourAgo()(0), "r/k", "old"))
	succeeds(t, a.CLI("put", "r/kept", "v"))
	succeeds(t, a.CLI("delete", "r/k"))
	awaitStatus(t, a, "rid of the tombstone", func(s status.Storage) bool { return s.Tombstones == 0 })
	link.Heal()
	awaitStatus(t, a, "told", func(s status.Storage) bool {
		return len(s.Replication.Peers) == 1 && s.Replication.Peers[0].Standing == membership.Stale
	})
	mentions(t, succeeds(t, a.CLI("status")), "stale")
	holdsSoon(t, stranger, "r/**", "r/kept=v")
	fails(t, a.CLI("get", "r/k", "--complete", "2"), 1, "1 of 2")

	succeeds(t, a.CLI("forget", inspect.Storage(t, stranger).ReplicaID.String()))
	awaitAligned(t, a, stranger)
	equal(t, inspect.Storage(t, stranger).Keys, 1)
}
