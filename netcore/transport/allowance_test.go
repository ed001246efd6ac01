package transport

import (
	"errors"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore/wire"
)

const smallLimit = 1 << 20

func withSmallLimit(c *Config) { c.MaxMessageSize = smallLimit }

func TestLargeMessagesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		router := n.node("router", wire.Router, withSmallLimit)
		var mu sync.Mutex
		var held, most, arrived int
		router.handle(func(wire.Message, *Flusher) {
			mu.Lock()
			held++
			most, arrived = max(most, held), arrived+1
			mu.Unlock()
			time.Sleep(3 * time.Second)
			mu.Lock()
			held--
			mu.Unlock()
		})
		var senders sync.WaitGroup
		for i := range 3 * allowedMessages {
			up := n.node("", wire.Client).mustDial("router")
			senders.Go(func() { must.Do(up.Send(numbered(i, smallLimit-100, 0), nil)) })
		}
		senders.Wait()
		time.Sleep(time.Minute)
		mu.Lock()
		defer mu.Unlock()
		if most != allowedMessages || arrived != 3*allowedMessages {
			t.Errorf("%d arrived, up to %d at once", arrived, most)
		}
	})
}

func TestAnUnfinishedMessageGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		router := n.node("router", wire.Router, withSmallLimit)
		start := wire.Append(nil, numbered(0, smallLimit-100, 0))[:500]
		header := wire.Fragment{Frame: wire.Frame{Reliable: true, Priority: wire.Data}, More: true, First: true}
		for range allowedMessages {
			n.raw("router", patchLevel).batch(header.Append(nil), start)
		}
		up := n.node("", wire.Client).mustDial("router")
		must.Pass(t, up.Send(numbered(1, 100_000, 0), nil))
		if got, _, ends := router.seen(); len(got) != 1 || len(ends) != 0 {
			t.Fatalf("a small message had to wait: %d arrived; ends: %v", len(got), ends)
		}
		must.Pass(t, up.Send(numbered(2, smallLimit-100, 0), nil))
		time.Sleep(time.Second)
		if got, _, ends := router.seen(); len(got) != 2 || len(ends) != 1 || !errors.Is(ends[0], errHoarding) {
			t.Errorf("%d arrived; ends: %v", len(got), ends)
		}
		time.Sleep(time.Minute) // the others' leases end
		router.assembling.mu.Lock()
		defer router.assembling.mu.Unlock()
		if used := router.assembling.used; used != 0 {
			t.Errorf("%d bytes are still reserved", used)
		}
	})
}

func TestOneLinkReassemblesTwiceTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		router := n.node("router", wire.Router, func(c *Config) { c.MaxMessageSize = 1000 })
		sender, start := n.raw("router", patchLevel), wire.Append(nil, numbered(0, 900, 0))
		for p, size := range []int{800, 800, 400, 1} {
			header := wire.Fragment{Frame: wire.Frame{Priority: wire.Priority(p)}, More: true, First: true}
			sender.batch(header.Append(nil), start[:size])
			if _, _, ends := router.seen(); len(ends) != p/3 {
				t.Errorf("after piece %d: %v", p, ends)
			}
		}
	})
}

func TestAGroupTakesOnlySoManyMembersAndKeys(t *testing.T) {
	m := newNetwork(t).node("", wire.Peer).Manager
	g := &group{conn: &conn{manager: m}, members: map[netip.AddrPort]*member{}}
	address := func(i int) netip.AddrPort { return netip.AddrPortFrom(netip.IPv6Loopback(), uint16(i)) }
	for i := range 1001 {
		if err := g.admit(&wire.Join{Version: wire.Version, ID: hlc.NewID(), Mode: wire.Peer}, address(i)); (err == nil) != (i < 1000) {
			t.Fatalf("member %d: %v", i, err)
		}
	}
	for i := range 1025 {
		d := wire.Declare{Kind: wire.DeclareKeyExpr, ID: uint32(i + 1), Key: wire.Key{Suffix: strings.Repeat("k", 1024)}}
		if err := g.members[address(0)].Receive(&d, nil); (err == nil) != (i < 1024) {
			t.Fatalf("key %d: %v", i, err)
		}
	}
}
