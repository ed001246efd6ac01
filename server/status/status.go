// Package status defines the report that a node gives of itself, as JSON and
// as Prometheus metrics.
package status

import (
	"slices"
	"time"

	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/replica"
	"github.com/varve-io/varve/server/rest"
	"github.com/varve-io/varve/server/storage"
)

// KeyPrefix and a node's id make the key that answers with its Node.
const KeyPrefix = "@varve/status/"

// Node is the state of one server. Counters start at zero with the process.
type Node struct {
	ID         hlc.ID      `json:"id"`
	Version    string      `json:"version"`
	Mode       string      `json:"mode"`
	Started    time.Time   `json:"started"`
	Locators   []string    `json:"locators"`
	Neighbours []Neighbour `json:"neighbours"`
	// Routing, Transport and Quorum hold the Stats of those layers, in snake case.
	Routing   map[string]uint64 `json:"routing"`
	Transport map[string]uint64 `json:"transport"`
	Quorum    map[string]uint64 `json:"quorum"`
	HTTP      *rest.Stats       `json:"http,omitempty"`
	Storages  []Storage         `json:"storages"`
}

// Neighbour is a node at the other end of a link.
type Neighbour struct {
	ID    hlc.ID   `json:"id"`
	Mode  string   `json:"mode"`
	Links []string `json:"links"`
}

// Storage is the state of one storage.
type Storage struct {
	storage.Status
	Volume string `json:"volume"`
	// Damage is the first that was met in the local store.
	Damage      string          `json:"damage,omitempty"`
	Replicated  bool            `json:"replicated"`
	Replication *replica.Status `json:"replication,omitempty"`
	Spool       *spool.Status   `json:"spool,omitempty"`
}

// WithholdErrors leaves of each error only the fact that there was one.
func (s *Storage) WithholdErrors() {
	withhold := func(text *string) {
		if *text != "" {
			*text = "withheld by access control"
		}
	}
	withhold(&s.Damage)
	if withhold(&s.LastError); s.Spool != nil {
		withhold(&s.Spool.Error)
	}
	if r := s.Replication; r != nil {
		withhold(&r.LastError)
		r.Peers = slices.Clone(r.Peers) // the replica shares them among its readers
		for i := range r.Peers {
			withhold(&r.Peers[i].LastError)
		}
	}
}
