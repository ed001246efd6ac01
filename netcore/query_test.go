package netcore_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
)

func TestTargets(t *testing.T) {
	simulate(t, func(n *network) {
		n.router("a1")
		far := n.router("a2", via("a1"))
		asker := n.client("c1", "a1")
		answer(n.client("c2", "a1"), "k/**", "partial")
		near := answer(n.client("c3", "a1"), "k/*", "near", complete)
		answer(far, "k/**", "far", complete)

		n.expect(ask(asker, "k/1"), "near")
		n.expect(ask(asker, "k/**"), "far")
		n.expect(ask(asker, "**"), "far", "near", "partial")
		n.expect(ask(asker, "k/1", netcore.WithTarget(netcore.All)), "far", "near", "partial")
		n.expect(ask(asker, "k/1", netcore.WithTarget(netcore.AllComplete)), "far", "near")
		n.expect(ask(asker, "other"))
		must.Do(near.Close())
		n.expect(ask(asker, "k/1"), "far")
	})
}

func TestConsolidation(t *testing.T) {
	simulate(t, func(n *network) {
		must.Get(n.router("a1").Queryable("k/*", func(q *netcore.Query) {
			for _, text := range []string{"b2", "a2", "a1", "a3", "b2"} {
				stamp := hlc.Timestamp{Time: hlc.Time(text[1]), ID: hlc.ID{1}}
				must.Do(q.Reply(&netcore.Sample{Key: "k/" + text[:1], Payload: []byte(text), Timestamp: stamp}))
			}
			if q.Reply(&netcore.Sample{Key: "elsewhere"}) == nil {
				n.Error("replied outside the query's key")
			}
		}))
		asker := n.client("c1", "a1")
		get := func(selector string, mode netcore.Consolidation) (got []string) {
			for reply, err := range asker.Get(n.Context(), selector, netcore.WithConsolidation(mode)) {
				got = append(got, string(must.Get(reply, err).Payload))
			}
			return got
		}
		n.expect(get("k/*", netcore.ConsolidateNone), "b2", "a2", "a1", "a3", "b2")
		n.expect(get("k/*", netcore.ConsolidateMonotonic), "b2", "a2", "a3", "b2")
		n.expect(get("k/*", netcore.ConsolidateAuto), "b2", "a3")
		n.expect(get("k/*?_time=[..]", netcore.ConsolidateAuto), "b2", "a2", "a1", "a3", "b2")
	})
}

func TestTimeoutIsAnErrorAndStopsTheWork(t *testing.T) {
	simulate(t, func(n *network) {
		n.router("a1")
		held := hold(n.client("c2", "a1"), "k")
		start := time.Now()
		var errs []error
		for _, err := range n.client("c1", "a1").Get(n.Context(), "k", netcore.WithTimeout(3*time.Second)) {
			errs = append(errs, err)
		}
		if len(errs) == 0 || !errors.Is(errs[0], netcore.ErrTimeout) || time.Since(start) != 3*time.Second {
			n.Errorf("got %v after %v", errs, time.Since(start))
		}
		q := <-held
		if <-q.Context().Done(); q.Reply(&netcore.Sample{Key: "k"}) == nil {
			n.Error("a late reply was taken")
		}
	})
}

func TestStreamThatMakesProgressDoesNotTimeOut(t *testing.T) {
	simulate(t, func(n *network) {
		n.router("a1")
		held := hold(n.router("a2", via("a1")), "k")
		go func() {
			q := <-held
			for i := range 5 {
				time.Sleep(9 * time.Second)
				must.Do(q.Reply(&netcore.Sample{Key: "k", Payload: fmt.Append(nil, i)}))
			}
		}()
		got := ask(n.client("c1", "a1"), "k", netcore.WithIdleTimeout(10*time.Second))
		n.expect(got[:6], "0", "1", "2", "3", "4", "error: Timeout")
	})
}

func TestLeavingTheLoopCancelsTheQuery(t *testing.T) {
	simulate(t, func(n *network) {
		n.router("a1")
		stopped := make(chan error)
		must.Get(n.router("a2", via("a1")).Queryable("k", func(q *netcore.Query) {
			q = q.Keep()
			go func() {
				var err error
				for err == nil {
					err = q.Reply(&netcore.Sample{Key: "k", Payload: make([]byte, 1000)})
				}
				stopped <- err
			}()
		}))
		asker := n.client("c1", "a1")
		for range asker.Get(n.Context(), "k", netcore.WithConsolidation(netcore.ConsolidateNone)) {
			synctest.Wait() // until every buffer on the way is full
			break
		}
		if err := <-stopped; !errors.Is(err, netcore.ErrAskerGone) {
			n.Errorf("the queryable was told %v", err)
		}
	})
}

func TestLostBranchIsAnError(t *testing.T) {
	simulate(t, func(n *network) {
		n.router("a1")
		victim := n.client("c2", "a1")
		held := hold(victim, "k")
		answer(n.client("c3", "a1"), "k", "survivor")
		go func() { <-held; must.Do(victim.Close()) }()
		n.expect(ask(n.client("c1", "a1"), "k"), "error: the link to c2 was lost before it finished answering", "survivor")
	})
}

func TestClientWithoutRouterReportsIt(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1")
		s := n.client("c1", "a1")
		must.Do(router.Close())
		n.expect(ask(s, "k"), "error: "+netcore.ErrNotConnected.Error())
		if err := s.Put("k", nil); !errors.Is(err, netcore.ErrNotConnected) {
			n.Errorf("put: %v", err)
		}
		var last error
		for _, last = range s.Liveliness().Get(n.Context(), "k") {
		}
		if !errors.Is(last, netcore.ErrNotConnected) {
			n.Errorf("liveliness: %v", last)
		}
	})
}

func TestGetFuncEndsOnceWhateverEndsIt(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1")
		hold(router, "k")
		var events log
		start := func(ctx context.Context, s *netcore.Session) {
			must.Do(s.GetFunc(ctx, "k", func(_ *netcore.Reply, err error) bool { events.add("%v", err); return true }, func() { events.add("done") }))
		}
		ctx, cancel := context.WithCancel(n.Context())
		start(ctx, router)
		cancel()
		n.expect(events.take(), "context canceled", "done")

		s := router.Node().Session()
		start(n.Context(), s)
		must.Do(s.Close())
		n.expect(events.take(), netcore.ErrClosed.Error(), "done")
		pass(time.Minute)
		n.expect(events.take())
	})
}

func TestPendingQueriesAreLimited(t *testing.T) {
	simulate(t, func(n *network) {
		held := hold(n.router("a1", func(c *netcore.Config) { c.Limits.PendingQueries = 2 }), "k")
		s := n.client("c1", "a1")
		for range 2 {
			must.Do(s.GetFunc(n.Context(), "k", func(*netcore.Reply, error) bool { return true }, nil))
		}
		n.expect(ask(s, "k"), "error: too many queries: 2 from this session are still open")
		(<-held).Finish()
		n.expect(ask(s, "other"))
	})
}

func TestInterceptComesBeforeRouting(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1")
		answer(router, "k", "queryable")
		router.Node().Intercept(func(q *netcore.Query) bool {
			return q.Parameters == "take" && q.Reply(&netcore.Sample{Key: q.Key, Payload: []byte("from " + q.From.ID.String())}) == nil
		})
		s := n.client("c1", "a1")
		n.expect(ask(s, "k"), "queryable")
		n.expect(ask(s, "k?take"), "from c1")
		n.expect(ask(router, "nobody?take"), "from a1")
	})
}
