// Package limits tries a running varve on both sides of the limits in
// docs/limits.md, under a cap on its memory. Every wait is capped by testkit.
package limits

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
)

const (
	mebibyte = 1 << 20
	// usualMemory is more than a node needs for itself and small requests.
	usualMemory = 200 * mebibyte
)

// serve starts a node on k/**. At the test's end it must still serve, and must
// never have held more than usualMemory.
func serve(t *testing.T, flags ...string) *testkit.Server {
	s := testkit.Serve(t, append(flags, "--store", "k/**")...)
	t.Cleanup(func() { checkPeak(t, s, "the node", usualMemory) })
	return s
}

func checkPeak(t *testing.T, s *testkit.Server, what string, limit float64) {
	t.Helper()
	peak := must.Get(s.Memory("VmHWM:"))
	// The race detector multiplies memory.
	if t.Logf("%s: a peak of %.0f MiB", what, peak/mebibyte); peak > limit && !rig.Race() {
		t.Errorf("%s took more than %.0f MiB", what, limit/mebibyte)
	}
}

func dial(t *testing.T, s *testkit.Server) (*netcore.Session, *client.Client) {
	config := netcore.DefaultConfig(netcore.Client)
	config.Connect = []string{s.Endpoint}
	session := must.Get(netcore.Open(t.Context(), config))
	t.Cleanup(func() { _ = session.Close() })
	return session, client.New(session, testkit.Patience)
}

// edge requires that try works at limit, and names the cause one past it.
func edge(t *testing.T, limit int, cause string, try func(n int) error) {
	t.Helper()
	if err := try(limit); err != nil {
		t.Errorf("at %d: %.300v", limit, err)
	}
	refused(t, try(limit+1), cause)
}

func refused(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("past the limit: got %.300v, want %q", err, cause)
	}
}

// padded returns prefix and as many more letters as make length.
func padded(prefix string, length int) string {
	return prefix + strings.Repeat("x", length-len(prefix))
}

func get(t *testing.T, c *client.Client, selector string) error {
	for _, err := range c.Get(t.Context(), selector) {
		if err != nil {
			return err
		}
	}
	return nil
}

func noise(length int) []byte {
	b := make([]byte, length)
	must.Get(rand.Read(b))
	return b
}
