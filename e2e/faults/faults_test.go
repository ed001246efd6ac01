// Package faults holds a running varve to its guarantees under kills, full and
// damaged disks, and overload. `make soak` runs the same tests for longer.
package faults

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
)

var redialAtOnce = testkit.Config{"connect/retry": testkit.Config{"period_init_ms": 20, "period_max_ms": 20}}

// dial opens a session that the caller closes.
func dial(t *testing.T, s *testkit.Server) (*netcore.Session, *client.Client) {
	t.Helper()
	config := netcore.DefaultConfig(netcore.Client)
	config.Connect = []string{s.Endpoint}
	session, err := netcore.Open(t.Context(), config)
	must.Pass(t, err)
	return session, client.New(session, testkit.Patience)
}

func values(t *testing.T, c *client.Client, selector string) map[string]string {
	t.Helper()
	all := map[string]string{}
	for reply, err := range c.Get(t.Context(), selector) {
		must.Pass(t, err)
		all[reply.Key] = string(reply.Payload)
	}
	return all
}

// metric returns the sum of the series whose names start with prefix.
func metric(t *testing.T, s *testkit.Server, prefix string) (sum float64) {
	t.Helper()
	_, text := s.HTTP(http.MethodGet, "/@varve/metrics", "")
	found := false
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); strings.HasPrefix(line, prefix) {
			sum, found = sum+must.Get(strconv.ParseFloat(fields[len(fields)-1], 64)), true
		}
	}
	if !found {
		t.Fatalf("there is no metric %s", prefix)
	}
	return sum
}

func atMost(what string, got, limit float64) error {
	if got > limit {
		return fmt.Errorf("%s is %.0f, above %.0f", what, got, limit)
	}
	return nil
}
