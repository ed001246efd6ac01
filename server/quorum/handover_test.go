package quorum_test

import (
	"log/slog"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/pebble"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/server/storage"
)

func TestOwnStorageMergesAWriteOnce(t *testing.T) {
	_, stores := startGroup(t, 2, true)
	s, c := stores[0], stores[0].client
	batch := []backends.Event{{Key: "r/c"}, {Key: "r/d"}}
	for _, acks := range []int{client.Here, 1, 2} {
		before := s.Status().Merged
		must.Get(c.Put(t.Context(), "r/a", nil, acks))
		must.Get(c.Delete(t.Context(), "r/*", acks))
		must.Get(c.Purge(t.Context(), "r/a", acks))
		must.Pass(t, c.WriteBatch(t.Context(), batch, acks))
		must.Pass(t, s.Flush(t.Context()))
		if merged := s.Status().Merged - before; merged != 5 {
			t.Errorf("with acks %d, 5 events were merged as %d", acks, merged)
		}
	}
	must.Get(c.Put(t.Context(), "r/unawaited", nil, 0))
	for _, s := range stores {
		testkit.EventuallyEqual(t, 3, func() int { return len(s.own("r/**")) })
	}
}

// The query is copied once, and Pebble's batch and log each hold the record and
// its history. Its flush makes more copies, which may or may not come before the
// write returns, so the best of several attempts counts.
func TestALargeValueIsCopiedOnlyAsNeeded(t *testing.T) {
	value := make([]byte, 32<<20)
	for attempt, copies := 0, math.Inf(1); copies > 8; attempt++ {
		if attempt == 8 {
			t.Fatalf("the value was allocated %.1f times", copies)
		}
		t.Run("", func(t *testing.T) {
			n := startNode(t)
			volume := must.Get(pebble.Open(t.TempDir(), pebble.Options{Logger: slog.New(slog.DiscardHandler)}))
			n.storeOn(volume, storage.Config{KeyExpr: "r/**", Complete: true, History: true})
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			must.Get(n.client.Put(t.Context(), "r/large", value, 1))
			runtime.ReadMemStats(&after)
			copies = float64(after.TotalAlloc-before.TotalAlloc) / float64(len(value))
			t.Logf("%.1f copies", copies)
		})
	}
}

func TestAWriteThatCannotBeTheNewestIsRefused(t *testing.T) {
	n := startNode(t)
	s := n.store(storage.Config{KeyExpr: "r/**", Complete: true})
	last, ahead := put("r/last", "pinned", 0), put("r/ahead", "old", 0)
	last.Timestamp.Time, ahead.Timestamp.Time = hlc.MaxTime, n.Clock().Physical()+3600*hlc.Second
	s.plant(last, ahead)
	expectError(t, errorOf(n.client.Put(t.Context(), "r/last", nil, 1)), client.ErrInvalid, "no later")
	if ack := must.Get(n.client.Put(t.Context(), "r/ahead", nil, 1)); ack.Timestamp.Time > ahead.Timestamp.Time+hlc.Second {
		t.Errorf("another key was dragged to %v", ack.Timestamp.Time.UTC())
	}
}

func TestAWriteThatOnlyOtherReplicasTakeIsCountedAsDroppedHere(t *testing.T) {
	_, stores := startGroup(t, 3, false)
	s := stores[0]
	stall(t, &s.disk.writes)
	// One batch is stuck in the volume and the next is full, so the third is refused.
	for s.Status().Dropped == 0 && s.coordinator.Stats().Writes < 8 {
		must.Get(s.client.Put(t.Context(), "r/k", make([]byte, 8<<20), 2))
	}
	if status := s.Status(); status.Dropped != 1 || !strings.Contains(status.LastError, "no progress") {
		t.Errorf("the stalled storage counts %d drops, for %q", status.Dropped, status.LastError)
	}
}

func TestASkewedKeyDragsNoOther(t *testing.T) {
	hub, s := startGroup(t, 2, true)
	now := hub.Clock().Physical()
	year, hour := put("r/year", "", 0), put("r/in/hour", "", 0)
	year.Timestamp.Time, hour.Timestamp.Time = now+365*86400*hlc.Second, now+3600*hlc.Second
	s[0].plant(year, hour)
	must.Get(hub.client.Put(t.Context(), "r/year", nil, 2))
	if ack := must.Get(hub.client.Put(t.Context(), "r/in/hour", nil, 2)); ack.Timestamp.Time > hour.Timestamp.Time+hlc.Second {
		t.Errorf("a key that was an hour ahead was dragged to %v", ack.Timestamp.Time.UTC())
	}
	// No probe sees the earlier writes of a batch.
	must.Pass(t, hub.client.WriteBatch(t.Context(), []backends.Event{
		{Key: "r/in/hour", Value: backends.Value{Payload: []byte("before")}},
		{Key: "r/in/*", Kind: backends.Delete},
		{Key: "r/in/new", Value: backends.Value{Payload: []byte("1")}},
		{Key: "r/in/new", Value: backends.Value{Payload: []byte("2")}},
	}, 2))
	hub.expect("r/in/*?_complete=2", "r/in/new=2")
	if n := hub.coordinator.Stats().StampsAhead; n != 6 {
		t.Errorf("%d stamps were counted as ahead", n)
	}
}

func TestQuorumsAreCounted(t *testing.T) {
	hub, s := startGroup(t, 2, false)
	s[0].plant(put("r/a", "1", 1), put("r/b", "2", 1))
	want := hub.coordinator.Stats()
	hub.expect("r/a?_complete=2", "r/a=1")
	hub.expect("r/*?_complete=2", "r/a=1", "r/b=2")
	must.Get(hub.client.Put(t.Context(), "r/c", nil, 2))
	expectError(t, errorOf(hub.tryList("r/a?_complete=3")), client.ErrUnavailable, "2 of 3")
	expectError(t, errorOf(hub.client.Put(t.Context(), "r/c", nil, 3)), client.ErrUnavailable, "2 of 3")
	want.Reads, want.FailedReads, want.RepairedEvents = want.Reads+3, want.FailedReads+1, 2
	want.Writes, want.FailedWrites = 2, 1
	if got := hub.coordinator.Stats(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	stall(t, &s[0].disk.reads)
	s[0].expect("r/a?_complete=1", "r/a=1")
	if n := s[0].coordinator.Stats().Substitutes; n == 0 {
		t.Error("the replica that stood in was not counted")
	}
}
