//go:build peer

package routing_test

import (
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

func TestZenohdReplicaDoesNotRepeatAnAnswer(t *testing.T) {
	t.Parallel()
	storage := testkit.Storage("s", "s/**", replicated)
	hub := testkit.StartVarve(t)
	ours := testkit.StartVarve(t, storage, testkit.Connect(hub.Endpoint))
	testkit.StartZenohd(t, storage, testkit.Connect(hub.Endpoint))
	asker := testkit.StockClient(t, hub.Endpoint)
	testkit.EventuallyEqual(t, []string{"v", "v"}, func() []string { asker.Put("s/1", "v"); return askStock(asker, "s/1", "all") })
	for _, client := range []*testkit.Stock{asker, testkit.StockClient(t, ours.Endpoint)} {
		for _, selector := range []string{"s/1", "**"} {
			testkit.EventuallyEqual(t, []string{"v"}, func() []string { return askStock(client, selector, "") })
		}
	}
}
