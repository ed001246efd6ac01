package transport

import (
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore/wire"
)

func TestWhatCameByAnotherLinkIsNoLoss(t *testing.T) {
	n := newNetwork(t).node("", wire.Router)
	session := &Transport{manager: n.Manager, replies: replyGuard{pin: true}}
	udp := &reader{transport: session, receiver: n, terms: &terms{}}
	tcp := &reader{transport: session, receiver: n, terms: &terms{}, ordered: true}
	var sn uint32
	send := func(by *reader, frames int, want Drops) {
		t.Helper()
		for range frames {
			must.Pass(t, by.batch(frame(sn%128, numbered(0, 1, 0))))
			sn++
		}
		if got := n.Stats().Dropped; got != want {
			t.Fatalf("before frame %d: %+v, want %+v", sn, got, want)
		}
	}
	for _, frames := range []int{3, 1, 100} { // the last is over half of all numbers
		send(tcp, frames, Drops{})
		send(udp, frames, Drops{})
	}
	sn++
	send(udp, 1, Drops{Lost: 1})
	send(tcp, 5, Drops{Lost: 1})
	sn += 2
	send(udp, 1, Drops{Lost: 3})
	sn--
	send(udp, 1, Drops{Lost: 3, Stale: 1})
}
