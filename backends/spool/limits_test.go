package spool

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/internal/must"
)

// silent is a service that never answers.
type silent struct{ Remote }

func (silent) Prepare(ctx context.Context, _ bool) error {
	<-ctx.Done()
	return ctx.Err()
}

// expectOutage requires that call gives up on a silent service after just that wait.
func expectOutage(t *testing.T, wait time.Duration, call func(*Store) error) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		if err := call(&Store{remote: silent{}, local: memory.Open(), alive: t.Context()}); !Unreachable(err) || time.Since(start) != wait {
			t.Errorf("%v after %v, want an outage after %v", err, time.Since(start), wait)
		}
	})
}

func TestAReadWaitsForTheServiceByItsSize(t *testing.T) {
	for size, wait := range map[int]time.Duration{128<<10 - 1: 8 * time.Second, 128 << 10: 9 * time.Second, 1 << 20: 16 * time.Second} {
		expectOutage(t, wait, func(s *Store) error {
			return s.fetch(size, func(ctx context.Context, _ *Catalog) error { return s.remote.Prepare(ctx, false) })
		})
	}
}

func TestAStartWithAnEmptyDiskWaitsOnlySoLong(t *testing.T) {
	expectOutage(t, 20*time.Second, func(s *Store) error { return s.connect(s.alive, identity{}) })
}

func TestARestoreRunsOnlySoFarAheadOfAnOutage(t *testing.T) {
	expectOutage(t, time.Minute, func(s *Store) error {
		s.lease.restoring.Store(true)
		s.state.failure, s.state.end.bytes = backends.ErrUnavailable, 64<<20
		loader := s.Load(s.alive)
		must.Pass(t, loader.catchUp(loadBacklog))
		s.state.end.bytes++
		_, err := loader.Begin()
		return err
	})
}
