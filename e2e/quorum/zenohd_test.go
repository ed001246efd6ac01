//go:build peer

package quorum_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

// A zenohd that is itself a replica joins two varve replicas.
func TestZenohdReplicaGetsWritesButNeverCounts(t *testing.T) {
	zenohd := testkit.StartZenohd(t, testkit.Storage("r", "r/**", testkit.Config{"complete": true, "replication": testkit.Config{}}))
	a := testkit.StartVarve(t, archive, testkit.Connect(zenohd.Endpoint))
	testkit.StartVarve(t, archive, testkit.Connect(zenohd.Endpoint))
	awaitQuorum(t, a, 2)
	attached, behind := connect(t, a.Endpoint, testkit.Patience), connect(t, zenohd.Endpoint, testkit.Patience)
	stock := testkit.StockClient(t, zenohd.Endpoint)

	write(t, attached, "r/k", "v", 2)
	write(t, attached, "r/gone", "v", 2)
	if _, err := attached.Purge(t.Context(), "r/gone", 2); err != nil {
		t.Fatal(err)
	}
	// zenohd asks a varve node and also its own storage, which ignores _complete.
	testkit.Eventually(t, func() error {
		if got := stock.List("r/**?_complete=3"); len(got) != 2 || !strings.Contains(got[0], "2 of 3") || got[1] != "r/k=v" {
			return fmt.Errorf("a stock client got %q", got)
		}
		return nil
	})
	expectText(t, fmt.Sprint(read(t, attached, "r/k?_complete=3")), "2 of 3")
	expectText(t, fmt.Sprint(attached.Put(t.Context(), "r/k", nil, 3)), "2 of 3")
	expectText(t, fmt.Sprint(read(t, behind, "r/*?_complete=2")), "map[r/k:v] <nil>")
	for reply, err := range behind.Get(t.Context(), "r/k?_complete=3") {
		if err == nil {
			t.Errorf("zenohd's reply passed for a quorum's: %+v", reply)
		}
	}
	expectText(t, fmt.Sprint(behind.Put(t.Context(), "r/k", nil, 1)), "relayed")
}
