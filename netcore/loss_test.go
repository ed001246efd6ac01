package netcore_test

import (
	"bytes"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
)

// lossyPair links a client to a router by UDP. The first datagram from the
// client that holds the word "unlucky" is lost.
func lossyPair(t *testing.T) (router, client *netcore.Session) {
	open := func(mode netcore.Mode, listen, connect []string) *netcore.Session {
		cfg := netcore.DefaultConfig(mode)
		cfg.Listen, cfg.Connect, cfg.Transport.KeepAlives = listen, connect, 100
		s := must.Get(netcore.Open(t.Context(), cfg))
		t.Cleanup(func() { _ = s.Close() })
		return s
	}
	router = open(netcore.Router, []string{"udp/127.0.0.1:0"}, nil)
	far := must.Get(net.ResolveUDPAddr("udp", strings.TrimPrefix(router.Node().Locators()[0], "udp/")))
	relay := must.Get(net.ListenUDP("udp", &net.UDPAddr{IP: far.IP}))
	must.Do(relay.SetReadBuffer(1 << 20))
	var relaying sync.WaitGroup
	t.Cleanup(func() { _ = relay.Close(); relaying.Wait() })
	relaying.Go(func() {
		var near *net.UDPAddr
		for b, lost := make([]byte, 1<<16), false; ; {
			n, from, err := relay.ReadFromUDP(b)
			switch {
			case err != nil:
				return
			case from.Port == far.Port:
				_, _ = relay.WriteToUDP(b[:n], near)
			case !lost && bytes.Contains(b[:n], []byte("unlucky")):
				lost = true
			default:
				near = from
				_, _ = relay.WriteToUDP(b[:n], far)
			}
		}
	})
	return router, open(netcore.Client, nil, []string{"udp/" + relay.LocalAddr().String()})
}

func awaitQueryable(t *testing.T, s *netcore.Session, key string) {
	t.Helper()
	querier := must.Get(s.Querier(key))
	for end := time.Now().Add(time.Minute); !querier.Matching(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("the queryable on %s never became known", key)
		}
	}
}

func TestAReplyLostOnAnUnreliableLinkIsAnError(t *testing.T) {
	router, client := lossyPair(t)
	must.Get(client.Queryable("k/*", func(q *netcore.Query) {
		for _, key := range []string{"k/1", "k/unlucky", "k/3"} {
			_ = q.Reply(&netcore.Sample{Key: key, Payload: make([]byte, 33_000)}) // a datagram each
		}
	}))
	awaitQueryable(t, router, "k/*")
	for _, want := range []struct{ replies, errors int }{{2, 1}, {3, 0}} {
		got := want
		for _, err := range router.Get(t.Context(), "k/*", netcore.WithTimeout(time.Minute)) {
			if err == nil {
				got.replies--
			} else if got.errors--; !strings.Contains(err.Error(), "unreliable link") {
				t.Error(err)
			}
		}
		if got.replies != 0 || got.errors != 0 {
			t.Errorf("want %+v, of which %+v are missing", want, got)
		}
	}
	if got := router.Node().TransportStats().Dropped.Lost; got != 1 {
		t.Errorf("%d losses were counted", got)
	}
}

func TestADeclarationLostOnAnUnreliableLinkIsMadeAgain(t *testing.T) {
	router, client := lossyPair(t)
	must.Get(client.Queryable("unlucky", func(*netcore.Query) {}))
	awaitQueryable(t, router, "unlucky")
}
