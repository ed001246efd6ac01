package status_test

import (
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/quorum"
	"github.com/varve-io/varve/server/replica"
	"github.com/varve-io/varve/server/status"
)

func TestMetricsShowEachReplicaAndTheQuorums(t *testing.T) {
	s := status.Storage{Replication: &replica.Status{Status: alignment.Status{Peers: []alignment.PeerStatus{{
		Replica: hlc.ID{1}, Node: hlc.ID{2}, Agreement: alignment.CatchingUp,
		LastContact: time.Unix(900, 0), Taken: 40, Expected: 100, SkewSeconds: -10,
	}}}}}
	s.Name = "s"
	var text strings.Builder
	must.Pass(t, status.NewMetrics(func() status.Node {
		return status.Node{Storages: []status.Storage{s}, Quorum: status.Figures(quorum.Stats{FailedWrites: 3})}
	}).WriteOpenMetrics(&text))
	const peer = `{node="2",replica="1",storage="s"} `
	for _, line := range []string{
		"varve_replica_last_contact_timestamp_seconds" + peer + "900.0",
		"varve_replica_aligned" + peer + "0.0",
		"varve_replica_pull_taken_events" + peer + "40.0",
		"varve_replica_pull_expected_events" + peer + "100.0",
		"varve_replica_clock_skew_seconds" + peer + "-10.0",
		"varve_quorum_failed_writes_total 3.0",
	} {
		if !strings.Contains(text.String(), "\n"+line+"\n") {
			t.Errorf("there is no line %s", line)
		}
	}
}
