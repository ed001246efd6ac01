// Package backup writes, verifies and restores backups.
//
// A backup is a line that gives its format, then one zstd stream of frames.
// A frame is a type byte, a uvarint length and a body:
//
//	M  the Manifest, as JSON; first
//	S  the horizons of the manifest's next storage, whose frames follow
//	W  a wildcard event: its key as counted bytes, then backends.Event.Append
//	R  a record, likewise
//	H  an event of the last record's history, without its key, relative to the H before
//	E  the SHA-256 of all frames before it; last
//
// A restored storage rebuilds its fingerprints, and draws a new replica id.
package backup

import (
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage"
)

// KeyPrefix and a node's id make the key that answers with a backup, in pieces.
const KeyPrefix = "@varve/backup/"

const (
	formatVersion = 1
	formatLine    = "varve backup, format %d\n"

	manifestFrame = 'M'
	storageFrame  = 'S'
	wildcardFrame = 'W'
	recordFrame   = 'R'
	historyFrame  = 'H'
	endFrame      = 'E'

	// maxFrame is above the largest message that Zenoh carries.
	maxFrame = 1<<31 - 1
	// blockBytes is the unit of buffering, and of a piece on the network.
	blockBytes = 256 << 10
)

// Manifest says what a backup holds.
type Manifest struct {
	Node     hlc.ID    `json:"node"`
	Taken    time.Time `json:"taken"`
	Storages []Storage `json:"storages"`
}

// Storage describes one storage of a backup.
type Storage struct {
	Config  storage.Config `json:"config"`
	Backend string         `json:"backend"`
	// InDataDir says that all its data was in its folder of the data directory.
	InDataDir bool `json:"in_data_dir"`
	// Events is about how many it has, for a progress bar.
	Events int64 `json:"events"`
	// Heritage is what its replica knew of its group, if it had one.
	Heritage []byte `json:"heritage,omitempty"`
}

// Events returns about how many events the backup has.
func (m *Manifest) Events() (total int64) {
	for i := range m.Storages {
		total += m.Storages[i].Events
	}
	return total
}
