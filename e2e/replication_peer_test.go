//go:build peer

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/inspect"
	"github.com/varve-io/varve/server/status"
)

// mixedReplica is a replica for either server. Its hot era ends 60 s ago and
// its warm one 120 s ago. The interval leaves a remainder after its parts.
func mixedReplica(settings ...testkit.Config) testkit.Config {
	return replicaOf(append([]testkit.Config{{"volume": "memory", "strip_prefix": "r", "replication": testkit.Config{
		"interval": 0.5, "sub_intervals": 3, "hot": 120, "warm": 120, "propagation_delay": 50,
	}}}, settings...)...)
}

// mixedPair starts a varve and a zenohd with a cut link between them.
func mixedPair(t *testing.T) (varve, zenohd *testkit.Server, link *rig.Relay) {
	t.Helper()
	zenohd = startZenohdReplica(t, mixedReplica())
	link, dial := linkTo(t, zenohd.Address)
	return testkit.StartVarve(t, mixedReplica(), dial), zenohd, link
}

// startZenohdReplica waits out the initial alignment, before which a zenohd
// replica stores nothing.
func startZenohdReplica(t *testing.T, config ...testkit.Config) *testkit.Server {
	t.Helper()
	zenohd := testkit.StartZenohd(t, config...)
	client := testkit.StockClient(t, zenohd.Endpoint)
	client.Querier(testkit.Query{Selector: "r/any"}).AwaitMatching(true)
	client.Close()
	return zenohd
}

func awaitAgreement(t *testing.T, varve *testkit.Server, want alignment.Agreement) {
	t.Helper()
	awaitStatus(t, varve, string(want), func(s status.Storage) bool {
		return len(s.Replication.Peers) == 1 && s.Replication.Peers[0].Agreement == want
	})
}

// bothHold waits until each replica answers with want. Their link must be cut.
func bothHold(t *testing.T, varve, zenohd *testkit.Server, want ...string) {
	t.Helper()
	for _, s := range []*testkit.Server{varve, zenohd} {
		client := testkit.StockClient(t, s.Endpoint)
		awaitList(t, client, "r/**", want...)
	}
}

func TestVarveAndZenohdConvergeBothWaysInEachEra(t *testing.T) {
	t.Parallel()
	for era, age := range map[string]time.Duration{"hot": 5 * time.Second, "warm": 65 * time.Second, "cold": time.Hour} {
		t.Run(era, func(t *testing.T) {
			t.Parallel()
			varve, zenohd, link := mixedPair(t)
			start := time.Now().Add(-age)
			at := func(step int) time.Time { return start.Add(time.Duration(step) * 166 * time.Millisecond) }
			// Each side's writes are about keys that it shares with the other.
			for _, side := range []struct {
				server     *testkit.Server
				own, other string
			}{{varve, "r/v", "r/z"}, {zenohd, "r/z", "r/v"}} {
				stockSend(t, side.server,
					textAt(at(1), side.other+"/newer", "old"), textAt(at(1), side.other+"/deleted", "old"),
					textAt(at(1), side.other+"/wiped/k", "old"), textAt(at(1), side.other+"/set/k", "old"),
					textAt(at(9), side.other+"/wiped/later", "kept"),
					textAt(at(2), side.own+"/only", "new"), textAt(at(3), side.own+"/newer", "new"), goneAt(at(4), side.own+"/deleted"),
					goneAt(at(5), side.own+"/wiped/**"), textAt(at(6), side.own+"/set/*", "new"))
			}
			stockSend(t, zenohd, textAt(at(7), "r", "root"))
			// zenohd keeps the value of a put that it has yet to log when it pulls the
			// key's delete. It logs before a digest, and one may have been on its way.
			listener := testkit.StockClient(t, zenohd.Endpoint)
			listener.Subscribe("@-digest/**").Wait(2)
			listener.Close()
			link.Heal()
			awaitAgreement(t, varve, alignment.Aligned)
			link.Cut()
			want := []string{"r=root"}
			for _, side := range []string{"r/v", "r/z"} {
				want = append(want, side+"/only=new", side+"/newer=new", side+"/set/k=new", side+"/wiped/later=kept")
			}
			bothHold(t, varve, zenohd, want...)
		})
	}
}

func TestEmptyZenohdFillsFromVarveAndTheReverse(t *testing.T) {
	t.Parallel()
	const keys = 5000
	at := anHourAgo()
	samples, want := []testkit.Sample{goneAt(at(1), "r/gone"), goneAt(at(1), "r/x/**")}, []string{}
	for i := range keys {
		samples = append(samples, textAt(at(2).Add(-time.Duration(i/2)*time.Second), fmt.Sprint("r/", i), "v"))
		want = append(want, fmt.Sprint("r/", i, "=v"))
	}
	first := testkit.StartVarve(t, mixedReplica())
	stockSend(t, first, samples...)
	zenohd := startZenohdReplica(t, mixedReplica(), testkit.Connect(first.Endpoint))
	awaitAgreement(t, first, alignment.Aligned)
	first.Stop()

	link, dial := linkTo(t, zenohd.Address)
	link.Heal()
	second := testkit.StartVarve(t, mixedReplica(), dial)
	awaitAgreement(t, second, alignment.Aligned)
	equal(t, len(testkit.StockClient(t, second.Endpoint).Query(testkit.Query{Selector: "r/7", Consolidation: "none"})), 1)
	link.Cut()
	equal(t, inspect.Storage(t, second).Tombstones, 2)
	bothHold(t, second, zenohd, want...)
}

// zenohd refuses a wildcard event that a newer wildcard delete intersects.
func TestDifferenceThatZenohdNeverSettlesIsShown(t *testing.T) {
	t.Parallel()
	varve, zenohd, link := mixedPair(t)
	at := anHourAgo()
	stockSend(t, zenohd, goneAt(at(2), "r/a/*"), textAt(at(3), "r/k", "v"))
	stockSend(t, varve, goneAt(at(1), "r/*/b"))
	link.Heal()
	awaitAgreement(t, varve, alignment.Unsettled)
	link.Cut()
	bothHold(t, varve, zenohd, "r/k=v")
}

func TestZenohdWithAnotherIntervalIsNamed(t *testing.T) {
	t.Parallel()
	zenohd := startZenohdReplica(t, mixedReplica(testkit.Config{"replication/interval": 0.3}))
	varve := testkit.StartVarve(t, mixedReplica(), testkit.Connect(zenohd.Endpoint))
	awaitStatus(t, varve, "warned", func(s status.Storage) bool { return len(s.Replication.Mismatches) == 1 })
	mentions(t, varve.Log(), "interval: 500ms here, 300ms there")
}

func TestVerifyComparesWhatZenohdAnswers(t *testing.T) {
	t.Parallel()
	varve, zenohd, link := mixedPair(t)
	at := anHourAgo()
	stockSend(t, varve, textAt(at(1), "r/k", "one"), textAt(at(2), "r/same", "v"), goneAt(at(3), "r/gone"))
	stockSend(t, zenohd, textAt(at(1), "r/k", "another"))
	link.Heal()
	awaitAgreement(t, varve, alignment.Aligned)
	found := varve.CLI("verify")
	equal(t, found.Code, 1)
	mentions(t, found.Stdout, "r/k at ", "different on", "on 2 replicas, 1 different")
	mentions(t, varve.CLI("verify", "--repair").Stderr, "write those keys again")
	succeeds(t, varve.CLI("put", "r/k", "anew"))
	mentions(t, succeeds(t, varve.CLI("verify")), "on 2 replicas, 0 different")
}
