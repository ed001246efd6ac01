package storage_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/storage"
	"github.com/varve-io/varve/server/storage/ledger"
)

func TestTheLargestSample(t *testing.T) {
	r := start(t, memory.Open(), storage.Config{})
	untouched := make([]byte, 512<<20)
	for size, want := range map[int]error{512 << 20: nil, 512<<20 + 1: backends.ErrTooLarge} {
		e := r.event("r/k", "")
		e.Payload, e.Attachment = untouched[:size-len("r/kab")], []byte("ab")
		if err := r.Admit(&e); !errors.Is(err, want) {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func TestOnlySoManyScansRunAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{Store: memory.Open()}
		r := start(t, store, storage.Config{})
		must.Pass(t, r.Flush(t.Context()))
		store.stall = make(chan struct{})
		must.Pass(t, r.client.Put("r/k", nil)) // each scan waits for it
		outcomes := make(chan error, 2000)
		for range 1024 + 1 {
			go func() {
				for _, err := range r.client.Get(t.Context(), "r/*", netcore.WithTimeout(time.Minute)) {
					outcomes <- err
				}
			}()
		}
		time.Sleep(3 * time.Second)
		if len(outcomes) != 1 || !strings.Contains(fmt.Sprint(<-outcomes), "1024 queries are running") {
			t.Error("not just the last scan was refused")
		}
		close(store.stall)
		for range 1024 {
			must.Pass(t, <-outcomes)
		}
	})
}

func TestTheQueueWaitsWhileTooManyWildcardsDo(t *testing.T) {
	for _, sent := range []int{1023, 1024, 2000} {
		synctest.Test(t, func(t *testing.T) {
			store := &faulty{Store: memory.Open()}
			r := start(t, store, storage.Config{})
			must.Pass(t, r.Flush(t.Context()))
			store.stall = make(chan struct{})
			var wildcards []backends.Event
			for i := range sent {
				wildcards = append(wildcards, r.event(fmt.Sprintf("r/%d/*", i), "v"))
			}
			r.Submit(wildcards, func(error) {})
			time.Sleep(time.Second) // they are in the merger's hands
			time.AfterFunc(time.Second, func() { close(store.stall) })
			must.Pass(t, r.Do(t.Context(), func(l *ledger.Ledger) error {
				if queued, done := l.Sweeps(); queued-done != 1023 {
					t.Errorf("the batch after %d wildcards was taken with %d of them waiting", sent, queued-done)
				}
				return nil
			}))
		})
	}
}

func TestAReplayIsSortedByTimeInRuns(t *testing.T) {
	for mebibytes, wantAt := range map[int]int{31: 0, 32: 32} {
		r := start(t, memory.Open(), storage.Config{History: true})
		must.Pass(t, r.Write(t.Context(), r.event("r/z", "oldest")))
		for range mebibytes {
			must.Pass(t, r.Write(t.Context(), r.event("r/a", strings.Repeat("x", 1<<20))))
		}
		replies := r.get("r/*/@adv/**?_anyke")
		if at := slices.Index(replies, "r/z=oldest"); at != wantAt || len(replies) != mebibytes+1 {
			t.Errorf("after %d MiB of another key, the oldest sample is at %d of %d", mebibytes, at, len(replies))
		}
	}
}
