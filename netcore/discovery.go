package netcore

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/routing"
	"github.com/varve-io/varve/netcore/transport"
)

// maxDiscoveryDials bounds the discovered nodes that are being dialed at once.
const maxDiscoveryDials = 256

// discovery dials the nodes that gossip and scouting turn up.
type discovery struct {
	node    *Node
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// changed wakes a starting node to look again at whom it has met.
	changed chan struct{}

	mu      sync.Mutex
	dialing map[hlc.ID]bool
}

func newDiscovery(n *Node) *discovery {
	d := &discovery{node: n, changed: make(chan struct{}, 1), dialing: map[hlc.ID]bool{}}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d
}

func (d *discovery) gossip() routing.Gossip {
	cfg := d.node.cfg.Scouting.Gossip
	g := routing.Gossip{Enabled: cfg.Enabled, Multihop: cfg.Multihop, Locators: d.node.Locators}
	g.Discovered = func(id hlc.ID, mode Mode, locators []string) { d.found(cfg.Autoconnect, id, mode, locators) }
	for _, mode := range cfg.Target {
		g.Targets |= mode
	}
	return g
}

func (d *discovery) nudge() {
	select {
	case d.changed <- struct{}{}:
	default:
	}
}

// found dials a node in the background, if the rule says so.
func (d *discovery) found(rule Autoconnect, id hlc.ID, mode Mode, locators []string) {
	own := d.node.ID()
	if id == own || !slices.Contains(rule.Modes, mode) || slices.Contains(rule.GreaterID, mode) && own.Compare(id) < 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dialing[id] || len(d.dialing) == maxDiscoveryDials || d.ctx.Err() != nil {
		return
	}
	d.dialing[id] = true
	d.workers.Go(func() {
		d.dial(d.ctx, id, locators)
		d.mu.Lock()
		delete(d.dialing, id)
		d.mu.Unlock()
		d.nudge()
	})
}

// dial tries each locator once, until the node is connected.
func (d *discovery) dial(ctx context.Context, id hlc.ID, locators []string) *transport.Transport {
	n := d.node
	for _, locator := range locators {
		if t := n.manager.Transport(id); t != nil {
			return t
		}
		// What follows "#" is local configuration, such as which files to read and
		// whom to trust, and is not another node's to set. Nor is which device or
		// pipe to write to.
		locator, _, _ = strings.Cut(locator, "#")
		e, err := link.ParseEndpoint(locator)
		if err != nil || e.Protocol == "serial" || e.Protocol == "unixpipe" || slices.Contains(n.cfg.Connect, locator) || n.cfg.wouldLetIn(e) {
			continue
		}
		t, err := n.manager.Dial(ctx, locator)
		if err != nil {
			n.cfg.Logger.Debug("cannot reach a discovered node", "id", id, "error", err)
		} else if t.Peer().ID == id || n.cfg.Mode == Client {
			return t
		}
	}
	return nil
}

// wouldLetIn reports whether dialing e would give a stranger the session that
// this node's listeners refuse to anyone without a password or certificate.
func (c *Config) wouldLetIn(e link.Endpoint) bool {
	t := &c.Transport
	return c.Mode != Client &&
		(t.Auth.Users != nil && t.Auth.User == "" || t.Link.TLS.Mutual && e.Protocol != "tls" && e.Protocol != "quic")
}

// start has a peer wait until it has met the nodes that it knows of, so that
// its first publications find their subscribers.
func (d *discovery) start(ctx context.Context) error {
	n := d.node
	if err := d.scout(ctx); err != nil || n.cfg.Mode != Peer {
		return err
	}
	delay := time.NewTimer(n.cfg.Scouting.Delay)
	defer delay.Stop()
	for !d.settled() {
		select {
		case <-d.changed:
		case <-delay.C:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (d *discovery) settled() bool {
	n := d.node
	// Nothing tells a peer that has only scouts that the last answer has come.
	scoutsOnly := n.cfg.Scouting.Multicast.Enabled && len(n.cfg.Connect) == 0
	if scoutsOnly || n.Stats().Faces < len(n.cfg.Connect) || !n.Routing().Greeted() {
		return false
	}
	d.mu.Lock()
	idle := len(d.dialing) == 0
	d.mu.Unlock()
	return idle && n.Routing().Greeted() // a dial may have ended since the first look
}

func (d *discovery) stop() {
	d.mu.Lock()
	d.cancel()
	d.mu.Unlock()
	d.workers.Wait()
}
