package netcore_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/netcore/link"
)

// network is a set of nodes on in-memory links, in virtual time.
type network struct {
	*testing.T
	links *link.Memory
}

func simulate(t *testing.T, run func(n *network)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { run(&network{t, link.NewMemory()}) })
}

type tweak = func(*netcore.Config)

func via(names ...string) tweak {
	return func(c *netcore.Config) {
		for _, name := range names {
			c.Connect = append(c.Connect, "mem/"+name)
		}
	}
}

// open starts a node whose id is name in hex. All but clients listen on it.
func (n *network) open(mode netcore.Mode, name string, tweaks ...tweak) *netcore.Session {
	n.Helper()
	cfg := netcore.DefaultConfig(mode)
	cfg.ID, cfg.Transport.Link.Memory = must.Get(hlc.ParseID(name)), n.links
	if mode != netcore.Client {
		cfg.Listen = []string{"mem/" + name}
	}
	for _, change := range tweaks {
		change(&cfg)
	}
	s := must.Get(netcore.Open(n.Context(), cfg))
	n.Cleanup(func() { _ = s.Close() })
	synctest.Wait()
	return s
}

func (n *network) router(name string, tweaks ...tweak) *netcore.Session {
	return n.open(netcore.Router, name, tweaks...)
}

func (n *network) peer(name string, tweaks ...tweak) *netcore.Session {
	return n.open(netcore.Peer, name, tweaks...)
}

func (n *network) client(name, gateway string, tweaks ...tweak) *netcore.Session {
	return n.open(netcore.Client, name, append(tweaks, via(gateway))...)
}

// log collects lines from handlers.
type log struct {
	mu    sync.Mutex
	lines []string
}

func (l *log) add(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, fmt.Sprintf(format, args...))
}

func (l *log) sample(s *netcore.Sample) { l.add("%v %s", s.Kind, s.Key) }

// take returns what has been added once the network is quiet.
func (l *log) take() []string {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := l.lines
	l.lines = nil
	return lines
}

func (n *network) expect(got []string, want ...string) {
	n.Helper()
	if !slices.Equal(got, want) {
		n.Errorf("got %q, want %q", got, want)
	}
}

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

func subscribe(s *netcore.Session, keyExpr string, opts ...netcore.Option) *log {
	l := new(log)
	must.Get(s.Subscribe(keyExpr, l.sample, opts...))
	synctest.Wait()
	return l
}

// answer declares a queryable that replies with a name.
func answer(s *netcore.Session, keyExpr, name string, opts ...netcore.Option) *netcore.Queryable {
	defer synctest.Wait()
	return must.Get(s.Queryable(keyExpr, func(q *netcore.Query) {
		_ = q.Reply(&netcore.Sample{Key: q.Key, Payload: []byte(name)})
	}, opts...))
}

// hold declares a queryable that keeps its queries and never answers.
func hold(s *netcore.Session, keyExpr string, opts ...netcore.Option) <-chan *netcore.Query {
	defer synctest.Wait()
	held := make(chan *netcore.Query, 100)
	must.Get(s.Queryable(keyExpr, func(q *netcore.Query) { held <- q.Keep() }, opts...))
	return held
}

// ask returns every payload and error, sorted, once the counters have caught up too.
func ask(s *netcore.Session, selector string, opts ...netcore.Option) (lines []string) {
	synctest.Wait()
	defer synctest.Wait()
	opts = append([]netcore.Option{netcore.WithConsolidation(netcore.ConsolidateNone)}, opts...)
	for reply, err := range s.Get(context.Background(), selector, opts...) {
		if err != nil {
			lines = append(lines, "error: "+err.Error())
		} else {
			lines = append(lines, string(reply.Payload))
		}
	}
	return sorted(lines)
}

func alive(s *netcore.Session, keyExpr string) (keys []string) {
	synctest.Wait()
	for reply, err := range s.Liveliness().Get(context.Background(), keyExpr) {
		keys = append(keys, must.Get(reply, err).Key)
	}
	return keys
}

// pass lets virtual time go by.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

var complete = netcore.WithComplete(true)
