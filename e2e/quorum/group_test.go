// Package quorum_test runs quorums among real processes.
package quorum_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
)

// archive is a durable replica of r/** that keeps history.
var archive = testkit.Storage("r", "r/**", testkit.Config{
	"volume": "pebble", "complete": true, "history": "all", "replication": testkit.Config{},
})

var member = regexp.MustCompile(`"standing":\s*"member"`)

// mesh is replicas that are each linked to every other, through a relay.
type mesh struct {
	nodes []*testkit.Server
	links []link
}

type link struct {
	*rig.Relay
	ends [2]int
}

func (m *mesh) add(t *testing.T, config ...testkit.Config) {
	var endpoints []string
	for j, other := range m.nodes {
		l := link{testkit.StartRelay(t, other.Address), [2]int{len(m.nodes), j}}
		m.links, endpoints = append(m.links, l), append(endpoints, l.Endpoint)
	}
	m.nodes = append(m.nodes, testkit.StartVarve(t, append(config, testkit.Connect(endpoints...))...))
}

func linkNodes(t *testing.T, size int, storage testkit.Config) *mesh {
	m := &mesh{}
	for range size {
		m.add(t, storage)
	}
	return m
}

// startMesh returns once the replicas have formed their group.
func startMesh(t *testing.T, size int) *mesh {
	m := linkNodes(t, size, archive)
	m.await(t)
	return m
}

func (m *mesh) await(t *testing.T) {
	for _, n := range m.nodes {
		testkit.Eventually(t, func() error {
			if _, status := n.HTTP(http.MethodGet, "/@varve/status", ""); len(member.FindAllString(status, -1)) < len(m.nodes) {
				return fmt.Errorf("the group has not formed: %s", status)
			}
			return nil
		})
		awaitQuorum(t, n, len(m.nodes))
	}
}

// around applies a fault to the links of one node.
func (m *mesh) around(node int, fault func(*rig.Relay)) {
	for _, l := range m.links {
		if l.ends[0] == node || l.ends[1] == node {
			fault(l.Relay)
		}
	}
}

// awaitQuorum returns once n can read from that many replicas.
func awaitQuorum(t *testing.T, n *testkit.Server, replicas int) {
	t.Helper()
	c := connect(t, n.Endpoint, testkit.Patience)
	testkit.Eventually(t, func() error {
		_, err := read(t, c, fmt.Sprint("r/none?_complete=", replicas))
		return err
	})
}

// connect attaches a client, which dials again if its node restarts.
func connect(t *testing.T, endpoint string, timeout time.Duration) *client.Client {
	t.Helper()
	cfg := netcore.DefaultConfig(netcore.Client)
	cfg.Connect, cfg.Scouting.Multicast.Enabled = []string{endpoint}, false
	cfg.ConnectRetry.InitialPeriod, cfg.ConnectRetry.MaxPeriod = 50*time.Millisecond, 200*time.Millisecond
	session, err := netcore.Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	return client.New(session, timeout)
}

func read(t *testing.T, c *client.Client, selector string) (map[string]string, error) {
	values := map[string]string{}
	for reply, err := range c.Get(t.Context(), selector) {
		if err != nil {
			return nil, err
		}
		values[reply.Key] = string(reply.Payload)
	}
	return values, nil
}

func write(t *testing.T, c *client.Client, key, value string, acks int) {
	t.Helper()
	if _, err := c.Put(t.Context(), key, []byte(value), acks); err != nil {
		t.Fatal(err)
	}
}

func expectText(t *testing.T, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, want) {
		t.Fatalf("got %q, want %q in it", text, want)
	}
}
