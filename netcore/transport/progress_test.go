package transport

import (
	"testing"
	"testing/synctest"

	"github.com/varve-io/varve/netcore/wire"
)

func TestNotesLetAQueueGrowOnlySoFar(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		reader, sender := n.node("reader", wire.Peer), n.node("", wire.Router)
		up := sender.mustDial("reader")
		reader.pause()
		defer reader.resume()
		_, _ = fill(up, kilobyte)
		for range 2 {
			up.routes[classOf(wire.Data, true)].Load().queue.noteProgress(1 << 40)
		}
		if more, _ := fill(up, kilobyte); more*1000 < 39<<20/10 || more*1000 > 4<<20 {
			t.Errorf("%d KB more were queued", more)
		}
	})
}
