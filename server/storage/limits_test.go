package storage_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/storage"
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
