package storage

import (
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/server/storage/ledger"
)

type counters struct {
	merged, dropped, syncs, queries, failedQueries atomic.Uint64
	lastError                                      atomic.Pointer[string]
}

// Status is a storage's state. Its counters start at zero with the process.
type Status struct {
	Name      string `json:"name"`
	KeyExpr   string `json:"key_expr"`
	ReplicaID hlc.ID `json:"replica_id"`
	Complete  bool   `json:"complete"`
	History   bool   `json:"history"`

	Keys          int64 `json:"keys"`
	Tombstones    int64 `json:"tombstones"`
	HistoryEvents int64 `json:"history_events"`
	HistoryBytes  int64 `json:"history_bytes"`
	// HistorySince is the history horizon, if retention has moved it.
	HistorySince time.Time `json:"history_since,omitzero"`

	// Queued events wait to be merged. Merged ones include repeats and those
	// that a newer event had superseded. Dropped ones were refused or failed.
	Queued        int    `json:"queued"`
	Merged        uint64 `json:"merged"`
	Dropped       uint64 `json:"dropped"`
	Syncs         uint64 `json:"syncs"`
	Queries       uint64 `json:"queries"`
	FailedQueries uint64 `json:"failed_queries"`
	// LastError is the cause of the last drop or failure of the volume.
	LastError string `json:"last_error,omitempty"`
}

// Status reports the storage's state without scanning it.
func (s *Storage) Status() Status {
	c := &s.counters
	status := Status{
		Name: s.config.Name, KeyExpr: s.config.KeyExpr, ReplicaID: s.ledger.ReplicaID(),
		Complete: s.config.Complete, History: s.config.History,
		Queued: s.queue.length(), Merged: c.merged.Load(), Dropped: c.dropped.Load(), Syncs: c.syncs.Load(),
		Queries: c.queries.Load(), FailedQueries: c.failedQueries.Load(),
	}
	if horizon := s.ledger.Horizons().History; horizon > 0 {
		status.HistorySince = horizon.UTC()
	}
	if cause := c.lastError.Load(); cause != nil {
		status.LastError = *cause
	}
	if err := s.Read(func(snapshot *ledger.Snapshot) error {
		totals, err := snapshot.Totals()
		status.Keys, status.Tombstones = totals.Values, totals.Tombstones
		status.HistoryEvents, status.HistoryBytes = totals.HistoryEvents, totals.HistoryBytes
		return err
	}); err != nil {
		status.LastError = err.Error()
	}
	return status
}
