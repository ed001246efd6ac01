package pebble

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// reclaimPause is the least time between two reclaims. They also take no more
// than a fifth of the time.
const reclaimPause = time.Second

// reclaimer compacts when the disk is full. Only a compaction gives back the
// space of what was deleted, and only writes bring one about, so a store that
// refuses them would stay full however much retention had dropped.
type reclaimer struct {
	db  *pebble.DB
	log *slog.Logger
	// clean says that nothing was deleted since the last reclaim began.
	clean, busy atomic.Bool

	ctx     context.Context
	stop    context.CancelFunc
	mu      sync.Mutex // orders a start and close
	running sync.WaitGroup
}

func newReclaimer(db *pebble.DB, log *slog.Logger) *reclaimer {
	r := &reclaimer{db: db, log: log}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.clean.Store(db.Metrics().Total().TablesCount == 0)
	return r
}

func (r *reclaimer) start() {
	if r.clean.Load() || r.busy.Swap(true) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() == nil {
		r.running.Go(r.reclaim)
	}
}

func (r *reclaimer) reclaim() {
	defer r.busy.Store(false)
	r.clean.Store(true)
	started := time.Now()
	if err := r.compact(); err != nil && r.ctx.Err() == nil {
		r.log.Warn("not all the space of deleted data could be freed", "error", err)
	}
	select {
	case <-time.After(max(reclaimPause, 4*time.Since(started))):
	case <-r.ctx.Done():
	}
}

// compact goes from table to table, since there is little room for its output.
func (r *reclaimer) compact() error {
	flushed, err := r.db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
	case <-r.ctx.Done():
		return nil
	}
	levels, err := r.db.SSTables()
	bounds := []string{"\xff"}
	for _, table := range slices.Concat(levels...) {
		bounds = append(bounds, string(table.Smallest.UserKey))
	}
	slices.Sort(bounds)
	bounds = slices.Compact(bounds)
	for i := 1; i < len(bounds) && r.ctx.Err() == nil; i++ {
		err = cmp.Or(err, r.db.Compact(r.ctx, []byte(bounds[i-1]), []byte(bounds[i]), false))
	}
	return err
}

func (r *reclaimer) close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.running.Wait()
}
