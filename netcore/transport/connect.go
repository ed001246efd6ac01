package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varve-io/varve/netcore/wire"
)

// Dial tries an endpoint once. If the node there is already connected, it
// returns that transport.
func (m *Manager) Dial(ctx context.Context, endpoint string) (*Transport, error) {
	t, err := m.config.parseTarget(endpoint, Policy{})
	if err != nil {
		return nil, err
	}
	connected, err := m.dial(ctx, t)
	return connected.transport, err
}

// connection is the outcome of a dial.
type connection struct {
	transport *Transport
	// lost is closed when the endpoint is worth dialing again.
	lost <-chan struct{}
}

func (m *Manager) dial(ctx context.Context, t target) (_ connection, err error) {
	if !m.enter() {
		return connection{}, ErrClosed
	}
	defer m.workers.Done()
	defer func() {
		if err != nil {
			err = fmt.Errorf("connect to %s: %w", t.endpoint, err)
		}
	}()
	ctx, release := m.bounded(ctx)
	defer release()
	limit := m.config.OpenTimeout
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no handshake within %v", limit))
	defer cancel()
	l, err := m.config.Link.Dial(ctx, t.endpoint)
	if err != nil {
		return connection{}, err
	}

	h := &handshake{manager: m, link: l, peer: Peer{Initiator: true}}
	var existing *Transport
	c, first, err := h.within(ctx, limit, func(ctx context.Context) (c *conn, first bool, err error) {
		c, first, existing, err = h.dial(ctx, t.affinity)
		return c, first, err
	})
	if farewell, _ := errors.AsType[closeReceived](err); farewell.Reason == wire.CloseMaxLinks {
		existing = m.Transport(h.peer.ID) // the other side may have dialed at the same time
	}
	if existing != nil {
		return connection{existing, existing.done}, nil
	} else if err != nil {
		return connection{}, err
	}
	if first {
		err = c.transport.open()
	}
	m.workers.Go(func() { c.transport.run(c) })
	if err != nil {
		return connection{}, err
	}
	return connection{c.transport, c.aborted}, nil
}

// Connect dials endpoints, and dials them again whenever they are lost, until
// the manager closes. A client keeps one of them connected, and other nodes all.
//
// It waits where the policy says to exit on failure or to try only once, and
// always for a client. ctx bounds only that wait.
func (m *Manager) Connect(ctx context.Context, endpoints []string, p Policy) error {
	targets, err := m.parseTargets(endpoints, p)
	if err != nil || len(targets) == 0 {
		return err
	}
	if !m.enter() {
		return ErrClosed
	}
	defer m.workers.Done()
	ctx, cancel := m.bounded(ctx)
	defer cancel()
	if m.identity.Mode == wire.Client {
		if len(targets) == 1 {
			p = targets[0].policy
		}
		return (&connector{manager: m, targets: targets, policy: p}).start(ctx, true)
	}
	for _, t := range targets {
		if t.endpoint.IsMulticast() {
			if err := m.bind(ctx, t); err != nil {
				return err
			}
			continue
		}
		c := &connector{manager: m, targets: []target{t}, policy: t.policy}
		if err := c.start(ctx, t.policy.ExitOnFailure || t.policy.Timeout == 0); err != nil {
			return err
		}
	}
	return nil
}

// connector keeps one of its targets connected.
type connector struct {
	manager *Manager
	targets []target
	policy  Policy

	current connection
	// reported is the last failure that was logged, so that a repeat is not.
	reported string
}

func (c *connector) start(ctx context.Context, wait bool) error {
	m := c.manager
	if !wait {
		m.workers.Go(func() {
			if c.policy.persist(m.ctx, c.tryAndReport) == nil {
				c.maintain()
			}
		})
		return nil
	}
	err := c.policy.persist(ctx, c.try)
	switch {
	case err == nil:
		m.workers.Go(c.maintain)
	case c.policy.ExitOnFailure:
		return err
	default:
		m.log.Warn("cannot connect", "error", err)
	}
	return nil
}

// redialPause lets the other side notice the loss too. Until it has, it refuses
// a new link from this node, which would cost a whole retry period.
const redialPause = 5 * time.Millisecond

// maintain redials after each loss, for ever whatever the policy's timeout.
func (c *connector) maintain() {
	m := c.manager
	for {
		since := time.Now()
		select {
		case <-m.ctx.Done():
			return
		case <-c.current.lost:
		}
		if m.identity.Mode == wire.Client {
			<-c.current.transport.done // it must never have two routers at once
		}
		// A link that lasted is redialed almost at once, and one that did not after a pause.
		if !sleep(m.ctx, max(redialPause, max(c.policy.Retry.Initial, minRetry)-time.Since(since))) {
			return
		}
		if (Policy{Timeout: -1, Retry: c.policy.Retry}).persist(m.ctx, c.tryAndReport) != nil {
			return
		}
	}
}

func (c *connector) try(ctx context.Context) error {
	var errs []error
	for _, t := range c.targets {
		connected, err := c.manager.dial(ctx, t)
		if err == nil {
			c.current = connected
			return nil
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (c *connector) tryAndReport(ctx context.Context) error {
	err := c.try(ctx)
	switch {
	case err == nil:
		c.reported = ""
	case errors.Is(err, ErrSelf):
		c.manager.log.Warn("not connecting to an endpoint", "error", err)
	case ctx.Err() == nil && err.Error() != c.reported:
		c.reported = err.Error()
		c.manager.log.Warn("cannot connect, will keep trying", "error", err)
	}
	return err
}
