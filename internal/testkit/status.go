package testkit

import (
	"encoding/json"
	"fmt"

	"github.com/varve-io/varve/server/status"
)

// Storage returns the status of a varve's first storage, once it has one.
func (s *Server) Storage() status.Storage {
	s.t.Helper()
	var node status.Node
	Eventually(s.t, func() error {
		_, body := s.HTTP("GET", "/@varve/status", "")
		if err := json.Unmarshal([]byte(body), &node); err != nil || len(node.Storages) == 0 {
			return fmt.Errorf("no storage in %s", body)
		}
		return nil
	})
	return node.Storages[0]
}
