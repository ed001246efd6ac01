package transport

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func (n *node) tryDial(name string) error {
	_, err := n.Dial(context.Background(), "mem/"+name)
	return err
}

func TestIdleLinksStayUpAndSilentOnesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		router := n.node("router", wire.Router)
		n.node("", wire.Client, func(c *Config) { c.Lease, c.KeepAlives = time.Second, 2 }).mustDial("router")
		n.raw("router", 1)
		time.Sleep(9900 * time.Millisecond)
		if _, _, ends := router.seen(); len(ends) != 0 {
			t.Fatalf("before the lease: %v", ends)
		}
		time.Sleep(1400 * time.Millisecond)
		if _, _, ends := router.seen(); len(ends) != 1 || !errors.Is(ends[0], ErrExpired) {
			t.Fatalf("after the lease: %v", ends)
		}
		time.Sleep(time.Hour)
		if _, _, ends := router.seen(); len(ends) != 1 {
			t.Errorf("the idle link ended: %v", ends)
		}
	})
}

func TestBadInputClosesOnlyItsLink(t *testing.T) {
	piece := func(sn uint32, first bool, data []byte) []byte {
		header := wire.Fragment{Frame: wire.Frame{Priority: wire.Data, SN: sn}, More: true, First: first}
		return append(header.Append(nil), data...)
	}
	for cause, batches := range map[string][][]byte{
		"ends too early":        {frame(0, numbered(0, 10, 0))[:12]},
		"unexpected message id": {{0x10}},
		"over the agreed 1024":  {make([]byte, 1025)},
		"agreed resolution":     {frame(1<<28, numbered(0, 10, 0))},
		"over 2000 bytes":       {piece(0, true, wire.Append(nil, numbered(0, 1<<20, 0))[:50])},
		"is too large":          {piece(0, true, make([]byte, 900)), piece(1, false, make([]byte, 900)), piece(2, false, make([]byte, 900))},
	} {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t)
			_, router, up := n.pair(func(c *Config) { c.MaxMessageSize = 2000 })
			bad := n.raw("router", 1)
			for _, b := range batches {
				bad.batch(b)
			}
			must.Pass(t, up.Send(kilobyte(0), nil))
			got, _, ends := router.seen()
			if len(got) != 1 || len(ends) != 1 {
				t.Fatalf("%s: %d messages, ends %v", cause, len(got), ends)
			}
			wantError(t, ends[0], cause)
			wantError(t, up.Send(numbered(0, 2000, 0), nil), "over the limit of 2000")
		})
	}
}

func TestFragmentsWithoutMarkersAndGaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		router := n.node("router", wire.Router)
		old, whole := n.raw("router", 0), wire.Append(nil, numbered(1, 1500, 0))
		piece := func(sn uint32, more bool, data []byte) {
			old.batch((&wire.Fragment{Frame: wire.Frame{Reliable: true, Priority: wire.Data, SN: sn}, More: more}).Append(nil), data)
		}
		piece(1<<28-4, true, whole[:700]) // abandoned, as the gap shows
		piece(1<<28-1, true, whole[:700])
		piece(0, false, whole[700:])
		old.batch(wire.AppendKeepAlive(nil), frame(2, numbered(2, 5, 0)), frame(3, numbered(3, 5, 0)))
		if got := router.received(); len(got) != 3 || !same(got[0], numbered(1, 1500, 0)) || router.Stats().Dropped.Incomplete != 1 {
			t.Errorf("got %d messages, %+v", len(got), router.Stats())
		}
	})
}

func TestUnreliableLinksDiscardRepeats(t *testing.T) {
	n := newNetwork(t).node("", wire.Router)
	r := reader{transport: &Transport{manager: n.Manager}, receiver: n, terms: &terms{resolution: 0, initialSN: 126}}
	for _, sn := range []uint32{126, 126, 1, 127, 2} {
		must.Pass(t, r.batch(frame(sn, numbered(int(sn), 1, 0))))
	}
	if got := n.received(); len(got) != 3 || n.Stats().Dropped != (Drops{Stale: 2, Lost: 2}) {
		t.Errorf("got %d messages, %+v", len(got), n.Stats())
	}
}

func TestAStockNodesSkippedNumberIsNoLoss(t *testing.T) {
	n := newNetwork(t).node("", wire.Router)
	r := reader{transport: &Transport{manager: n.Manager}, receiver: n, terms: &terms{markers: true}}
	whole := wire.Fragment{Frame: wire.Frame{Reliable: true, Priority: wire.Data}, First: true}
	must.Pass(t, r.batch(wire.Append(whole.Append(nil), numbered(0, 1, 0))))
	for lost, sn := range []uint32{2, 4} {
		if must.Pass(t, r.batch(frame(sn, numbered(0, 1, 0)))); n.Stats().Dropped.Lost != uint64(lost) {
			t.Errorf("after frame %d: %+v", sn, n.Stats().Dropped)
		}
	}
}

func TestLimitsOnSessionsAndHandshakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		router := n.node("router", wire.Router, func(c *Config) { c.MaxSessions, c.MaxPending = 2, 2 })
		first := n.node("", wire.Client)
		n.rawLink("router")
		n.rawLink("router")
		start := time.Now()
		if err := first.tryDial("router"); err == nil || time.Since(start) != 0 {
			t.Errorf("past the pending limit: %v after %v", err, time.Since(start))
		}
		time.Sleep(11 * time.Second) // the silent links run out of time
		// A dial returns before the router has given back its place among the pending.
		settled := func(n *node) *node {
			synctest.Wait()
			return n
		}
		up := first.mustDial("router")
		if again := settled(first).mustDial("router"); again != up || !up.Peer().Varve || up.Peer().Mode != wire.Router {
			t.Errorf("a second dial gave %+v", again.Peer())
		}
		wantError(t, settled(n.nodeWithID(first.identity.ID, "", wire.Client)).tryDial("router"), "too many links")
		settled(n.node("", wire.Client)).mustDial("router")
		wantError(t, settled(n.node("", wire.Client)).tryDial("router"), "too many sessions")
		if err := settled(router).tryDial("router"); !errors.Is(err, ErrSelf) {
			t.Errorf("got %v", err)
		}

		synctest.Wait()
		other := n.rawLink("router")
		must.Pass(t, other.send(&wire.Init{Version: 8, ID: hlc.ID{99}, Mode: wire.Client, BatchSize: 1024}))
		wantError(t, other.receive(new(wire.Init)), "invalid")
	})
}

func TestTwoNodesThatDialEachOtherKeepOneLink(t *testing.T) {
	for range 200 {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t)
			a, b := n.node("a", wire.Peer), n.node("b", wire.Peer)
			var wg sync.WaitGroup
			wg.Go(func() { _ = a.tryDial("b") })
			wg.Go(func() { _ = b.tryDial("a") })
			wg.Wait()
			for _, side := range []*node{a, b} {
				if _, opened, ends := side.seen(); len(opened) != 1 || len(ends) != 0 {
					t.Fatalf("%d opened, ends %v", len(opened), ends)
				}
			}
		})
	}
}

func TestConnectRetriesAndRedials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		peer := n.node("", wire.Peer)
		must.Pass(t, peer.Connect(context.Background(), []string{"mem/late"}, DefaultConnectPolicy(wire.Peer)))
		time.Sleep(8 * time.Second) // tries at about 0, 1, 3 and 7 s; the next is at about 11
		late := n.node("late", wire.Router)
		for _, step := range []struct {
			wait time.Duration
			cut  bool
			want int
		}{{1500 * time.Millisecond, false, 0}, {5 * time.Second, false, 1}, {0, true, 2}, {0, true, 2}, {time.Second, false, 3}} {
			if time.Sleep(step.wait); step.cut {
				n.Cut("late")
				time.Sleep(redialPause)
			}
			if _, opened, _ := late.seen(); len(opened) != step.want {
				t.Fatalf("%+v: %d sessions so far", step, len(opened))
			}
		}
	})
}

func TestAClientKeepsOneOfItsEndpoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		client, endpoints, policy := n.node("", wire.Client), []string{"mem/none", "mem/a", "mem/b"}, DefaultConnectPolicy(wire.Client)
		wantError(t, client.Connect(context.Background(), endpoints, policy), "mem/b: connection refused")
		policy.Timeout = 5 * time.Second
		start := time.Now()
		if err := client.Connect(context.Background(), endpoints, policy); err == nil || time.Since(start) != policy.Timeout {
			t.Errorf("%v after %v", err, time.Since(start))
		}

		a, b := n.node("a", wire.Router), n.node("b", wire.Router)
		must.Pass(t, client.Connect(context.Background(), endpoints, policy))
		time.Sleep(time.Minute)
		if a.Stats().Sessions != 1 || b.Stats().Sessions != 0 {
			t.Fatal("the client is not with its first router alone")
		}
		must.Pass(t, a.Close())
		time.Sleep(redialPause)
		if _, _, ends := client.seen(); len(ends) != 1 || ends[0] != nil || b.Stats().Sessions != 1 {
			t.Errorf("ends %v, %+v", ends, b.Stats())
		}
	})
}

func TestMultilinkSteersAndSurvivesALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		twoLinks := func(c *Config) { c.MaxLinks = 2 }
		client, router, up := n.pair(twoLinks)
		must.Pass(t, router.Listen(context.Background(), []string{"mem/fast?prio=1-2"}, DefaultListenPolicy()))
		wantError(t, client.tryDial("fast?prio=1-3"), "no reason given")
		wantError(t, n.nodeWithID(client.identity.ID, "", wire.Client, twoLinks).tryDial("fast"), "too many links")
		if client.mustDial("fast") != up || len(up.Links()) != 2 {
			t.Fatalf("links: %v", up.Links())
		}

		urgent := wire.QoS(0).WithPriority(wire.RealTime)
		must.Pass(t, up.Send(&wire.Response{ID: 1, QoS: urgent}, nil))
		must.Pass(t, up.Send(&wire.Response{ID: 2}, nil))
		router.received()
		n.Cut("fast")
		router.received()
		must.Pass(t, up.Send(&wire.ResponseFinal{ID: 2}, nil))
		router.received()
		must.Pass(t, up.Send(&wire.ResponseFinal{ID: 1, QoS: urgent}, nil))
		got, opened, ends := router.seen()
		if len(got) != 5 || len(opened) != 1 || len(ends) != 0 {
			t.Fatalf("%d messages, %d sessions, ends %v", len(got), len(opened), ends)
		}
		if failure := got[3].(*wire.Response); !failure.Error || failure.ID != 1 {
			t.Errorf("the replies on the lost link ended with %+v", failure)
		}
	})
}

type expiringLink struct {
	link.Link
	at time.Time
}

func (l expiringLink) Info() link.Info {
	info := l.Link.Info()
	info.Expires = l.at
	return info
}

func TestALinkEndsWithItsCertificate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.node("router", wire.Router)
		client, l := n.node("", wire.Client), expiringLink{n.rawLink("router").link, time.Now().Add(time.Hour)}
		h := &handshake{manager: client.Manager, link: l, input: newInput(l, l.Info())}
		c, _, _, err := h.dial(t.Context(), affinity{})
		must.Pass(t, errors.Join(err, c.transport.open()))
		c.transport.run(c)
		if late := time.Since(l.at); late < 0 || late > 2*time.Second {
			t.Errorf("it ended %v after the certificate", late)
		}
		wantError(t, c.transport.err, "its certificate expired")
	})
}

func TestABusyClassStaysOnItsLinkUntilItPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		client, router, up := n.pair(func(c *Config) { c.MaxLinks = 2 })
		must.Pass(t, router.Listen(context.Background(), []string{"mem/data?prio=5"}, DefaultListenPolicy()))
		route := func() string { return up.routes[classOf(wire.Data, true)].Load().info.Remote }
		for i := range 100 {
			must.Pass(t, up.Send(kilobyte(i), nil))
			client.mustDial("data")
			if time.Sleep(100 * time.Millisecond); route() != "mem/router" {
				t.Fatalf("it moved after message %d", i)
			}
		}
		if time.Sleep(3 * time.Second); route() != "mem/data" {
			t.Error("it did not move")
		}
	})
}
