package quorum_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/quorum"
	"github.com/varve-io/varve/server/storage"
)

func TestAReplicaWorksOnOnlySoManyRequests(t *testing.T) {
	const limit = 8192
	s := startNode(t).store(storage.Config{KeyExpr: "r/**", Complete: true})
	release, asker, outcomes := stall(t, &s.disk.reads), s.Session(), make(chan error, limit+1)
	for range limit + 1 {
		must.Pass(t, asker.GetFunc(t.Context(), "@varve/quorum/"+s.Ledger().ReplicaID().String(), func(_ *netcore.Reply, err error) bool {
			outcomes <- err
			return true
		}, func() {}, netcore.WithPayload(quorum.ProbeRequest("r/k")), netcore.WithTimeout(testkit.Patience)))
	}
	if err := <-outcomes; !strings.Contains(fmt.Sprint(err), "8192 quorum requests are running") {
		t.Fatalf("the last request gave %v", err)
	}
	release()
	for range limit {
		must.Pass(t, <-outcomes)
	}
}

func TestAMissingReplicaIsAwaitedOnlyBriefly(t *testing.T) {
	hub, _ := startGroup(t, 1, false)
	start := time.Now()
	expectError(t, errorOf(hub.tryList("r/k?_complete=2")), client.ErrUnavailable, "1 of")
	if waited := time.Since(start); waited < 100*time.Millisecond || waited > testkit.Patience/2 {
		t.Errorf("it gave up after %v", waited)
	}
}
