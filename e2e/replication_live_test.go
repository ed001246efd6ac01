package e2e

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/internal/testkit/inspect"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/status"
)

// transfer is a full replica, an empty one, and the link between them, which is cut.
type transfer struct {
	link *rig.Relay
	far  *testkit.Server
	// full and empty are clients of the two.
	full, empty *client.Client
	publisher   *netcore.Session
	heard       chan struct{}
}

func openSession(tb testing.TB, s *testkit.Server) *netcore.Session {
	cfg := netcore.DefaultConfig(netcore.Client)
	cfg.Connect, cfg.Scouting.Multicast.Enabled = []string{s.Endpoint}, false
	session := must.Get(netcore.Open(tb.Context(), cfg))
	tb.Cleanup(func() { _ = session.Close() })
	return session
}

func bulkKey(i int) string { return fmt.Sprintf("r/bulk/%07d", i) }

// startTransfer writes keys of 100 bytes that do not compress.
func startTransfer(tb testing.TB, keys int) *transfer {
	a := testkit.StartVarve(tb, replicaOf())
	x := &transfer{link: testkit.StartRelay(tb, a.Address), publisher: openSession(tb, a), heard: make(chan struct{}, 1)}
	x.link.Cut()
	x.far = testkit.StartVarve(tb, replicaOf(), testkit.Connect(x.link.Endpoint), redialAtOnce)
	far := openSession(tb, x.far)
	must.Get(far.Subscribe("r/live", func(*netcore.Sample) { x.heard <- struct{}{} }))
	x.full, x.empty = client.New(x.publisher, testkit.Patience), client.New(far, testkit.Patience)
	random, then := rand.NewChaCha8([32]byte{}), hlc.FromTime(time.Now().Add(-time.Hour))
	for first := 0; first < keys; first += 5000 {
		events := make([]backends.Event, 5000)
		for i := range events {
			events[i] = backends.Event{Key: bulkKey(first + i), Timestamp: hlc.Timestamp{Time: then.Add(time.Duration(first+i) * time.Millisecond), ID: hlc.ID{1}}}
			events[i].Payload = make([]byte, 100)
			must.Get(random.Read(events[i].Payload))
		}
		must.Pass(tb, x.full.WriteBatch(tb.Context(), events, 1))
	}
	return x
}

func holds(tb testing.TB, c *client.Client, key string) (found bool) {
	for _, err := range c.Get(tb.Context(), key) {
		must.Pass(tb, err)
		found = true
	}
	return found
}

// copied returns how many keys the empty replica has.
func (x *transfer) copied(tb testing.TB) int { return int(inspect.Storage(tb, x.far).Keys) }

// begin returns once the empty replica has more than n keys.
func (x *transfer) begin(tb testing.TB, n int) {
	x.link.Heal()
	testkit.EventuallyEqual(tb, true, func() bool { return x.copied(tb) > n })
}

// cross sends a publication over the link, and waits for it.
func (x *transfer) cross(tb testing.TB) {
	must.Pass(tb, x.publisher.Put("r/live", []byte("v")))
	select {
	case <-x.heard:
	case <-time.After(testkit.Patience):
		tb.Fatal("a publication did not cross the link")
	}
}

// The measure is bytes of the link, not time.
func TestLivePublicationsOvertakeABulkTransfer(t *testing.T) {
	t.Parallel()
	const rate = 200_000
	x := startTransfer(t, 50_000)
	x.link.Throttle(rate)
	x.begin(t, 4000)
	var ahead []int64
	for range 9 {
		_, before := x.link.Bytes()
		x.cross(t)
		_, after := x.link.Bytes()
		ahead = append(ahead, after-before)
	}
	if slices.Sort(ahead); ahead[len(ahead)/2] > rate {
		t.Errorf("publications waited behind %v bytes, and the link takes %d a second", ahead, rate)
	}
}

func TestGetsPassOverANewcomerUntilItHasCopiedTheData(t *testing.T) {
	t.Parallel()
	const keys = 50_000
	x := startTransfer(t, keys)
	must.Get(x.empty.Put(t.Context(), "r/own", []byte("v"), 1))
	x.link.Throttle(50_000)
	x.begin(t, 10)
	awaitStatus(t, x.far, "passed over", func(s status.Storage) bool { return s.Replication.Behind })
	if !holds(t, x.empty, bulkKey(keys-1)) || !holds(t, x.empty, "r/own") || x.copied(t) >= keys {
		t.Errorf("a key is missing while %d are copied", x.copied(t))
	}
	if result := testkit.Run(t, x.far.Command("backup", filepath.Join(t.TempDir(), "partial"))); result.Code != 1 || !strings.Contains(result.Stderr, "yet to copy") {
		t.Errorf("a backup of the newcomer gave status %d: %s", result.Code, result.Stderr)
	}
	x.link.Throttle(0)
	awaitMember(t, x.far)
	asked := inspect.Storage(t, x.far).Queries
	if !holds(t, x.empty, bulkKey(keys-1)) || inspect.Storage(t, x.far).Queries != asked+1 {
		t.Error("the newcomer does not answer for itself")
	}
}

// BenchmarkLiveTrafficDuringATransfer reports latencies in milliseconds.
func BenchmarkLiveTrafficDuringATransfer(b *testing.B) {
	for _, c := range []struct{ rate, keys int }{{0, 1_000_000}, {4_000_000, 250_000}, {200_000, 15_000}} {
		b.Run(fmt.Sprintf("%dkB-a-second", c.rate/1000), func(b *testing.B) {
			x := startTransfer(b, c.keys)
			x.link.Throttle(c.rate)
			x.begin(b, 0)
			probes := map[string]func(){
				"cross":     func() { x.cross(b) },
				"put-full":  func() { must.Get(x.full.Put(b.Context(), "r/a", []byte("v"), 1)) },
				"put-empty": func() { must.Get(x.empty.Put(b.Context(), "r/b", []byte("v"), 1)) },
				"get-full":  func() { holds(b, x.full, bulkKey(7)) },
				"get-empty": func() { holds(b, x.empty, bulkKey(0)) },
			}
			took, started := map[string][]time.Duration{}, time.Now()
			for x.copied(b) < c.keys {
				for name, probe := range probes {
					from := time.Now()
					probe()
					took[name] = append(took[name], time.Since(from))
				}
			}
			b.ReportMetric(time.Since(started).Seconds(), "s")
			for name, all := range took {
				slices.Sort(all)
				b.ReportMetric(all[len(all)/2].Seconds()*1000, name+"-median")
				b.ReportMetric(all[len(all)-1].Seconds()*1000, name+"-max")
			}
		})
	}
}

func TestAVerifyOutlastsItsTimeoutWhileAReplicaIsSlow(t *testing.T) {
	t.Parallel()
	x := startTransfer(t, 5000)
	x.link.Heal()
	awaitMember(t, x.far)
	x.link.Throttle(12_000) // a page of checksums takes longer than the timeout
	mentions(t, succeeds(t, x.far.CLI("verify", "--timeout", "3s")), "on 2 replicas, 0 different")
}
