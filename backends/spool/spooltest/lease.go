package spooltest

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/internal/must"
)

// openRemote returns a way to the place that no store uses.
func openRemote(t *testing.T, place Place) spool.Remote {
	remote := place.Remote(Storage(false))
	t.Cleanup(remote.Close)
	must.Pass(t, remote.Prepare(t.Context(), true))
	return remote
}

func testRace(t *testing.T, place Place) {
	for round := range 3 {
		var winners atomic.Int32
		var winner atomic.Value
		var racing sync.WaitGroup
		remotes, versions := make([]spool.Remote, 6), make([]string, 6)
		for i := range remotes {
			var err error
			remotes[i] = openRemote(t, place)
			_, versions[i], err = remotes[i].ReadLease(t.Context())
			must.Pass(t, err)
		}
		for i, remote := range remotes {
			claim := func() {
				text := fmt.Sprint("round ", round, ", node ", i)
				if remote.WriteLease(t.Context(), []byte(text), versions[i]) == nil {
					winners.Add(1)
					winner.Store(text)
				}
			}
			if round == 1 && i == 0 {
				claim() // the others come late
			} else {
				racing.Go(claim)
			}
		}
		racing.Wait()
		text, _, err := remotes[0].ReadLease(t.Context())
		if won := winners.Load(); err != nil || won > 1 || won == 0 && round == 1 || won == 1 && string(text) != winner.Load() {
			t.Fatalf("%d nodes won round %d, and the lease is %q (%v)", won, round, text, err)
		}
		for _, remote := range remotes {
			remote.Close()
		}
	}
}

// The owner's clock is an hour behind, so its lease always looks expired.
func testSlowClock(t *testing.T, place Place) {
	owner := openRemote(t, place)
	renew := func() error {
		_, version, err := owner.ReadLease(t.Context())
		expires := time.Now().Add(-time.Hour).Format(time.RFC3339Nano)
		text := fmt.Appendf(nil, `{"format":1,"owner":"other","expires":%q,"strip_prefix":"s"}`, expires)
		return errors.Join(err, owner.WriteLease(t.Context(), text, version))
	}
	must.Pass(t, renew())
	opened := make(chan error, 1)
	go func() { opened <- NewNode(t, place, Storage(false)).Open() }()
	for {
		select {
		case err := <-opened:
			if !errors.Is(err, spool.ErrOwned) {
				t.Fatalf("a second owner got %v", err)
			}
			return
		case <-time.After(500 * time.Millisecond):
			must.Pass(t, renew())
		}
	}
}

// The upload has reached the place, and its answer comes after a takeover.
func testLateUpload(t *testing.T, place Place) {
	if place.At == nil {
		t.Skip("a folder stays locked while its owner lives")
	}
	first := StartStall(t, place, true)
	first.FreezeAt(place.LastRequest...)
	first.Write(Put(1, "s/first", "late"), Put(1, "s/k", "late"))
	second := first.Successor(place)
	first.Thaw()
	first.AwaitFailures(2) // of the renewal and of the upload
	first.Close()
	second.Write(Put(2, "s/k", "2"))
	second.Drain()
	second.Write(Put(3, "s/k", "3"))
	second.Rebuild()
	second.Expect("s/k?_time=[now(2s)..]", "[s/k=2 s/k=3]")
	second.Close()
	must.Pass(t, first.Open())
	first.Follow()
	first.Expect("s/**?_time=[..]", "[s/first=late s/k=late s/k=2 s/k=3]")
}
