package quorum_test

import (
	"log/slog"
	"runtime"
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
// its history.
func TestALargeValueIsCopiedOnlyAsNeeded(t *testing.T) {
	n := startNode(t)
	volume := must.Get(pebble.Open(t.TempDir(), pebble.Options{Logger: slog.New(slog.DiscardHandler)}))
	n.storeOn(volume, storage.Config{KeyExpr: "r/**", Complete: true, History: true})
	value := make([]byte, 32<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must.Get(n.client.Put(t.Context(), "r/large", value, 1))
	runtime.ReadMemStats(&after)
	copies := float64(after.TotalAlloc-before.TotalAlloc) / float64(len(value))
	if t.Logf("%.1f copies", copies); copies > 8 {
		t.Errorf("the value was allocated %.1f times", copies)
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
