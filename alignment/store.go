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
	// the number that changed anything. An event that the volume cannot hold
	// becomes a refusal.
	MergeStates([]State, Terms) (int, error)
	MergeRecords([]Record, Terms) (int, error)
	// Refuse makes refusals of those of another replica's that are not held here.
	Refuse([]Record) error
	// Review makes what the page's keys hold from before horizon the same as in
	// the page, and returns how many keys changed. For sparse, see Terms.
	Review(page ReviewPage, horizon hlc.Time, sparse Spans) (int, error)
	// SetGaps replaces the gaps, on disk.
	SetGaps(Spans) error

	// LoadRoster returns what SaveRoster was given last, if anything.
	LoadRoster() ([]byte, error)
	// SaveRoster returns once it and all earlier writes are on disk.
	SaveRoster([]byte) error
	// Fence refuses writes from before a time, for good. Merges still take them.
	Fence(before hlc.Time) error
	// DropHistory raises the history horizon.
	DropHistory(before hlc.Time) error
	// Collect drops the tombstones from before a time.
	Collect(before hlc.Time) error
	// SetDelivered says up to when the other replicas have this one's history.
	SetDelivered(hlc.Time)
}

// Terms say what the source of some events can vouch for.
type Terms struct {
	// From leaves out the events whose own time, before any wildcard rewrote
	// them, is earlier.
	From hlc.Time
	// Sparse is when the source's history is incomplete. Each of these spans in
	// which the events add to the Store's history becomes one of its gaps.
	Sparse Spans
}

// ReviewPage is all the current events that a member has for the keys after
// After, up to Last; or to the end, if that is empty.
type ReviewPage struct {
	After, Last string
	Records     []Record
	// Spared holds the keys for which the member cannot vouch.
	Spared map[string]bool
}

// Snapshot reads one state of a Store. What it yields is borrowed until the
// iteration moves on.
type Snapshot interface {
	// Horizon returns the time below which a set is incomplete by design.
	Horizon(Set) hlc.Time
	// Collected returns the time below which tombstones were dropped.
	Collected() hlc.Time
	// Gaps returns the times from which history is known to be missing.
	Gaps() (Spans, error)
	// Refusals yields, in key order and after a key, the heads of the events that
	// another replica holds and this one's volume cannot.
	Refusals(after string) iter.Seq2[*Record, error]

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
	// Review is Copy, but leaves out the values of events from a time on, and
	// fails where Copy would pass over a damaged one.
	Review(horizon hlc.Time, after string) iter.Seq2[*Record, error]
	// Baselines is Copy for the original events, wildcard events too, that were in
	// force just before a time. It leaves out those that Copy yields.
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
