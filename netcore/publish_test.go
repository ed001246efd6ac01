package netcore_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
)

// collect returns a function that gives the samples received since its last call.
func collect(s *netcore.Session, keyExpr string) func() []*netcore.Sample {
	received := make(chan *netcore.Sample, 2000)
	must.Get(s.Subscribe(keyExpr, func(sample *netcore.Sample) { received <- sample.Clone() }))
	synctest.Wait()
	return func() (samples []*netcore.Sample) {
		for synctest.Wait(); len(received) > 0; {
			samples = append(samples, <-received)
		}
		return samples
	}
}

func TestSampleArrivesUnchanged(t *testing.T) {
	simulate(t, func(n *network) {
		n.router("a1")
		received := collect(n.client("c2", "a1"), "k/**")
		sent := netcore.Sample{
			Key: "k/é", Payload: bytes.Repeat([]byte{0, 255}, 100_000), Encoding: netcore.ParseEncoding("text/plain;v=1"),
			Timestamp: hlc.Timestamp{Time: 7, ID: hlc.ID{9}}, Attachment: []byte{}, Source: netcore.Source{ID: hlc.ID{3}, Entity: 4, Sequence: 5},
			QoS: netcore.QoS{Priority: netcore.RealTime, Congestion: netcore.Drop, Express: true},
		}
		must.Do(n.client("c1", "a1").Publish(&sent))
		got := received()[0]
		if sent.From = got.From; !reflect.DeepEqual(*got, sent) || got.From.ID.String() != "a1" {
			got.Payload = nil
			n.Errorf("got %+v", got)
		}
	})
}

func skewed(by time.Duration) tweak {
	return func(c *netcore.Config) {
		c.Clock = hlc.NewClock(c.ID, hlc.Options{Physical: func() time.Time { return time.Now().Add(by) }})
	}
}

func TestStampedOnceWhereItEnters(t *testing.T) {
	simulate(t, func(n *network) {
		first := collect(n.router("a1"), "k")
		behind := n.router("a2", via("a1"), skewed(-10*time.Second))
		second := collect(behind, "k")
		s := n.client("c1", "a1")
		must.Do(errors.Join(s.Put("k", nil), s.Delete("k")))
		a, b := first(), second()
		for i := range 2 {
			if a[i].Timestamp.ID.String() != "a1" || a[i].Timestamp != b[i].Timestamp {
				n.Errorf("%v: %v on one node, %v on the other", a[i].Kind, a[i].Timestamp, b[i].Timestamp)
			}
		}
		if got := behind.Node().Stats().FutureTimestamps; got != 2 {
			n.Errorf("the skew was counted %d times", got)
		}
	})
}

func TestTimestampsFromTheFuture(t *testing.T) {
	for _, drop := range []bool{false, true} {
		simulate(t, func(n *network) {
			var logged bytes.Buffer
			router := n.router("a1", func(c *netcore.Config) {
				c.Logger, c.DropFutureTimestamps = slog.New(slog.NewTextHandler(&logged, nil)), drop
			})
			received, s := collect(router, "k"), n.client("c1", "a1")
			future := hlc.Timestamp{Time: hlc.FromTime(time.Now().Add(time.Hour)), ID: hlc.ID{7}}
			for range 1000 {
				must.Do(s.Put("k", nil, netcore.WithTimestamp(future)))
			}
			must.Do(s.Put("k", nil))
			got := received()
			if want := map[bool]int{false: 1001, true: 1}[drop]; len(got) != want || got[want-1].Timestamp.Before(got[0].Timestamp) {
				n.Errorf("%d samples, or the normal put lost", len(got))
			}
			if warnings := strings.Count(logged.String(), "too far ahead"); warnings != 1 || router.Node().Stats().FutureTimestamps != 1000 {
				n.Errorf("%d warnings, %+v", warnings, router.Node().Stats())
			}
		})
	}
}

func TestPutFollowsTheUnstampedDeleteBeforeIt(t *testing.T) {
	simulate(t, func(n *network) {
		received := collect(n.router("a1"), "k/**")
		// Like a stock router, this one leaves deletes unstamped; its puts are late.
		stock := n.router("a2", via("a1"), skewed(-time.Second), func(c *netcore.Config) { c.Timestamping = false })
		put := func(key string, t hlc.Timestamp) { must.Do(stock.Put(key, nil, netcore.WithTimestamp(t))) }
		for _, deleted := range []string{"k/1", "k/*"} {
			chosen := hlc.Timestamp{Time: stock.Node().Clock().Physical(), ID: hlc.ID{7}}
			must.Do(stock.Delete(deleted))
			put("k/1", stock.Node().Clock().Now())
			put("k/1", stock.Node().Clock().Now())
			must.Do(stock.Delete(deleted))
			put("k/1", chosen)
			got := received()
			for i := range 3 {
				if !got[i].Timestamp.Before(got[i+1].Timestamp) {
					n.Errorf("%s: sample %d is not before the next", deleted, i)
				}
			}
			if got[4].Timestamp != chosen {
				n.Error("a publisher's own timestamp was changed")
			}
		}
	})
}

func TestMatchingAndFilteringAtTheWriter(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1")
		s, other := n.client("c1", "a1"), n.client("c2", "a1")
		publisher := must.Get(s.Publisher("k/1"))
		querier := must.Get(s.Querier("k/1", netcore.WithTarget(netcore.AllComplete)))
		var events log
		must.Get(publisher.OnMatching(func(m bool) { events.add("publisher %v", m) }))
		must.Get(querier.OnMatching(func(m bool) { events.add("querier %v", m) }))
		n.expect(events.take())
		must.Do(publisher.Put(nil))
		if synctest.Wait(); router.Node().Stats().Samples != 0 {
			n.Error("a sample that nobody wants was sent")
		}

		var heard log
		subscriber := must.Get(other.Subscribe("k/*", heard.sample))
		answer(other, "k/**", "partial")
		n.expect(events.take(), "publisher true")
		answer(other, "k/*", "whole", complete)
		n.expect(events.take(), "querier true")
		must.Do(publisher.Delete())
		n.expect(heard.take(), "delete k/1")
		for reply, err := range querier.Get(n.Context(), "") {
			heard.add("%s", must.Get(reply, err).Payload)
		}
		n.expect(heard.take(), "whole")

		n.links.Cut("a1")
		pass(5 * time.Second)
		if events.take(); !publisher.Matching() || !querier.Matching() {
			n.Error("not matching after a reconnection")
		}
		must.Do(subscriber.Close())
		n.expect(events.take(), "publisher false")
		if must.Do(publisher.Close()); !errors.Is(publisher.Put(nil), netcore.ErrClosed) {
			n.Error("a closed publisher published")
		}
	})
}

func TestLiveliness(t *testing.T) {
	simulate(t, func(n *network) {
		n.router("a1")
		n.peer("b1", via("a1"))
		holder, s := n.client("c1", "a1"), n.client("c2", "b1")
		old := must.Get(holder.Liveliness().Token("t/old"))
		synctest.Wait()
		var fresh, all log
		must.Get(s.Liveliness().Subscribe("t/*", fresh.sample))
		must.Get(s.Liveliness().Subscribe("t/*", all.sample, netcore.WithHistory()))
		n.expect(fresh.take())
		n.expect(all.take(), "put t/old")

		twin := must.Get(holder.Liveliness().Token("t/new"))
		must.Get(holder.Liveliness().Token("t/new"))
		must.Do(errors.Join(twin.Close(), old.Close()))
		n.expect(fresh.take(), "put t/new", "delete t/old")
		n.links.Cut("a1")
		pass(5 * time.Second)
		n.expect(fresh.take(), "delete t/new", "put t/new")
		n.expect(all.take(), "put t/new", "delete t/old", "delete t/new", "put t/new")
	})
}

func TestEndedInterestLeavesNoGhosts(t *testing.T) {
	simulate(t, func(n *network) {
		router, s := n.router("a1"), n.client("c1", "a1")
		token := must.Get(router.Liveliness().Token("t"))
		subscriber := must.Get(s.Liveliness().Subscribe("t", func(*netcore.Sample) {}))
		n.expect(alive(s, "t"), "t")
		must.Do(subscriber.Close())
		if synctest.Wait(); s.Node().Stats().Tokens != 0 {
			n.Error("the client keeps a token that it is not told about")
		}
		must.Do(token.Close())
		n.expect(alive(s, "t"))
	})
}

func TestLocality(t *testing.T) {
	simulate(t, func(n *network) {
		router, s := n.router("a1"), n.client("c1", "a1")
		local := subscribe(router, "*", netcore.WithLocality(netcore.LocalOnly))
		remote := subscribe(router, "*", netcore.WithLocality(netcore.RemoteOnly))
		outside := subscribe(s, "*")
		must.Do(errors.Join(router.Put("kept", nil, netcore.WithLocality(netcore.LocalOnly)), s.Put("sent", nil, netcore.WithLocality(netcore.RemoteOnly))))
		n.expect(local.take(), "put kept")
		n.expect(remote.take(), "put sent")
		n.expect(outside.take())
	})
}

func TestNamespace(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1")
		s := n.client("c1", "a1", func(c *netcore.Config) { c.Namespace = "site/one" })
		inside, outside := subscribe(s, "**"), subscribe(router, "**", netcore.WithLocality(netcore.RemoteOnly))
		for _, key := range []string{"site/one/k", "site/two/k", "site/one", "*/*/w", "site/**"} {
			must.Do(router.Put(key, nil))
		}
		n.expect(inside.take(), "put k", "put w", "put **")
		must.Do(s.Put("out", nil))
		n.expect(outside.take(), "put site/one/out")
		answer(s, "q", "inner")
		answer(router, "site/one/r", "outer")
		n.expect(ask(router, "site/*/q"), "inner")
		n.expect(ask(s, "r"), "outer")
		must.Get(s.Liveliness().Token("t"))
		n.expect(alive(router, "**"), "site/one/t")
		n.expect(alive(s, "**"), "t")
	})
}

func TestPublicationQoSOverridesOwnSamplesOnly(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1", func(c *netcore.Config) {
			c.PublicationQoS = []netcore.PublicationQoS{{KeyExprs: []string{"k/*"}, Priority: netcore.Background, Express: new(true)}}
		})
		received, s := collect(n.client("c1", "a1"), "**"), n.client("c2", "a1")
		for _, sent := range []struct {
			by      *netcore.Session
			key     string
			changed bool
		}{{router, "k/1", true}, {router, "k/**", false}, {s, "k/1", false}} {
			must.Do(sent.by.Put(sent.key, nil))
			if got := received()[0].QoS; got.Express != sent.changed || (got.Priority == netcore.Background) != sent.changed {
				n.Errorf("%s: %+v", sent.key, got)
			}
		}
	})
}

func TestStalledSubscriberDelaysOthersOnce(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1")
		release := make(chan struct{})
		defer close(release)
		must.Get(n.client("c1", "a1").Subscribe("k", func(*netcore.Sample) { <-release }))
		healthy, start := subscribe(n.client("c2", "a1"), "k"), time.Now()
		for range 2000 {
			if err := router.Put("k", make([]byte, 32<<10)); err != nil && !errors.Is(err, netcore.ErrDropped) {
				n.Fatal(err)
			}
		}
		if got := len(healthy.take()); got != 2000 || time.Since(start) > 3*time.Second || router.Node().Stats().DroppedSamples == 0 {
			n.Errorf("%d samples in %v, %+v", got, time.Since(start), router.Node().Stats())
		}
	})
}

func TestSamplesIterator(t *testing.T) {
	simulate(t, func(n *network) {
		s := n.router("a1")
		ctx, cancel := context.WithCancel(n.Context())
		var heard log
		go func() {
			for sample, err := range s.Samples(ctx, "k") {
				if err != nil {
					heard.add("%v", err)
				} else {
					heard.sample(sample)
				}
			}
		}()
		synctest.Wait()
		must.Do(s.Put("k", nil))
		n.expect(heard.take(), "put k")
		cancel()
		if n.expect(heard.take(), "context canceled"); s.Node().Stats().Subscribers != 0 {
			n.Error("the subscriber outlived its loop")
		}
	})
}

func TestTooManyDeclarationsCloseOnlyThatLink(t *testing.T) {
	simulate(t, func(n *network) {
		router := n.router("a1", func(c *netcore.Config) { c.Limits.TableBytes = 10_000 })
		modest := subscribe(n.client("c1", "a1"), "k")
		subscribe(n.client("c2", "a1"), strings.Repeat("chunk/", 100)+"k")
		must.Do(router.Put("k", nil))
		if n.expect(modest.take(), "put k"); len(router.Node().Neighbours()) != 1 || router.Node().Stats().Subscribers != 1 {
			n.Errorf("%+v", router.Node().Stats())
		}
	})
}
