//go:build !race

package netcore_test

import (
	"fmt"
	"testing"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// bench is a router with clients that do next to nothing themselves.
type bench struct {
	testing.TB
	*netcore.Session
	cfg netcore.Config
}

func newBench(tb testing.TB) *bench {
	cfg := netcore.DefaultConfig(netcore.Router)
	cfg.Transport.Link.Memory, cfg.Listen = link.NewMemory(), []string{"mem/router"}
	b := &bench{tb, must.Get(netcore.Open(tb.Context(), cfg)), cfg}
	tb.Cleanup(func() { _ = b.Close() })
	return b
}

// sink answers each request with one reply, and signals each final.
type sink struct {
	*transport.Transport
	finals chan struct{}
}

func (s *sink) Open(t *transport.Transport) (transport.Receiver, error) {
	s.Transport = t
	return s, nil
}

func (s *sink) Closed(error) {}

func (s *sink) Receive(m wire.Message, f *transport.Flusher) error {
	switch m := m.(type) {
	case *wire.Request:
		must.Do(s.Send(&wire.Response{ID: m.ID, Key: m.Key}, f))
		return s.Send(&wire.ResponseFinal{ID: m.ID}, f)
	case *wire.ResponseFinal:
		s.finals <- struct{}{}
	}
	return nil
}

func (b *bench) client() *sink {
	s := &sink{finals: make(chan struct{}, 64)}
	manager := must.Get(transport.NewManager(transport.Identity{ID: hlc.NewID(), Mode: netcore.Client}, b.cfg.Transport, s, nil))
	b.Cleanup(func() { _ = manager.Close() })
	must.Get(manager.Dial(b.Context(), "mem/router"))
	return s
}

func (s *sink) declare(kind wire.DeclareKind, id int, key string) {
	must.Do(s.Send(&wire.Declare{Kind: kind, ID: uint32(id), Key: wire.Key{Suffix: key}}, nil))
}

func (s *sink) ask(id int, key string) {
	must.Do(s.Send(&wire.Request{ID: uint32(id), Key: wire.Key{Suffix: key}}, nil))
}

// sync returns once the router has handled all that s has sent.
func (s *sink) sync() {
	s.ask(0, "nobody")
	<-s.finals
}

// workloads returns each kind of routed message, over more keys than any cache holds.
func workloads(b *bench) map[string]func(i int) {
	keys := make([]string, 1<<14)
	for i := range keys {
		keys[i] = fmt.Sprintf("stored/room%d/sensor%d", i%100, i)
	}
	from, to, payload := b.client(), b.client(), make([]byte, 128)
	to.declare(wire.DeclareSubscriber, 1, "relayed/**")
	to.declare(wire.DeclareQueryable, 1, "relayed/**")
	to.sync()
	must.Get(b.Subscribe("stored/**", func(*netcore.Sample) {}))
	must.Get(b.Queryable("stored/**", func(q *netcore.Query) {
		must.Do(q.Reply(&netcore.Sample{Key: q.Key, Payload: payload}))
	}, complete, netcore.WithGroup(1, 0)))
	push := func(key string) {
		must.Do(from.Send(&wire.Push{Key: wire.Key{Suffix: key}, Sample: wire.Sample{Payload: payload}}, nil))
	}
	// Queries go in rounds of 32.
	ask := func(i int, key string) {
		if from.ask(i%32, key); i%32 == 31 {
			for range 32 {
				<-from.finals
			}
		}
	}
	return map[string]func(int){
		"relayed sample": func(int) { push("relayed/key") },
		"stored sample":  func(i int) { push(keys[i%len(keys)]) },
		"local sample":   func(i int) { must.Do(b.Publish(&netcore.Sample{Key: keys[i%len(keys)], Payload: payload})) },
		"relayed query":  func(i int) { ask(i, "relayed/key") },
		"stored query":   func(i int) { ask(i, keys[i%len(keys)]) },
	}
}

func TestRoutedMessagesDoNotAllocate(t *testing.T) {
	const messages = 4096
	for name, send := range workloads(newBench(t)) {
		allocs := testing.AllocsPerRun(4, func() {
			for i := range messages {
				send(i)
			}
		})
		if allocs > messages/20 {
			t.Errorf("%s: %.2f allocations each", name, allocs/messages)
		}
	}
}

func BenchmarkRouting(b *testing.B) {
	for _, name := range []string{"relayed sample", "stored sample", "local sample", "relayed query", "stored query"} {
		b.Run(name, func(b *testing.B) {
			send := workloads(newBench(b))[name]
			for i := 0; b.Loop(); i++ {
				send(i)
			}
		})
	}
}

func BenchmarkDeclaration(b *testing.B) {
	for _, size := range []struct{ clients, each int }{{1, 100}, {1000, 100}} {
		b.Run(fmt.Sprint(size.clients*size.each), func(b *testing.B) {
			router := newBench(b)
			for c := range size.clients {
				s := router.client()
				for i := range size.each {
					s.declare(wire.DeclareSubscriber, i, fmt.Sprintf("fleet/%d/topic/%d", c, i))
				}
				must.Do(s.Send(interest(1, fmt.Sprintf("fleet/%d/status", c), wire.WantSubscribers), nil))
				s.sync()
			}
			s := router.client()
			for i := 0; b.Loop(); i++ {
				s.declare(wire.DeclareSubscriber, 1, fmt.Sprintf("fleet/%d/extra/%d", i%size.clients, i))
				if s.declare(wire.UndeclareSubscriber, 1, ""); i%1000 == 0 {
					s.sync()
				}
			}
		})
	}
}
