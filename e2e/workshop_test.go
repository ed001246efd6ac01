package e2e

import (
	"testing"

	"github.com/varve-io/varve/internal/testkit"
)

// Three desks each hold a replica of a workshop's register, and reach each
// other only through a plain router.
func TestWorkshop(t *testing.T) {
	t.Parallel()
	register := testkit.Storage("register", "workshop/**", testkit.Config{
		"volume": "pebble", "complete": true,
		"replication": testkit.Config{"interval": 3, "sub_intervals": 5, "hot": 6, "warm": 24, "propagation_delay": 50},
	})
	router := testkit.StartVarve(t)
	links := testkit.StartRelay(t, router.Address)
	links.Cut()
	var desks [3]*testkit.Server
	var clerks [3]*testkit.Stock
	for i := range desks {
		desks[i] = testkit.StartVarve(t, register, testkit.Connect(links.Endpoint))
		clerks[i] = testkit.StockClient(t, desks[i].Endpoint)
	}
	checkIn := func(desk int, name, seat string) {
		clerks[desk].Put("workshop/"+name, seat)
		clerks[desk].Sync()
	}
	checkOut := func(desk int, name string) {
		clerks[desk].Delete("workshop/" + name)
		clerks[desk].Sync()
	}

	checkIn(0, "badge-1", "A1")
	checkIn(0, "badge-2", "A2")
	checkIn(1, "badge-3", "B1")
	checkIn(1, "badge-4", "B2")
	checkIn(2, "badge-5", "C1")
	checkOut(1, "badge-1") // at a desk that never saw them come in
	checkOut(2, "badge-3")
	checkOut(0, "badge-5")
	checkIn(2, "badge-3", "C2") // and back again
	checkOut(1, "badge-4")

	// The acknowledgement means that this desk's earlier writes are on disk too.
	putAcked(t, clerks[1], "workshop/badge-6", "B3")
	desks[1].Kill()
	desks[1].Start()
	clerks[1] = testkit.StockClient(t, desks[1].Endpoint)

	expectList(t, clerks[0], "workshop/**", "workshop/badge-1=A1", "workshop/badge-2=A2")
	expectList(t, clerks[1], "workshop/**", "workshop/badge-3=B1", "workshop/badge-6=B3")
	expectList(t, clerks[2], "workshop/**", "workshop/badge-3=C2", "workshop/badge-5=C1")

	links.Heal()
	inTheRoom := []string{"workshop/badge-2=A2", "workshop/badge-3=C2", "workshop/badge-6=B3"}
	for _, clerk := range clerks {
		awaitList(t, clerk, "workshop/**", inTheRoom...)
	}

	const checked = "workshop/**?_complete=2"
	organiser := testkit.StockClient(t, router.Endpoint)
	awaitList(t, organiser, "workshop/**?_complete=3", inTheRoom...)
	desks[0].Kill()
	expectList(t, organiser, checked, inTheRoom...)
	expectList(t, clerks[2], checked, inTheRoom...)
	desks[1].Kill()
	expectError(t, organiser.Get(checked), "1 of 2")
	expectError(t, clerks[2].Get(checked), "1 of 2")

	// Each list was the desk's own, and not an answer from another.
	links.Cut()
	for i, desk := range desks {
		desk.Kill()
		desk.Start()
		clerks[i] = testkit.StockClient(t, desk.Endpoint)
	}
	for _, clerk := range clerks {
		expectList(t, clerk, "workshop/**", inTheRoom...)
	}
}
