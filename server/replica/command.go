package replica

import "github.com/varve-io/varve/hlc"

// CommandPrefix and a node's id make the key that takes a Command, as the JSON
// payload of a query.
const CommandPrefix = "@varve/replication/"

// Command asks a node to compare one of its storages with its replicas, or to
// Check it for damage, to which it replies with Reports; or to forget a replica,
// to which it replies with how many it did.
type Command struct {
	Storage string `json:"storage"`
	Check   bool   `json:"check,omitempty"`
	Repair  bool   `json:"repair,omitempty"`
	Forget  hlc.ID `json:"forget,omitzero"`
}
