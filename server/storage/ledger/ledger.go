// Package ledger applies the merge rule to a store. With each change it keeps,
// in the same commit, what replicas compare: fingerprints by time, and a log
// of the keys that changed in each second. It also moves the horizons of
// retention. It starts no goroutine and reads no clock.
//
// One goroutine at a time calls the methods that write: Apply, Merge, Sweep,
// Maintain, Collect and SetState. The others are safe at any time.
package ledger

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/fault"
	"github.com/varve-io/varve/server/storage/merge"
)

// The first byte of an index key says what the entry is.
const (
	logSpace      = 'l' // second, block number → keys
	progressSpace = 'm' // horizon → how far the data below it is gone
	refusalSpace  = 'r' // key, timestamp → the head of an event that is too large
	settingsSpace = 'o' // → what the store was last opened with
	sweepSpace    = 'p' // expression → present while its keys are being rewritten
	stateSpace    = 's' // name → the caller's bytes
	tallySpace    = 't' // level, place → tally
)

// ErrBelowHorizon reports an event so old that the storage can no longer tell
// whether it was deleted.
var ErrBelowHorizon = fault.Invalid.Errorf("the timestamp is below the storage's horizon")

// Settings say what a ledger keeps.
type Settings struct {
	KeyExpr     string
	StripPrefix string
	// History keeps every event, not only each key's newest.
	History bool
	// PurgeOnDelete makes every delete a purge.
	PurgeOnDelete bool
	// MaxAge and MaxSize bound superseded versions. Zero is no bound.
	MaxAge  time.Duration
	MaxSize int64
	// TTL bounds everything, counted from each key's own newest event.
	TTL time.Duration
	// Replication, if set, keeps zenohd's fingerprints too.
	Replication *alignment.Settings
	// InMemory says that a read of the store costs too little to need a cache.
	InMemory bool
}

// Ledger is one storage's data.
type Ledger struct {
	store       backends.Store
	settings    Settings
	replicaID   hlc.ID
	latestUntil hlc.Time // see stored
	wildcards   merge.Wildcards
	removals    removals
	horizons    atomic.Pointer[backends.Horizons]
	ceiling     atomic.Uint64 // an hlc.Time
	delivery    delivery
	fence       atomic.Uint64 // see Fence
	refusals    refusals

	// The rest belongs to the writer.
	writer
	sweeps  sweepQueue
	groups  grouper
	pruned  [passCount]logPlace
	pruning stretch
	untidy  map[uint64]uint64 // second → the next of its log blocks to tidy
	stale   bool              // a commit failed, so memory may be ahead of the store
}

// Open reads the ledger in store. It rebuilds the index if there is none or
// the settings need another, and refuses settings that would hide data.
func Open(store backends.Store, settings Settings) (*Ledger, error) {
	l := &Ledger{store: store, settings: settings, untidy: map[uint64]uint64{}}
	l.writer = newWriter(l)
	if err := l.load(); err != nil {
		return nil, err
	}
	if err := l.adoptSettings(); err != nil {
		return nil, err
	}
	// A sweep that meets a full disk or damage was never acknowledged. It is left
	// to Maintain, so that the rest is served.
	if err := l.finishSweeps(); err != nil && !errors.Is(err, backends.ErrFull) && !errors.Is(err, backends.ErrCorrupt) {
		return nil, err
	}
	return l, nil
}

// load reads into memory what the ledger keeps there.
func (l *Ledger) load() error {
	clear(l.cache)
	l.heads.reset()
	return l.Read(func(s *Snapshot) error {
		horizons, err := s.Horizons()
		if err != nil {
			return err
		}
		l.horizons.Store(&horizons)
		// Readers go on meanwhile, and must never find the index empty.
		var marks merge.Wildcards
		if err := loadMarks(s, &marks); err != nil {
			return err
		}
		l.wildcards.Take(&marks)
		l.removals.end()
		return errors.Join(l.loadSweeps(s), l.loadProgress(s), l.loadCeiling(s), l.loadFence(s), l.loadRefusals(s))
	})
}

// Settings returns what the ledger was opened with.
func (l *Ledger) Settings() *Settings { return &l.settings }

// ReplicaID names this copy of the data. It is drawn when the index is created.
func (l *Ledger) ReplicaID() hlc.ID { return l.replicaID }

// Horizons returns the times below which data was dropped.
func (l *Ledger) Horizons() backends.Horizons { return *l.horizons.Load() }

// floor is the time below which no event is taken.
func (l *Ledger) floor() hlc.Time {
	h := l.horizons.Load()
	return max(h.Expiry, h.Tombstones)
}

// Expiry returns the time before which everything has expired at now.
func (l *Ledger) Expiry(now hlc.Time) hlc.Time {
	if l.settings.TTL == 0 {
		return 0
	}
	return now.Add(-l.settings.TTL)
}

// Admit reports why e would not be kept although it has not expired at now.
func (l *Ledger) Admit(e *backends.Event, now hlc.Time) error {
	if err := l.store.Admit(e); err != nil {
		return err
	}
	if at, floor := e.Origin().Time, max(l.floor(), hlc.Time(l.fence.Load())); at < floor && at >= l.Expiry(now) {
		return fmt.Errorf("%w: deletes before %s were forgotten, so %q at %s could revive one",
			ErrBelowHorizon, floor.UTC().Format(time.RFC3339), e.Key, at.UTC().Format(time.RFC3339))
	}
	return nil
}

// Get returns key's record, which may be a tombstone, or nil.
func (l *Ledger) Get(key string, detail backends.Detail, scratch *backends.Scratch) (*backends.Event, error) {
	return l.store.Get(key, detail, scratch)
}

// State returns what SetState stored under name, or nothing.
func (l *Ledger) State(name string) (state []byte, err error) {
	err = l.Read(func(s *Snapshot) error {
		state, err = s.state(name)
		return err
	})
	return state, err
}

// SetState stores a little state of this replica's own. On return it is
// durable, with every earlier commit.
func (l *Ledger) SetState(name string, state []byte) error {
	return l.writeDurably(func() error {
		l.tx.SetIndex(append([]byte{stateSpace}, name...), state)
		return nil
	})
}
