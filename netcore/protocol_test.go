package netcore_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// raw is a node that sends what a test says, as other implementations might.
type raw struct {
	log
	link *transport.Transport
}

func (n *network) raw(mode netcore.Mode, to string) *raw {
	r, cfg := new(raw), transport.DefaultConfig()
	cfg.Link.Memory = n.links
	manager := must.Get(transport.NewManager(transport.Identity{ID: hlc.NewID(), Mode: mode}, cfg, r, nil))
	n.Cleanup(func() { _ = manager.Close() })
	r.link = must.Get(manager.Dial(n.Context(), "mem/"+to))
	return r
}

func (r *raw) Open(*transport.Transport) (transport.Receiver, error) { return r, nil }

func (r *raw) Closed(error) { r.add("closed") }

func (r *raw) Receive(m wire.Message, _ *transport.Flusher) error {
	switch m := m.(type) {
	case *wire.Declare:
		verb := map[wire.DeclareKind]string{
			wire.DeclareSubscriber: "subscriber", wire.DeclareQueryable: "queryable", wire.DeclareToken: "token", wire.DeclareFinal: "final",
		}[m.Kind]
		line := fmt.Sprintf("%s %d %s", cmp.Or(verb, "undeclare"), m.ID, m.Key.Suffix)
		if m.Complete {
			line += " complete"
		}
		if m.HasInterest {
			line += fmt.Sprint(" for ", m.InterestID)
		}
		r.add("%s", strings.Join(strings.Fields(line), " "))
	case *wire.Response:
		r.add("reply %d %s", m.ID, m.Sample.Payload)
	case *wire.ResponseFinal:
		r.add("end %d", m.ID)
	}
	return nil
}

// send returns what comes back.
func (r *raw) send(messages ...wire.Message) []string {
	for _, m := range messages {
		must.Do(r.link.Send(m, nil))
	}
	return r.take()
}

func interest(id uint32, key string, options wire.InterestOptions) *wire.Interest {
	return &wire.Interest{ID: id, Current: true, Future: true, Options: options | wire.Restricted, Key: wire.Key{Suffix: key}}
}

func TestAggregateInterests(t *testing.T) {
	simulate(t, func(n *network) {
		router, pico := n.router("a1"), n.raw(netcore.Client, "a1")
		one := must.Get(router.Subscribe("k/**", func(*netcore.Sample) {}))
		n.expect(pico.send(interest(0, "k/1", wire.WantSubscribers|wire.Aggregate)), "subscriber 1 k/1 for 0", "final 0 for 0")
		two := must.Get(router.Subscribe("*/1", func(*netcore.Sample) {}))
		must.Do(one.Close())
		n.expect(pico.take())
		must.Do(two.Close())
		n.expect(pico.take(), "undeclare 1")

		n.expect(pico.send(interest(1, "q/*", wire.WantQueryables|wire.Aggregate)), "final 0 for 1")
		answer(router, "q/1", "", complete)
		n.expect(pico.take(), "queryable 2 q/*")
		whole := answer(router, "q/**", "", complete)
		must.Do(whole.Close())
		n.expect(pico.take(), "queryable 2 q/* complete", "queryable 2 q/*")
		n.expect(pico.send(&wire.Interest{ID: 1}), "undeclare 2")
	})
}

func TestInterestWithoutAKeySeesVerbatimKeysButNotItsOwn(t *testing.T) {
	simulate(t, func(n *network) {
		subscribe(n.router("a1"), "@hidden/k")
		n.expect(n.raw(netcore.Client, "a1").send(
			&wire.Declare{Kind: wire.DeclareSubscriber, Key: wire.Key{Suffix: "mine"}},
			&wire.Interest{ID: 7, Current: true, Future: true, Options: wire.WantSubscribers},
		), "subscriber 1 @hidden/k for 7", "final 0 for 7")
	})
}

func TestAliases(t *testing.T) {
	simulate(t, func(n *network) {
		heard, r := subscribe(n.router("a1"), "**"), n.raw(netcore.Client, "a1")
		bind := func(text string) wire.Message {
			return &wire.Declare{Kind: wire.DeclareKeyExpr, ID: 300, Key: wire.Key{Suffix: text}}
		}
		put := &wire.Push{Key: wire.Key{Scope: 300, SenderScope: true, Suffix: "ey/1"}}
		r.send(put, bind("k"), put, bind("ignored"), put, &wire.Declare{Kind: wire.UndeclareKeyExpr, ID: 300}, put, bind("monk"), put)
		n.expect(heard.take(), "put key/1", "put key/1", "put key/1", "put monkey/1")
	})
}

func TestUnusableKeysAreRefusedAndTheLinkStays(t *testing.T) {
	simulate(t, func(n *network) {
		router, r := n.router("a1"), n.raw(netcore.Client, "a1")
		heard := subscribe(router, "**")
		n.expect(r.send(
			&wire.Push{Key: wire.Key{Suffix: "a//b"}},
			&wire.Declare{Kind: wire.DeclareSubscriber, Key: wire.Key{Suffix: "a**b"}},
			interest(1, "", wire.WantSubscribers),
			&wire.Request{ID: 2, Key: wire.Key{Scope: 9}},
			&wire.Response{ID: 99}, &wire.ResponseFinal{ID: 99},
			&wire.Push{Key: wire.Key{Suffix: "fine"}},
		), "final 0 for 1", "reply 2 the key uses an alias that was never declared", "end 2")
		if n.expect(heard.take(), "put fine"); router.Node().Stats().Refused != 4 {
			n.Errorf("%+v", router.Node().Stats())
		}
	})
}

func TestBadLinkStatesCloseOnlyThatLink(t *testing.T) {
	crowd := make([]wire.LinkState, 5000)
	for i := range crowd {
		crowd[i] = wire.LinkState{Node: uint64(i), ID: hlc.NewID()}
	}
	for _, body := range [][]byte{{9, 1}, wire.AppendLinkStates(nil, crowd)} {
		simulate(t, func(n *network) {
			parties := []party{join(n.router("a1")), join(n.router("a2", via("a1")))}
			got := n.raw(netcore.Router, "a1").send(&wire.OAM{ID: wire.OAMLinkState, Body: body})
			n.expect(got, "closed")
			n.expectExactlyOnce(parties)
		})
	}
}
