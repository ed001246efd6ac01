// Package inspect reads the status of a running varve. It is apart from testkit,
// which the tests of the server's own packages import.
package inspect

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/server/status"
)

// Storage returns the status of a node's first storage, once it has one.
func Storage(t testing.TB, s *testkit.Server) status.Storage {
	t.Helper()
	var node status.Node
	testkit.Eventually(t, func() error {
		_, body := s.HTTP("GET", "/@varve/status", "")
		if err := json.Unmarshal([]byte(body), &node); err != nil || len(node.Storages) == 0 {
			return fmt.Errorf("no storage in %s", body)
		}
		return nil
	})
	return node.Storages[0]
}
