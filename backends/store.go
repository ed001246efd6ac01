// Package backends defines the contract between a storage and its volume.
//
// Volumes only store. They never compare timestamps to choose a winner, and
// know nothing of what a wildcard covers: that is decided once, above them.
// A store holds five things:
//
//   - one record per key: its current value or its tombstone;
//   - each key's history, if the storage keeps one;
//   - wildcard events, in time order;
//   - the horizons below which data was dropped;
//   - an index of opaque entries, for fingerprints and replica state.
//
// The first four are the user's data. The index is local to a replica.
//
// Every key, event and byte slice that a store hands out is borrowed: it must
// not be changed, and is valid until the next call on the cursor, iteration or
// Scratch that it came from. A store copies what it is given before it returns.
package backends

import (
	"errors"
	"iter"

	"github.com/varve-io/varve/hlc"
)

// Errors that callers tell apart. Each is wrapped with its cause.
var (
	// ErrCorrupt reports stored bytes that are damaged.
	ErrCorrupt = errors.New("damaged data")
	// ErrClosed reports the use of a closed store.
	ErrClosed = errors.New("the store is closed")
	// ErrFull reports a write refused for want of disk space.
	ErrFull = errors.New("the disk is full")
	// ErrTooLarge reports a key or value beyond a volume's limit.
	ErrTooLarge = errors.New("too large")
	// ErrUnavailable reports a volume whose service cannot be reached.
	ErrUnavailable = errors.New("the volume is unavailable")
)

// Store is one storage's data on one volume. One goroutine at a time writes,
// through Begin; all other methods may be called concurrently with it.
type Store interface {
	// Get returns key's record as of the last commit, or nil. It never waits
	// for a whole commit or for a sync.
	Get(key string, detail Detail, scratch *Scratch) (*Event, error)
	// View opens a snapshot that holds whole commits only.
	View() (View, error)
	// Begin opens the write transaction.
	Begin() (Tx, error)
	// Sync makes every earlier commit survive a kill and a power cut. A crash
	// before it loses whole commits, the latest first.
	Sync() error
	// Admit reports why the volume cannot take e now (ErrTooLarge, ErrFull),
	// so that one bad event is refused alone instead of failing its commit.
	Admit(e *Event) error
	// Close syncs and releases the store. Views and transactions close first.
	Close() error
}

// Reader reads one consistent state of a store, from one goroutine.
type Reader interface {
	// Records opens a cursor over the records, in byte order of their keys.
	Records(detail Detail) (Cursor, error)
	// History yields the events of key within span.
	History(key string, span Span, order Order, detail Detail) iter.Seq2[*Event, error]
	// Wildcards yields the wildcard events within span, oldest first.
	Wildcards(span Span, detail Detail) iter.Seq2[*Event, error]
	// Horizons returns what was last set, or zeros.
	Horizons() (Horizons, error)
	// Index yields the index entries from key "from" up to but without "to".
	Index(from, to []byte) iter.Seq2[Entry, error]
	// Lookup appends the value of one index entry to dst. An absent entry
	// reads as an empty one.
	Lookup(dst, key []byte) ([]byte, error)
}

// View is a snapshot. It pins old data, so hold it no longer than needed.
type View interface {
	Reader
	Close() error
}

// Tx is an atomic group of writes. Its reads are defined only for what it has
// not written, and it writes each record, history or entry at most once. A
// failed write is reported by Commit.
type Tx interface {
	Reader
	SetRecord(e *Event)
	DropRecord(key string)
	EditHistory(key string, edit HistoryEdit)
	// AddWildcard stores e under its timestamp, kind and key expression.
	AddWildcard(e *Event)
	DropWildcard(e *Event)
	SetHorizons(h Horizons)
	SetIndex(key, value []byte)
	DropIndex(key []byte)
	// Commit makes all writes visible at once, or none, and ends the Tx.
	// Cursors close first.
	Commit() error
	// Abort ends the Tx. After Commit it does nothing.
	Abort()
}

// Cursor walks records. Each move returns nil past the last record, and on an
// error, which Close reports. Seeking forwards by small steps is cheap.
type Cursor interface {
	// Seek moves to the first record whose key is not below key.
	Seek(key string) *Event
	// Find returns the record of exactly this key, or nil. It leaves the
	// cursor with no position for Next.
	Find(key string) *Event
	Next() *Event
	// SeekKey and NextKey move as Seek and Next do, but return just the key, or
	// "", and may leave a large value unread. Record then returns the rest.
	SeekKey(key string) string
	NextKey() string
	Record() *Event
	Close() error
}

// HistoryEdit changes one key's history: it erases, then adds.
type HistoryEdit struct {
	// EraseBefore removes every event with a lower timestamp.
	EraseBefore hlc.Timestamp
	// Add is in rising order, without repeats, and not below EraseBefore. An
	// event replaces a stored one with the same timestamp.
	Add []*Event
	// Append promises that all of Add is newer than every stored event, which
	// saves the store a read.
	Append bool
}

// Horizons are the times below which a storage has dropped data, and so takes
// none back.
type Horizons struct {
	// History: below it each key keeps only its newest event.
	History hlc.Time
	// Expiry: below it nothing is kept, current values included.
	Expiry hlc.Time
	// Tombstones: below it deletes and wildcard events are forgotten.
	Tombstones hlc.Time
}

// Span is a range of time that includes both its ends.
type Span struct{ From, To hlc.Time }

// AllTime is the span that holds every event.
var AllTime = Span{To: hlc.MaxTime}

// Contains reports whether t lies within s.
func (s Span) Contains(t hlc.Time) bool { return s.From <= t && t <= s.To }

// Order is the direction of a walk through time.
type Order bool

// The two directions.
const (
	OldestFirst Order = false
	NewestFirst Order = true
)

// Detail says how much of an event a read needs.
type Detail bool

const (
	// Heads needs all but Value, which a store may then leave empty. Such a
	// read never depends on an outside service.
	Heads Detail = false
	// Values needs the whole event.
	Values Detail = true
)

// Entry is one key and value of the index.
type Entry struct{ Key, Value []byte }

// Scratch is memory that a caller of Get reuses from call to call.
type Scratch struct {
	Event Event
	Bytes []byte
}
