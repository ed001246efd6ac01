// Package storage is a subscriber and a queryable over one volume.
//
// Samples wait in a bounded queue. One goroutine merges them into the ledger a
// batch at a time, and another syncs, so that one sync answers every writer
// that waits while the next batch is being merged.
package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/varve-io/varve/alignment"
	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/advanced"
	"github.com/varve-io/varve/server/storage/ledger"
)

// Config describes a storage, apart from its volume.
type Config struct {
	Name        string
	KeyExpr     string
	StripPrefix string
	// Complete declares that the storage holds all that exists under KeyExpr.
	Complete bool
	// History keeps every event, not only each key's newest.
	History bool
	// PurgeOnDelete makes a delete erase the key's history too.
	PurgeOnDelete bool
	// ReadOnly refuses every write.
	ReadOnly bool
	// Remote says that reading a value may wait for an outside service.
	Remote bool
	// Volatile says that the data ends with the process.
	Volatile bool
	// MaxAge and MaxSize bound superseded versions, and TTL current values too.
	// Zero is no bound.
	MaxAge  time.Duration
	MaxSize int64
	TTL     time.Duration
	// TombstoneAge is when replication may collect a tombstone; zero is never.
	TombstoneAge time.Duration
	// Replication is nil for a storage that has no replicas.
	Replication *alignment.Settings
}

// LedgerSettings returns the part that says what is kept.
func (c *Config) LedgerSettings() ledger.Settings {
	return ledger.Settings{
		KeyExpr: c.KeyExpr, StripPrefix: c.StripPrefix, History: c.History, PurgeOnDelete: c.PurgeOnDelete,
		MaxAge: c.MaxAge, MaxSize: c.MaxSize, TTL: c.TTL, Replication: c.Replication, InMemory: c.Volatile,
	}
}

// Storage serves one key expression from one store.
type Storage struct {
	config Config
	store  backends.Store
	ledger *ledger.Ledger
	clock  *hlc.Clock
	log    *slog.Logger

	queue    queue
	syncer   syncer
	counters counters
	workers  sync.WaitGroup

	ignored    atomic.Pointer[netcore.Origin] // see Ignore
	withheld   atomic.Pointer[error]          // see Withhold
	subscriber *netcore.Subscriber
	queryable  *netcore.Queryable
	recoverer  *advanced.Recoverer // nil if read-only
	cache      *netcore.Queryable  // nil without history
	scans      chan struct{}       // a place for each query that runs on a goroutine of its own
	reading    sync.RWMutex        // held shared by every query, so that Close can wait for them
	closing    context.Context
	beginClose context.CancelCauseFunc
}

// Open starts a storage on store. From then on the storage owns the store, and
// closes it even if Open fails.
func Open(config Config, store backends.Store, clock *hlc.Clock, log *slog.Logger) (*Storage, error) {
	l, err := ledger.Open(store, config.LedgerSettings())
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	s := &Storage{
		config: config, store: store, ledger: l, clock: clock,
		log:   log.With("storage", config.Name),
		scans: make(chan struct{}, maxScans),
	}
	s.closing, s.beginClose = context.WithCancelCause(context.Background())
	s.queue.init()
	s.syncer.init()
	s.workers.Go(s.mergeLoop)
	s.workers.Go(s.syncLoop)
	return s, nil
}

// Config returns what the storage was opened with.
func (s *Storage) Config() *Config { return &s.config }

// Ledger returns the data, for reading until Close. Write through Submit or Do.
func (s *Storage) Ledger() *ledger.Ledger { return s.ledger }

// Group names the storage on the network. Replicas share it.
func (s *Storage) Group() uint64 {
	if r := s.config.Replication; r != nil {
		return r.ConfigFingerprint(s.config.KeyExpr, s.config.StripPrefix)
	}
	id := s.ledger.ReplicaID()
	return xxh3.Hash(id[:])
}

// Attach declares the storage's subscriber and queryable.
func (s *Storage) Attach(session *netcore.Session) (err error) {
	var traits netcore.Traits
	if s.config.History {
		traits = keepsHistory
	}
	if !s.config.ReadOnly {
		if s.recoverer, err = advanced.NewRecoverer(session, s.config.KeyExpr, recovery{s}); err != nil {
			return err
		}
		if s.subscriber, err = session.Subscribe(s.config.KeyExpr, s.receive); err != nil {
			return err
		}
	}
	if s.config.History {
		if s.cache, err = session.Queryable(s.config.KeyExpr+"/"+advanced.Marker+"/**", s.answerAsCache); err != nil {
			return err
		}
	}
	s.queryable, err = session.Queryable(s.config.KeyExpr, s.answer,
		netcore.WithComplete(s.config.Complete), netcore.WithGroup(s.Group(), traits))
	return err
}

// Close withdraws the storage, ends running queries with an error, stores and
// syncs all that it has received, and closes the store.
func (s *Storage) Close() (err error) {
	if s.subscriber != nil {
		err = s.subscriber.Close()
	}
	if s.queryable != nil {
		err = errors.Join(err, s.queryable.Close())
	}
	if s.recoverer != nil {
		err = errors.Join(err, s.recoverer.Close())
	}
	if s.cache != nil {
		err = errors.Join(err, s.cache.Close())
	}
	s.beginClose(errClosing)
	s.queue.close()
	s.workers.Wait()
	s.reading.Lock()
	defer s.reading.Unlock()
	if errors.Is(err, netcore.ErrClosed) {
		err = nil // the node went first
	}
	return errors.Join(err, s.store.Close())
}

func (s *Storage) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("storage %s: %w", s.config.Name, err)
}
