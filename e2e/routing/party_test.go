// Package routing_test checks netcore against stock Zenoh nodes, in every role.
package routing_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
)

func eachRelease(t *testing.T, run func(*testing.T, testkit.Release)) {
	t.Parallel()
	for _, release := range []testkit.Release{testkit.Newest, testkit.Older} {
		t.Run(string(release), func(t *testing.T) { run(t, release) })
	}
}

type tweak = func(*netcore.Config)

// own is a netcore node in the test's process.
type own struct {
	*netcore.Session
	Endpoint string
}

func start(t *testing.T, mode netcore.Mode, connect []string, tweaks ...tweak) own {
	t.Helper()
	cfg, o := netcore.DefaultConfig(mode), own{}
	if cfg.Connect, cfg.ConnectRetry.InitialPeriod = connect, 100*time.Millisecond; mode != netcore.Client {
		o.Endpoint = testkit.Endpoint(t)
		cfg.Listen = []string{o.Endpoint}
	}
	for _, change := range tweaks {
		change(&cfg)
	}
	o.Session = must.Get(netcore.Open(t.Context(), cfg))
	t.Cleanup(func() { _ = o.Close() })
	return o
}

func to(endpoints ...string) []string { return endpoints }

// lines collects text from handlers.
type lines struct {
	mu  sync.Mutex
	all []string
}

func (l *lines) add(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, line)
}

func (l *lines) sample(s *netcore.Sample) {
	l.add(testkit.Sample{Key: s.Key, Payload: s.Payload, Delete: s.Kind == netcore.Delete}.String())
}

func (l *lines) get() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append([]string{}, l.all...)
}

func (o own) answer(keyExpr, text string, opts ...netcore.Option) *netcore.Queryable {
	return must.Get(o.Queryable(keyExpr, func(q *netcore.Query) { _ = q.Reply(&netcore.Sample{Key: q.Key, Payload: []byte(text)}) }, opts...))
}

// ask returns every payload and error, sorted.
func (o own) ask(selector string, opts ...netcore.Option) []string {
	got := []string{}
	for reply, err := range o.Get(context.Background(), selector, append(opts, netcore.WithConsolidation(netcore.ConsolidateNone))...) {
		if err != nil {
			got = append(got, "error: "+err.Error())
		} else {
			got = append(got, string(reply.Payload))
		}
	}
	return sorted(got)
}

func askStock(s *testkit.Stock, selector, target string) []string {
	got := []string{}
	for _, reply := range s.Query(testkit.Query{Selector: selector, Target: target, Consolidation: "none"}) {
		if reply.IsError {
			got = append(got, reply.String())
		} else {
			got = append(got, string(reply.Payload))
		}
	}
	return sorted(got)
}

func answerStock(s *testkit.Stock, keyExpr, text string, complete bool) *testkit.Stream[testkit.Query] {
	return s.Answer(testkit.Queryable{Key: keyExpr, Complete: complete, Replies: []testkit.Reply{{Sample: testkit.Sample{Payload: []byte(text)}}}})
}

func sorted(list []string) []string {
	slices.Sort(list)
	return list
}

// party is a node of either make, with a publisher, a subscriber, a queryable
// and a token.
type party struct {
	name               string
	put                func(value string)
	heard, ask, tokens func() []string
}

func ownParty(name string, o own) party {
	var heard lines
	must.Get(o.Subscribe("news/*", heard.sample))
	o.answer("all", name)
	must.Get(o.Liveliness().Token("here/" + name))
	publisher := must.Get(o.Publisher("news/" + name))
	return party{
		name: name, put: func(value string) { _ = publisher.Put([]byte(value)) }, heard: heard.get,
		ask: func() []string { return o.ask("all") },
		tokens: func() (keys []string) {
			for reply, err := range o.Liveliness().Get(context.Background(), "here/*") {
				if err == nil {
					keys = append(keys, reply.Key)
				}
			}
			return keys
		},
	}
}

// behindStockPeer is an ownParty whose gateway may end a list of tokens before it
// has sent its own part, so that only a subscriber is sure to get them all.
func behindStockPeer(name string, o own) party {
	var seen lines
	must.Get(o.Liveliness().Subscribe("here/*", seen.sample, netcore.WithHistory()))
	p := ownParty(name, o)
	p.tokens = func() (keys []string) {
		for _, line := range seen.get() {
			keys = append(keys, strings.TrimSuffix(line, "="))
		}
		return sorted(keys)
	}
	return p
}

func stockParty(name string, s *testkit.Stock) party {
	heard, tokens := s.Subscribe("news/*"), s.WatchTokens("here/*", true)
	answerStock(s, "all", name, false)
	s.Token("here/" + name)
	publisher := s.Publisher("news/"+name, testkit.PublisherOptions{})
	return party{
		name: name, put: func(value string) { publisher.Put(value) },
		heard: func() []string { return testkit.Strings(heard.All()) },
		ask:   func() []string { return askStock(s, "all", "") },
		// A stock node's liveliness get races its own tables against its router's
		// answer, so a subscriber keeps the list. Older ones leave out their own token.
		tokens: func() []string {
			alive := map[string]bool{"here/" + name: true}
			for _, change := range tokens.All() {
				if alive[change.Key] = true; change.Delete {
					delete(alive, change.Key)
				}
			}
			if got := s.Tokens("here/*"); slices.ContainsFunc(got, func(key string) bool { return !alive[key] }) {
				return append(got, fmt.Sprint("though its subscriber heard ", tokens.All()))
			}
			return slices.Sorted(maps.Keys(alive))
		},
	}
}

var rounds atomic.Int64

// exchange has everyone publish and ask, and checks that all reached everyone once.
func exchange(parties []party, patience time.Duration) error {
	round := fmt.Sprint(rounds.Add(1))
	var names, tokens, news []string
	for _, p := range parties {
		names, tokens = append(names, p.name), append(tokens, "here/"+p.name)
		news = append(news, "news/"+p.name+"="+round)
		p.put(round)
	}
	deadline := time.Now().Add(patience)
	for _, p := range parties {
		if got := p.ask(); !slices.Equal(got, sorted(names)) {
			return fmt.Errorf("%s was answered by %q", p.name, got)
		}
		if got := p.tokens(); !slices.Equal(got, sorted(tokens)) {
			return fmt.Errorf("%s sees the tokens %q", p.name, got)
		}
	}
	for _, p := range parties {
		for {
			got := sorted(slices.DeleteFunc(p.heard(), func(line string) bool { return !strings.HasSuffix(line, "="+round) }))
			if slices.Equal(got, sorted(news)) {
				break
			}
			if len(got) >= len(news) || time.Now().After(deadline) {
				return fmt.Errorf("%s heard %q", p.name, got)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
	return nil
}

// expectExactlyOnce waits for the network to settle, and requires that it then
// stays right. Stock routers take up to 100 ms to follow a change of links.
func expectExactlyOnce(t *testing.T, parties ...party) {
	t.Helper()
	testkit.Eventually(t, func() (err error) {
		for since := time.Now(); err == nil && time.Since(since) < 300*time.Millisecond; {
			err = exchange(parties, time.Second)
		}
		return err
	})
	for range 3 {
		if err := exchange(parties, testkit.Patience); err != nil {
			t.Fatal(err)
		}
	}
}

func awaitNeighbours(t *testing.T, o own, ids ...hlc.ID) {
	t.Helper()
	slices.SortFunc(ids, hlc.ID.Compare)
	testkit.EventuallyEqual(t, ids, func() (got []hlc.ID) {
		for _, n := range o.Node().Neighbours() {
			got = append(got, n.ID)
		}
		return got
	})
}
