package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/alignment/membership"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/inspect"
	"github.com/varve-io/varve/server/status"
)

// replicaOf is a durable replica of r/**, with zenohd's default settings.
func replicaOf(settings ...testkit.Config) testkit.Config {
	base := testkit.Config{"volume": "pebble", "complete": true, "replication": testkit.Config{}}
	return testkit.Storage("r", "r/**", append([]testkit.Config{base}, settings...)...)
}

// quickRounds is for what happens once an interval. Its eras end 0.6 s and
// 60.6 s ago.
var quickRounds = testkit.Config{"replication": testkit.Config{"interval": 0.2, "sub_intervals": 4, "hot": 3, "warm": 300, "propagation_delay": 20}}

var redialAtOnce = testkit.Config{"connect/retry": testkit.Config{"period_init_ms": 50, "period_max_ms": 50, "period_increase_factor": 1}}

// linkTo returns a link to s that starts cut, and the config that dials it.
func linkTo(t *testing.T, address string) (*rig.Relay, testkit.Config) {
	t.Helper()
	link := testkit.StartRelay(t, address)
	link.Cut()
	return link, rig.Merge(testkit.Connect(link.Endpoint), redialAtOnce)
}

// replicasApart starts two replicas, and returns the cut link between them.
func replicasApart(t *testing.T, first, second testkit.Config) (a, b *testkit.Server, link *rig.Relay) {
	t.Helper()
	a = testkit.StartVarve(t, first)
	link, dial := linkTo(t, a.Address)
	return a, testkit.StartVarve(t, second, dial), link
}

func awaitStatus(t *testing.T, s *testkit.Server, what string, holds func(status.Storage) bool) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if now := inspect.Storage(t, s); !holds(now) {
			return fmt.Errorf("not yet %s: %+v %+v", what, now.Status, *now.Replication)
		}
		return nil
	})
}

// awaitAligned waits until all are members that have found each other aligned.
func awaitAligned(t *testing.T, servers ...*testkit.Server) {
	t.Helper()
	for _, s := range servers {
		awaitStatus(t, s, "aligned", func(now status.Storage) bool {
			others := slices.DeleteFunc(now.Replication.Peers, func(p alignment.PeerStatus) bool {
				return p.Agreement != alignment.Aligned || p.Standing != membership.Member
			})
			return now.Replication.Standing == membership.Member && len(others) == len(servers)-1
		})
	}
}

// stockSend publishes samples on a node, and returns once it has merged them.
func stockSend(t *testing.T, s *testkit.Server, samples ...testkit.Sample) {
	t.Helper()
	client := testkit.StockClient(t, s.Endpoint)
	client.Query(testkit.Query{Selector: "r/none", Preceding: samples})
	client.Close()
}

// holdsSoon waits until a node's own replica answers a selector with want.
func holdsSoon(t *testing.T, s *testkit.Server, selector string, want ...string) {
	t.Helper()
	testkit.EventuallyEqual(t, append([]string{}, want...), func() []string {
		code, body := s.HTTP("GET", "/"+selector, "")
		var samples []struct {
			Key   string
			Value any
		}
		if err := json.Unmarshal([]byte(body), &samples); err != nil {
			return []string{fmt.Sprint(code, body)}
		}
		got := []string{}
		for _, sample := range samples {
			got = append(got, fmt.Sprintf("%s=%v", sample.Key, sample.Value))
		}
		return got
	})
}

func textAt(at time.Time, key, value string) testkit.Sample {
	return testkit.Sample{Key: key, Payload: []byte(value), Encoding: "text/plain", Timestamp: testkit.Stamp(at)}
}

func goneAt(at time.Time, key string) testkit.Sample {
	return testkit.Sample{Key: key, Delete: true, Timestamp: testkit.Stamp(at)}
}

// anHourAgo returns rising times, all in the cold era.
func anHourAgo() func(step int) time.Time {
	start := time.Now().Add(-time.Hour)
	return func(step int) time.Time { return start.Add(time.Duration(step) * time.Second) }
}
