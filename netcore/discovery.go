package netcore

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/routing"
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
		d.dial(id, locators)
		d.mu.Lock()
		delete(d.dialing, id)
		d.mu.Unlock()
		d.nudge()
	})
}

// dial tries each locator once, until the node is connected.
func (d *discovery) dial(id hlc.ID, locators []string) {
	n := d.node
	for _, locator := range locators {
		if n.manager.Transport(id) != nil {
			return
		}
		// What follows "#" is local configuration, such as which files to read and
		// whom to trust, and is not another node's to set.
		locator, _, _ = strings.Cut(locator, "#")
		if slices.Contains(n.cfg.Connect, locator) {
			continue
		}
		if _, err := n.manager.Dial(d.ctx, locator); err != nil {
			n.cfg.Logger.Debug("cannot reach a discovered node", "id", id, "error", err)
		}
	}
}

// start has a peer wait until it has met the nodes that it knows of, so that
// its first publications find their subscribers.
func (d *discovery) start(ctx context.Context) error {
	n := d.node
	if n.cfg.Mode != Peer {
		return nil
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
	if n.Stats().Faces < len(n.cfg.Connect) || !n.Routing().Greeted() {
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
