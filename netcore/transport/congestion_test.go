package transport

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore/wire"
)

// fill sends until a message fails, and returns how many did not.
func fill(t *Transport, next func(i int) wire.Message) (accepted int, err error) {
	for ; ; accepted++ {
		if err := t.Send(next(accepted), nil); err != nil {
			return accepted, err
		}
	}
}

func kilobyte(i int) wire.Message { return numbered(i, 1000, 0) }

func TestASlowReaderLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, router, up := newNetwork(t).pair()
		count := 0
		router.handle(func(wire.Message, *Flusher) { count++; time.Sleep(3 * time.Millisecond) })
		start := time.Now()
		for i := range 10_000 {
			must.Pass(t, up.Send(kilobyte(i), nil))
		}
		if took := time.Since(start); took < 25*time.Second {
			t.Errorf("the sender was not slowed: it took %v", took)
		}
		must.Pass(t, client.Close())
		must.Pass(t, router.Close())
		if count != 10_000 {
			t.Errorf("%d arrived", count)
		}
	})
}

func TestAStalledReaderDelaysItsSenderOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		reader, sender := n.node("reader", wire.Peer), n.node("", wire.Router)
		up := sender.mustDial("reader")
		reader.pause()
		start := time.Now()
		accepted, err := fill(up, kilobyte)
		if !errors.Is(err, ErrDropped) || time.Since(start) != 2*time.Second || accepted > 1500 {
			t.Fatalf("%v after %d messages and %v", err, accepted, time.Since(start))
		}
		dropped := uint64(1)
		for i := range 1000 {
			if up.Send(kilobyte(i), nil) != nil {
				dropped++
			}
		}
		must.Pass(t, up.Send(&wire.Declare{Kind: wire.DeclareFinal}, nil))
		if got := sender.Stats().Dropped; time.Since(start) != 2*time.Second || got != (Drops{Stalled: 1001}) || dropped != 1001 {
			t.Errorf("%+v after %v", got, time.Since(start))
		}

		time.Sleep(time.Minute) // it is held up for six leases
		reader.resume()
		reader.received()
		must.Pass(t, up.Send(kilobyte(0), nil))
		if got, _, ends := reader.seen(); len(got) != accepted+2 || len(ends) != 0 {
			t.Errorf("%d of %d arrived; ends: %v", len(got), accepted+2, ends)
		}
	})
}

func TestAStallAtTheEndOfAChainCostsTheFeedersNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		client, near, far, frozen := n.node("", wire.Client), n.node("near", wire.Router), n.node("far", wire.Router), n.node("frozen", wire.Client)
		up, across, down := client.mustDial("near"), near.mustDial("far"), far.mustDial("frozen")
		near.handle(func(m wire.Message, f *Flusher) { _ = across.Send(m, f) })
		far.handle(func(m wire.Message, f *Flusher) { _ = down.Send(m, f) })
		frozen.pause()
		for i := range 10_000 {
			must.Pass(t, up.Send(kilobyte(i), nil))
		}
		far.received()
		if got := far.Stats(); got.ReceivedMessages != 10_000 || got.Dropped.Stalled == 0 {
			t.Errorf("%+v", got)
		}
	})
}

func TestOthersAreFlushedBeforeASenderWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		stalled, healthy, sender := n.node("stalled", wire.Peer), n.node("healthy", wire.Peer), n.node("", wire.Peer)
		toStalled, toHealthy := sender.mustDial("stalled"), sender.mustDial("healthy")
		stalled.pause()
		go func() {
			var f Flusher
			_ = toHealthy.Send(kilobyte(0), &f)
			for toStalled.Send(kilobyte(0), &f) == nil {
			}
		}()
		if got := healthy.received(); len(got) != 1 {
			t.Errorf("%d messages reached the healthy node at once", len(got))
		}
		time.Sleep(3 * time.Second)
	})
}

func TestRepliesThatLostOneEndInAnError(t *testing.T) {
	for name, size := range map[string]int{"small": 1000, "fragmented": 3 << 20} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, router, up := newNetwork(t).pair()
				reply := func(int) wire.Message { return &wire.Response{ID: 7, Sample: wire.Sample{Payload: make([]byte, size)}} }
				router.pause()
				must.Pass(t, up.Send(&wire.Response{ID: 8}, nil))
				accepted, _ := fill(up, reply)
				router.resume()
				router.received()
				if err := up.Send(reply(0), nil); !errors.Is(err, ErrDropped) {
					t.Errorf("a reply after the gap: %v", err)
				}
				must.Pass(t, up.Send(&wire.ResponseFinal{ID: 8}, nil))
				must.Pass(t, up.Send(&wire.ResponseFinal{ID: 7}, nil))
				must.Pass(t, up.Send(reply(0), nil)) // the id may be used again

				got := router.received()
				if len(got) != accepted+5 {
					t.Fatalf("got %d messages, want %d", len(got), accepted+5)
				}
				failure := got[accepted+2].(*wire.Response)
				if !failure.Error || failure.ID != 7 || !strings.Contains(string(failure.Sample.Payload), "not reading") ||
					!same(got[accepted+3], &wire.ResponseFinal{ID: 7}) || !same(got[accepted+4], reply(0)) {
					t.Errorf("the stream ended with %+v", failure)
				}
			})
		})
	}
}

func TestAWaitCanBeCanceled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, router, up := newNetwork(t).pair()
		router.pause()
		must.Pass(t, up.Send(kilobyte(0), nil))
		cancel := make(chan struct{})
		time.AfterFunc(time.Second, func() { close(cancel) })
		if err := up.SendUntil(numbered(0, 8<<20, 0), nil, cancel); !errors.Is(err, ErrCanceled) {
			t.Fatal(err)
		}
		router.resume()
		must.Pass(t, up.Send(numbered(1, 100_000, 0), nil))
		if got := router.received(); len(got) != 2 || !same(got[1], numbered(1, 100_000, 0)) {
			t.Errorf("got %d messages", len(got))
		}
		if client.Stats().Dropped.Canceled != 1 || router.Stats().Dropped.Incomplete != 1 {
			t.Errorf("%+v, %+v", client.Stats(), router.Stats())
		}
	})
}

func TestUnreadDeclarationsCloseTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, router, up := newNetwork(t).pair()
		router.pause()
		d := &wire.Declare{QoS: wire.ControlQoS, Kind: wire.DeclareToken, Key: wire.Key{Suffix: strings.Repeat("k", 60_000)}}
		start := time.Now()
		accepted, err := fill(up, func(int) wire.Message { return d })
		if !errors.Is(err, ErrClosed) || accepted < 1000 || accepted > 1200 || time.Since(start) != 0 {
			t.Errorf("%v after %d declarations and %v", err, accepted, time.Since(start))
		}
		if _, _, ends := client.seen(); len(ends) != 1 || !errors.Is(ends[0], errBacklog) {
			t.Errorf("ends: %v", ends)
		}
	})
}

func TestCloseGivesUpOnAStalledReaderAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, router, up := newNetwork(t).pair()
		router.pause()
		for i := range 400 {
			must.Pass(t, up.Send(kilobyte(i), nil))
		}
		start := time.Now()
		if err := client.Close(); !errors.Is(err, ErrDropped) || time.Since(start) != 10*time.Second || client.Stats().Dropped.Closed == 0 {
			t.Errorf("%v after %v: %+v", err, time.Since(start), client.Stats())
		}
		if err := up.Send(kilobyte(0), nil); !errors.Is(err, ErrClosed) {
			t.Errorf("got %v", err)
		}
	})
}
