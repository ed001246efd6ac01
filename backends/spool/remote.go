// Package spool is a store whose values live in a remote place: a folder of
// files, an InfluxDB database or an S3 bucket.
//
// A local Pebble store stands in front. It holds the index, the wildcard events,
// the head of every event, and current values up to maxInline bytes. A commit
// also appends its changes to the spool, a log of numbered chunks in the same
// Pebble batch, and each head keeps the number of its chunk: its position. One
// goroutine uploads the oldest chunks as a Batch, and then drops them. So a
// value is read from the spool if its position is still there, and else from
// the Remote, while merging never waits for either.
package spool

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
)

// Errors of a Remote that a store tells apart, besides backends.ErrUnavailable.
var (
	// ErrLeaseChanged reports a lease that is not at the expected version.
	ErrLeaseChanged = errors.New("another node changed the lease")
	// ErrMoved reports that what the catalog points to has been replaced. The
	// read is tried again with a newer catalog.
	ErrMoved = errors.New("the data is not where it was put")
)

// Remote is the place. Fetches are concurrent with everything. Calls about the
// lease come one at a time, and so do all others. No error may hold a credential.
type Remote interface {
	// Traits describes the place. It does no I/O.
	Traits() Traits
	// Prepare checks that the place exists, and creates it if create is set and
	// its settings allow that.
	Prepare(ctx context.Context, create bool) error
	// ReadLease returns nil if the place has none.
	ReadLease(ctx context.Context) (lease []byte, version string, err error)
	// WriteLease replaces that version, or fails. Of the nodes that try to
	// replace one version, at most one succeeds.
	WriteLease(ctx context.Context, lease []byte, version string) error
	// Admit refuses an event beyond the service's limits. It does no I/O.
	Admit(e *backends.Event) error

	// Upload makes the batch durable. After a failure or a crash it is called
	// again with an equal batch, and with the catalog as it was before. It
	// asks Catalog.Owned before each change, and a request that lands after a
	// takeover must not undo the new owner's work. So too for Tidy.
	Upload(ctx context.Context, c *Catalog, b *Batch) error
	// Tidy removes what finished uploads have made obsolete. It may put costly
	// work off to a later call, unless hurry is set.
	Tidy(ctx context.Context, c *Catalog, hurry bool) error
	// Restore reads all that the place holds into an empty store.
	Restore(ctx context.Context, r *Restorer) error
	// FetchRecords fills in the values of records that were uploaded or restored.
	FetchRecords(ctx context.Context, c *Catalog, heads []*Head) error
	// FetchHistory does so for history events, given by key and then oldest first.
	FetchHistory(ctx context.Context, c *Catalog, heads []*Head) error
	// Destroy removes the data, lease included.
	Destroy(ctx context.Context) error
	// Close releases connections and locks.
	Close()
}

// Watcher is a Remote in which other programs may change current values.
type Watcher interface {
	// Changes returns some of those changes as events, and whether there are
	// more. It is called between uploads only. Those of the events that the
	// storage accepts come back through Upload.
	Changes(ctx context.Context, c *Catalog) (events []backends.Event, more bool, err error)
	// Rewind says that the last events did not reach the storage, so that
	// Changes looks again from the start, and finds them.
	Rewind()
}

// Traits are the fixed properties of a Remote.
type Traits struct {
	// Volume is the kind of place, and Place names it for people.
	Volume, Place string
	// Interval is the least time between uploads, unless a batch is full.
	Interval time.Duration
	// Poll is the least time between two looks for a Watcher's changes.
	Poll time.Duration
	// Near says that a start can afford to wait for the first look.
	Near bool
}

// Head is an event whose Value may be left out.
type Head struct {
	backends.Event
	// Position is that of the commit which stored it. Only history needs it.
	Position uint64
	// ValueSize is ValueSize of the whole event.
	ValueSize int
}

// ValueSize returns zero for an event that has nothing besides its head, and
// otherwise one more than the bytes of its value.
func ValueSize(e *backends.Event) int {
	size := e.Size() - len(e.Key)
	if size == 0 && e.Attachment == nil && e.Encoding.ID == 0 && e.Source.ID.IsZero() {
		return 0
	}
	return size + 1
}

// maxInline is the largest current value that also stays on the local disk.
const maxInline = 512

// Inline reports whether a record is kept whole in the local store, so that it
// is never fetched.
func Inline(e *backends.Event) bool { return e.Kind != backends.Put || ValueSize(e) <= maxInline+1 }

// Erasure removes uploaded history of one key: the events from First to Last,
// which are the oldest that it has.
type Erasure struct {
	First, Last hlc.Timestamp
	// Before is above Last, and not above any event that stays.
	Before hlc.Timestamp
}

// Storage is what a store and its Remote know of the storage above them.
type Storage struct {
	KeyExpr, StripPrefix string
	History, ReadOnly    bool
	// FormatEncoding and ParseEncoding convert to and from Zenoh's text form.
	FormatEncoding func(backends.Encoding) string
	ParseEncoding  func(string) backends.Encoding
}

// Strip returns key without the prefix, which leaves nothing of the prefix
// itself. It fails for a key that lies elsewhere.
func (s *Storage) Strip(key string) (rest string, ok bool) {
	switch s.StripPrefix {
	case "":
		return key, true
	case key:
		return "", true
	}
	return strings.CutPrefix(key, s.StripPrefix+"/")
}

// Unstrip is the inverse of Strip.
func (s *Storage) Unstrip(rest string) string {
	if s.StripPrefix == "" || rest == "" {
		return s.StripPrefix + rest
	}
	return s.StripPrefix + "/" + rest
}

// Deadline bounds one request that moves size bytes.
func Deadline(ctx context.Context, size int) (context.Context, context.CancelFunc) {
	const patience, slowestBytesPerSecond = time.Minute, 32 << 10
	return context.WithTimeout(ctx, patience+time.Duration(size/slowestBytesPerSecond)*time.Second)
}
