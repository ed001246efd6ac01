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
			time.Sleep(500 * time.Millisecond)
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
		if most > allowedMessages || arrived != 3*allowedMessages {
			t.Errorf("%d arrived, up to %d at once", arrived, most)
		}
	})
}

// slowSender sends messages of nearly the limit, piece by piece.
type slowSender struct {
	*rawClient
	sent [wire.Priorities]int
	sn   [wire.Priorities]uint32
}

var largest = wire.Append(nil, numbered(0, smallLimit-100, 0))

// more sends further bytes of the message at a priority, while the link lasts.
func (s *slowSender) more(p wire.Priority, bytes int) {
	for end := min(s.sent[p]+bytes, len(largest)); s.sent[p] < end; s.sn[p]++ {
		from, to := s.sent[p], min(s.sent[p]+1000, end)
		header := wire.Fragment{Frame: wire.Frame{Reliable: true, Priority: p, SN: s.sn[p]}, More: to < len(largest), First: from == 0}
		_ = s.send(rawBatch(append(header.Append(nil), largest[from:to]...)))
		s.sent[p] = to
	}
}

func TestSlowMessagesHoldLittle(t *testing.T) {
	for _, links := range []int{1, 8} {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t)
			router := n.node("router", wire.Router, withSmallLimit)
			for range links {
				slow := slowSender{rawClient: n.raw("router", patchLevel)}
				for p := range wire.Priority(4) {
					slow.more(p, smallLimit/100)
				}
			}
			router.seen()
			must.Pass(t, n.node("", wire.Client).mustDial("router").Send(numbered(1, 600_000, 0), nil))
			if got, _, ends := router.seen(); len(got) != 1 || len(ends) != 0 {
				t.Errorf("beside %d links: %d arrived; ends: %v", links, len(got), ends)
			}
		})
	}
}

func TestATrickleGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		router := n.node("router", wire.Router, withSmallLimit)
		var slow []*slowSender
		for _, messages := range []wire.Priority{2, 1, 1} {
			s := &slowSender{rawClient: n.raw("router", patchLevel)}
			for p := range messages {
				s.more(p, smallLimit-10_000)
			}
			slow = append(slow, s)
			router.seen()
		}
		for range 6 {
			time.Sleep(500 * time.Millisecond)
			slow[0].more(1, 1)
			for _, s := range slow {
				s.more(0, 1)
			}
		}
		up := n.node("", wire.Client).mustDial("router")
		must.Pass(t, up.Send(numbered(1, 100_000, 0), nil))
		if got, _, ends := router.seen(); len(got) != 1 || len(ends) != 0 {
			t.Fatalf("a small message had to wait: %d arrived; ends: %v", len(got), ends)
		}
		must.Pass(t, up.Send(numbered(2, 300_000, 0), nil))
		time.Sleep(300 * time.Millisecond)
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

func TestALinkIsNotClosedForThisNodesDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		router := n.node("router", wire.Router, withSmallLimit)
		router.pause()
		var senders sync.WaitGroup
		for range 6 {
			s := &slowSender{rawClient: n.raw("router", patchLevel)}
			senders.Go(func() {
				s.more(0, smallLimit/8)
				s.more(1, smallLimit)
				s.more(0, smallLimit)
			})
			router.seen()
		}
		time.Sleep(5 * time.Second)
		router.assembling.mu.Lock()
		if used := router.assembling.used; used > allowedMessages*smallLimit {
			t.Errorf("%d bytes are reserved", used)
		}
		router.assembling.mu.Unlock()
		router.resume()
		senders.Wait()
		if got, _, ends := router.seen(); len(got) != 12 || len(ends) != 0 {
			t.Errorf("%d arrived; ends: %v", len(got), ends)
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
