package quorum_test

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/memory"
	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/quorum"
	"github.com/varve-io/varve/server/replica"
	"github.com/varve-io/varve/server/storage"
)

// These tests use storages without replication, so that nothing but a quorum
// ever moves data between them.

// node is a router with a coordinator.
type node struct {
	*netcore.Node
	t           testing.TB
	session     *netcore.Session
	coordinator *quorum.Coordinator
	client      *client.Client
	skew        atomic.Int64
}

func configFor(mode netcore.Mode, to ...*node) netcore.Config {
	cfg := netcore.DefaultConfig(mode)
	cfg.Scouting.Multicast.Enabled, cfg.Scouting.Gossip.Enabled = false, false
	for _, other := range to {
		cfg.Connect = append(cfg.Connect, other.Locators()[0])
	}
	return cfg
}

func startNode(t testing.TB, to ...*node) *node {
	return startWith(t, configFor(netcore.Router, to...))
}

func startWith(t testing.TB, cfg netcore.Config) *node {
	cfg.Listen = []string{"tcp/127.0.0.1:0"}
	n := newNode(t, cfg)
	must.Pass(t, n.Start(t.Context()))
	return n
}

// newNode returns a node that has yet to start.
func newNode(t testing.TB, cfg netcore.Config) *node {
	n := &node{t: t}
	cfg.Clock = hlc.NewClock(hlc.NewID(), hlc.Options{Physical: func() time.Time { return time.Now().Add(time.Duration(n.skew.Load())) }})
	n.Node = must.Get(netcore.NewNode(cfg))
	n.session, n.client = n.Session(), client.New(n.Session(), testkit.Patience)
	directory := must.Get(replica.WatchDirectory(n.session))
	n.coordinator = quorum.Start(n.session, directory)
	t.Cleanup(func() {
		n.coordinator.Close()
		must.Pass(t, errors.Join(directory.Close(), n.Close()))
	})
	return n
}

// attach opens a client's session on the node.
func (n *node) attach() *netcore.Session {
	session := must.Get(netcore.Open(n.t.Context(), configFor(netcore.Client, n)))
	n.t.Cleanup(func() { must.Pass(n.t, session.Close()) })
	return session
}

// disk is a volume that a test can stall or fill.
type disk struct {
	backends.Store
	reads, writes, syncs sync.RWMutex // held to stall them
	refuse               atomic.Pointer[func(*backends.Event) error]
}

func pass(gate *sync.RWMutex) {
	gate.RLock()
	defer gate.RUnlock()
}

func (d *disk) View() (backends.View, error) { pass(&d.reads); return d.Store.View() }
func (d *disk) Begin() (backends.Tx, error)  { pass(&d.writes); return d.Store.Begin() }
func (d *disk) Sync() error                  { pass(&d.syncs); return d.Store.Sync() }

func (d *disk) Admit(e *backends.Event) error {
	if refuse := d.refuse.Load(); refuse != nil {
		return (*refuse)(e)
	}
	return nil
}

// stall holds a gate until the result is called, or the test ends.
func stall(t testing.TB, gate *sync.RWMutex) (release func()) {
	gate.Lock()
	release = sync.OnceFunc(gate.Unlock)
	t.Cleanup(release)
	return release
}

type store struct {
	*storage.Storage
	*node
	disk *disk
}

var names atomic.Int64

func (n *node) store(config storage.Config) *store { return n.storeOn(memory.Open(), config) }

func (n *node) storeOn(volume backends.Store, config storage.Config) *store {
	config.Name = fmt.Sprint("s", names.Add(1))
	s := &store{node: n, disk: &disk{Store: volume}}
	s.Storage = must.Get(storage.Open(config, s.disk, n.Clock(), slog.New(slog.DiscardHandler)))
	must.Pass(n.t, s.Attach(n.session))
	host := must.Get(n.coordinator.Host(s.Storage))
	announcement := must.Get(replica.Announce(n.session, s.Storage))
	n.t.Cleanup(func() {
		_ = announcement.Close() // the test may have closed the node
		must.Pass(n.t, errors.Join(host.Close(), s.Close()))
	})
	return s
}

// startGroup starts a plain router, and size nodes around it that each store r/**.
func startGroup(t testing.TB, size int, history bool) (hub *node, stores []*store) {
	hub = startNode(t)
	for range size {
		stores = append(stores, startNode(t, hub).store(storage.Config{KeyExpr: "r/**", Complete: true, History: history}))
	}
	hub.await("r/probe", size)
	for _, s := range stores {
		s.await("r/probe", size)
	}
	return hub, stores
}

// await returns once the node can read key from that many replicas.
func (n *node) await(key string, replicas int) {
	n.t.Helper()
	testkit.Eventually(n.t, func() error {
		_, err := n.tryList(fmt.Sprint(key, "?_complete=", replicas))
		return err
	})
}

func (n *node) tryList(selector string, options ...netcore.Option) ([]string, error) {
	lines := []string{}
	for reply, err := range n.client.Get(n.t.Context(), selector, options...) {
		if err != nil {
			return lines, err
		}
		if reply.Kind == netcore.Delete {
			lines = append(lines, reply.Key+" deleted")
		} else {
			lines = append(lines, reply.Key+"="+string(reply.Payload))
		}
	}
	return lines, nil
}

func (n *node) expect(selector string, want ...string) {
	n.t.Helper()
	if got, err := n.tryList(selector); err != nil || !slices.Equal(got, want) {
		n.t.Fatalf("%s gave %q and error %v, want %q", selector, got, err, want)
	}
}

// own lists what this storage alone holds.
func (s *store) own(selector string) []string {
	return must.Get(s.tryList(selector, netcore.WithLocality(netcore.LocalOnly)))
}

func (s *store) expectOwn(selector string, want ...string) {
	s.t.Helper()
	if got := s.own(selector); !slices.Equal(got, want) {
		s.t.Fatalf("one replica's %s is %q, want %q", selector, got, want)
	}
}

// plant writes to this storage alone.
func (s *store) plant(events ...backends.Event) {
	s.t.Helper()
	must.Pass(s.t, s.Write(s.t.Context(), events...))
}

var epoch = hlc.FromTime(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC))

func at(second int) hlc.Timestamp {
	return hlc.Timestamp{Time: epoch.Add(time.Duration(second) * time.Second), ID: hlc.ID{1}}
}

func put(key, value string, second int) backends.Event {
	return backends.Event{Key: key, Timestamp: at(second), Value: backends.Value{Payload: []byte(value)}}
}

func remove(key string, kind backends.Kind, second int) backends.Event {
	return backends.Event{Key: key, Kind: kind, Timestamp: at(second)}
}

func expectError(t testing.TB, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want kind %q with %q", err, kind, text)
	}
}

func errorOf[T any](_ T, err error) error { return err }
