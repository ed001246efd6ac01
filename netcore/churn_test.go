package netcore_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
)

// While links break and queryables come and go, each get ends exactly once, and
// one that ends cleanly has whole answers only.
func TestQueriesUnderChurn(t *testing.T) {
	simulate(t, func(n *network) {
		quick := func(c *netcore.Config) { c.ConnectRetry.InitialPeriod = 10 * time.Millisecond }
		sessions := []*netcore.Session{n.router("a1"), n.router("a2", via("a1"), quick), n.router("a3", via("a1", "a2"), quick)}
		sessions = append(sessions, n.client("c1", "a2", quick), n.peer("b1", via("a1", "a3"), quick))
		const parts = 3
		respond := func(q *netcore.Query) {
			q = q.Keep()
			go func() {
				defer q.Finish()
				for range parts {
					time.Sleep(time.Millisecond)
					_ = q.Reply(&netcore.Sample{Key: "k"})
				}
			}()
		}
		var workers sync.WaitGroup
		var open, answered atomic.Int64
		for i, s := range sessions {
			workers.Go(func() {
				rng := rand.New(rand.NewPCG(uint64(i), 0))
				for range 300 {
					queryable := must.Get(s.Queryable("k", respond, netcore.WithGroup(rng.Uint64N(3), 0)))
					ctx, cancel := context.WithTimeout(n.Context(), time.Duration(1+rng.IntN(20))*time.Millisecond)
					replies, failed := 0, false
					open.Add(1)
					must.Do(s.GetFunc(ctx, "k", func(_ *netcore.Reply, err error) bool {
						replies, failed = replies+1, failed || err != nil
						return true
					}, func() {
						if open.Add(-1); !failed && replies%parts != 0 {
							n.Errorf("a clean answer of %d replies", replies)
						} else if !failed {
							answered.Add(1)
						}
						cancel()
					}, netcore.WithConsolidation(netcore.ConsolidateNone), netcore.WithTimeout(time.Duration(1+rng.IntN(20))*time.Millisecond)))
					if time.Sleep(time.Millisecond); rng.IntN(100) == 0 {
						n.links.Cut([]string{"a1", "a2", "a3"}[rng.IntN(3)])
					}
					must.Do(queryable.Close())
				}
			})
		}
		workers.Wait()
		pass(time.Minute)
		if open.Load() != 0 || answered.Load() < 100 {
			n.Errorf("%d gets are open, and %d were answered", open.Load(), answered.Load())
		}
		for _, s := range sessions {
			if stats := s.Node().Stats(); stats.Queryables != 0 {
				n.Errorf("%v still lists a queryable", s.ID())
			}
		}
	})
}
