package rest

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/netcore"
)

func TestBacklogSlowsPublishersThenEndsTheStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &backlog{ready: make(chan struct{}, 1)}
		large := &netcore.Sample{Key: "k", Payload: make([]byte, maxBacklog)}
		b.add(large)
		time.AfterFunc(backlogStall/2, func() { b.take(nil, false) })
		start := time.Now()
		b.add(large) // waits for the reader
		for range 100 {
			b.add(large) // the first waits in vain, and the rest not at all
		}
		if waited := time.Since(start); waited != backlogStall/2+backlogStall {
			t.Errorf("publishers waited %v", waited)
		}
		if events, ended := b.take(nil, false); !ended || bytes.Count(events, []byte("event: PUT")) != 1 {
			t.Errorf("%d bytes are left, and ended is %v", len(events), ended)
		}
	})
}
