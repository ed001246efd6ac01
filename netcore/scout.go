package netcore

import (
	"context"
	"fmt"
	"iter"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/scouting"
	"github.com/varve-io/varve/netcore/wire"
)

// Hello is a node that answered a scout.
type Hello struct {
	ID       hlc.ID
	Mode     Mode
	Locators []string
}

// Scout looks for nodes of the given modes by multicast until ctx ends, and
// yields each once. It uses the address, interface and TTL of m.
func Scout(ctx context.Context, m Multicast, modes ...Mode) iter.Seq2[Hello, error] {
	return func(yield func(Hello, error) bool) {
		seen := map[hlc.ID]bool{}
		err := scouting.Scout(ctx, m.group(), modeSet(modes), func(h wire.Hello) bool {
			repeat := seen[h.ID]
			seen[h.ID] = true
			return repeat || yield(Hello{h.ID, h.Mode, h.Locators}, nil)
		})
		if err != nil {
			yield(Hello{}, err)
		}
	}
}

func (m Multicast) group() scouting.Config {
	return scouting.Config{Address: m.Address, Interface: m.Interface, TTL: m.TTL}
}

func modeSet(modes []Mode) (set Mode) {
	for _, mode := range modes {
		set |= mode
	}
	return set
}

// scout starts multicast scouting, if it is on. A router or peer can do without
// it, and only warns if it fails. A client with no endpoints waits for a node.
func (d *discovery) scout(ctx context.Context) error {
	cfg := &d.node.cfg
	m := cfg.Scouting.Multicast
	if !m.Enabled || cfg.Mode == Client && len(cfg.Connect) > 0 {
		return nil
	}
	if cfg.Mode == Client {
		ctx, cancel := context.WithTimeout(ctx, cfg.Scouting.Timeout)
		defer cancel()
		lost, err := d.findGateway(ctx)
		if err == nil {
			d.spawn(func() { d.keepGateway(lost) })
		}
		return err
	}
	if m.Listen {
		if responder, err := scouting.NewResponder(m.group()); err != nil {
			cfg.Logger.Warn("cannot answer multicast scouts", "error", err)
		} else {
			d.spawn(func() { responder.Run(d.ctx, cfg.ID, cfg.Mode, d.node.Locators) })
		}
	}
	if modes := modeSet(m.Autoconnect.Modes); modes != 0 {
		d.spawn(func() {
			err := scouting.Scout(d.ctx, m.group(), modes, func(h wire.Hello) bool {
				d.found(m.Autoconnect, h.ID, h.Mode, h.Locators)
				return true
			})
			if err != nil {
				cfg.Logger.Warn("cannot scout by multicast", "error", err)
			}
		})
	}
	return nil
}

// spawn runs work, which must end with d.ctx, in the background.
func (d *discovery) spawn(work func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		go work()
	} else {
		d.workers.Go(work)
	}
}

// findGateway connects a client to the first node that it finds and can reach.
func (d *discovery) findGateway(ctx context.Context) (lost <-chan struct{}, err error) {
	m := d.node.cfg.Scouting.Multicast
	err = scouting.Scout(ctx, m.group(), modeSet(m.Autoconnect.Modes), func(h wire.Hello) bool {
		if t := d.dial(ctx, h.ID, h.Locators); t != nil {
			lost = t.Done()
		}
		return lost == nil
	})
	if err == nil && lost == nil {
		err = fmt.Errorf("%w: no reachable node answered a scout to %s", ErrNotConnected, m.Address)
	}
	return lost, err
}

func (d *discovery) keepGateway(lost <-chan struct{}) {
	for {
		select {
		case <-d.ctx.Done():
			return
		case <-lost:
		}
		// The pause keeps a node that accepts and hangs up from making us spin.
		pause, cancel := context.WithTimeout(d.ctx, d.node.cfg.Scouting.Delay)
		<-pause.Done()
		cancel()
		if found, err := d.findGateway(d.ctx); err == nil {
			lost = found
		}
	}
}
