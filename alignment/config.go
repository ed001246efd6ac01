package alignment

import (
	"log/slog"
	"time"

	"github.com/varve-io/varve/hlc"
)

// Profile holds the settings that replicas of one storage must agree on.
type Profile struct {
	KeyExpr, StripPrefix string
	Settings
	TTL           time.Duration
	PurgeOnDelete bool
}

func (p Profile) group() group { return group(p.ConfigFingerprint(p.KeyExpr, p.StripPrefix)) }

// Config describes one replica.
type Config struct {
	Profile
	// Storage is the storage's name on Node, and Replica the id of its data.
	Storage       string
	Node, Replica hlc.ID
	// Durable says that the data outlives the process.
	Durable bool
	// History says that the storage keeps the set History.
	History bool
	// HistoryAge is how long retention keeps history; zero is for ever.
	HistoryAge time.Duration
	// ReadOnly replicas answer pulls, but make none.
	ReadOnly bool
	// TombstoneAge is how long tombstones are kept at least; zero is for ever.
	TombstoneAge time.Duration
	// Overlaps reports whether a key expression intersects KeyExpr.
	Overlaps func(keyExpr string) bool
	// Limits are DefaultLimits if zero.
	Limits Limits
	Logger *slog.Logger
}

// Limits bound the messages of a pull, and so its memory. Replicas need not
// agree on them. Tests shrink them to reach every path with few events.
type Limits struct {
	// Window is the number of queries in flight to one replica.
	Window int
	// Batch is the number of ranges or events that one message lists.
	Batch int
	// Leaf is the number of events up to which a range is listed, not split.
	Leaf int
	// PageBytes is the most that is asked for or merged at once, before
	// compression. A single larger value still travels whole.
	PageBytes int
}

// The sizes at which a pull changes its method follow from Leaf. In brackets
// are their defaults.

// many is the deficit from which a replica is far behind (1,024).
func (l Limits) many() uint64 { return uint64(l.Leaf * l.Leaf) }

// crowd is the most hashes that one ask lists, and the number of events that
// make a second costly to split (4,096).
func (l Limits) crowd() uint64 { return 4 * l.many() }

// bulk is the number of events above which a range that is missing whole is
// still split, so that its pages travel side by side (65,536).
func (l Limits) bulk() uint64 { return 2 * uint64(l.Leaf) * l.many() }

// DefaultLimits returns the limits of a real replica.
func DefaultLimits() Limits {
	return Limits{Window: 4, Batch: 1024, Leaf: 32, PageBytes: 2 << 20}
}
