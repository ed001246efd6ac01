package alignment

import (
	"iter"

	"github.com/varve-io/varve/hlc"
)

// Store is a replica's data. Snapshot and Refresh may be called from any
// goroutine; the rest is called by the Engine alone.
type Store interface {
	Snapshot() (Snapshot, error)
	// Refresh marks the start of a pull, in either direction. Positions and
	// Records may lag behind their snapshot, but not behind the last Refresh.
	Refresh()

	// MergeStates and MergeRecords return once the events are on disk, with
	// the number that changed anything. They leave out the events whose own
	// time, before any wildcard rewrote them, is earlier than from.
	MergeStates(states []State, from hlc.Time) (int, error)
	MergeRecords(records []Record, from hlc.Time) (int, error)

	// LoadRoster returns what SaveRoster was given last, if anything.
	LoadRoster() ([]byte, error)
	// SaveRoster returns once it and all earlier writes are on disk.
	SaveRoster([]byte) error
	// Collect drops the tombstones from before a time.
	Collect(before hlc.Time) error
	// SetDelivered says up to when the other replicas have this one's history.
	SetDelivered(hlc.Time)
}

// Snapshot reads one state of a Store. What it yields is borrowed until the
// iteration moves on.
type Snapshot interface {
	// Horizon returns the time below which a set is incomplete by design.
	Horizon(Set) hlc.Time
	// Collected returns the time below which tombstones were dropped.
	Collected() hlc.Time

	// Total is the XOR of the EventFingerprint of every State.
	Total() (uint64, error)
	// Buckets yields the sub-intervals that hold a State, in order.
	Buckets(from, to hlc.Time) iter.Seq2[Bucket, error]
	// States yields the states stamped from one time to another, both included.
	States(from, to hlc.Time, values bool) iter.Seq2[*State, error]
	// Value returns the put that head names, or a newer one of its key, or nil.
	Value(head *State) (*State, error)

	// Sum summarizes a set from the start of one second to the end of another,
	// at a cost that does not grow with the number of events.
	Sum(set Set, from, to hlc.Time) (Summary, error)
	// Positions yields where the events of a range lie, in order.
	Positions(Range) iter.Seq2[Position, error]
	// Records yields the events of a range in order, except those whose Hash is
	// in skip, which is sorted. Values of more than inline bytes are left out.
	Records(r Range, skip []uint64, inline int) iter.Seq2[*Record, error]
	// Copy yields the whole Current event of each key after one, in key order.
	// It leaves out the wildcard events.
	Copy(after string) iter.Seq2[*Record, error]
	// Baselines is Copy for the keys that have changed since a time. It yields
	// the event of each that was in force just before it, unless a wildcard was.
	Baselines(at hlc.Time, after string) iter.Seq2[*Record, error]

	// WantsState and WantsRecord report whether merging would change anything.
	// They look at no value. What the storage cannot hold is not wanted.
	WantsState(*State) (bool, error)
	WantsRecord(*Record) (bool, error)

	Close() error
}

// State is an event as zenohd sees it: the newest state of a key after
// wildcards rewrote it, or the newest put or delete of a wildcard expression.
type State struct {
	// Key is the full key or expression.
	Key       string
	Deleted   bool
	Timestamp hlc.Timestamp
	// Base is the key's own newest put if a wildcard rewrote it, else zero.
	Base     hlc.Timestamp
	Payload  []byte
	Encoding Encoding
}

// Encoding is Zenoh's encoding of a payload.
type Encoding struct {
	ID     uint16
	Schema string
}

// Bucket is the XOR of the fingerprints of the states in one sub-interval.
type Bucket struct {
	Start       hlc.Time
	Fingerprint uint64
}

// Record is an original event as it travels between varve nodes.
type Record struct {
	// Position is known to the receiver only if the record is Partial.
	Position Position
	Key      string
	// Body is the rest of the event, in the Store's own encoding.
	Body []byte
	// Partial says that Body lacks the value.
	Partial bool
}
