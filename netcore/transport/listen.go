package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

const (
	// acceptPause follows a failed Accept, as when descriptors have run out.
	acceptPause = 100 * time.Millisecond
	// refusalLogGap is the least time between two warnings about refused links.
	refusalLogGap = time.Second
)

// Listen binds endpoints, which take no link before Start. It waits for those
// whose policy says to exit on failure, and tries the others again in the
// background.
func (m *Manager) Listen(ctx context.Context, endpoints []string, p Policy) error {
	targets, err := m.parseTargets(endpoints, p)
	if err != nil {
		return err
	}
	if !m.enter() {
		return ErrClosed
	}
	defer m.workers.Done()
	ctx, cancel := m.bounded(ctx)
	defer cancel()
	for _, t := range targets {
		bind := func(ctx context.Context) error { return m.bind(ctx, t) }
		if t.policy.ExitOnFailure {
			if err := t.policy.persist(ctx, bind); err != nil {
				return err
			}
		} else if err := bind(ctx); err != nil {
			m.log.Warn("cannot listen", "error", err)
			if t.policy.Timeout != 0 {
				m.workers.Go(func() { _ = t.policy.persist(m.ctx, bind) })
			}
		}
	}
	return nil
}

func (m *Manager) bind(ctx context.Context, t target) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("listen on %s: %w", t.endpoint, err)
		}
	}()
	if t.endpoint.IsMulticast() {
		return m.joinGroup(t)
	}
	l, err := m.config.Link.Listen(ctx, t.endpoint)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return errors.Join(ErrClosed, l.Close())
	}
	m.listeners = append(m.listeners, l)
	m.workers.Go(func() { m.acceptAll(l, t) })
	return nil
}

func (m *Manager) acceptAll(listener link.Listener, t target) {
	select {
	case <-m.started:
	case <-m.ctx.Done():
		return
	}
	for {
		l, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			m.logRefusal(t.endpoint.String(), err)
			if !sleep(m.ctx, acceptPause) {
				return
			}
			continue
		}
		if m.ctx.Err() != nil {
			_ = l.Close()
			return
		}
		select {
		case m.pending <- struct{}{}:
			m.workers.Go(func() { m.welcome(l, t.affinity) })
		default:
			m.logRefusal(l.Info().Remote, fmt.Errorf("the limit of %d pending handshakes is reached", cap(m.pending)))
			_ = l.Close()
		}
	}
}

// welcome runs an accepted link from its handshake to its end.
func (m *Manager) welcome(l link.Link, own affinity) {
	h := &handshake{manager: m, link: l}
	c, first, err := h.within(m.ctx, m.config.AcceptTimeout, func(ctx context.Context) (*conn, bool, error) {
		return h.accept(ctx, own)
	})
	<-m.pending
	if err != nil {
		m.logRefusal(l.Info().Remote, err)
		return
	}
	if first {
		if err := c.transport.open(); err != nil {
			m.logRefusal(c.info.Remote, err)
		}
	}
	c.transport.run(c)
}

// within runs one side of the handshake, and closes the link if that fails or
// is not over in time.
func (h *handshake) within(
	ctx context.Context, limit time.Duration, side func(context.Context) (*conn, bool, error),
) (c *conn, first bool, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no handshake within %v", limit))
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = h.link.Close() })()
	if inner, ok := h.link.(link.Handshaker); ok && !h.peer.Initiator {
		err = inner.Handshake(ctx)
	}
	if err == nil {
		h.input = newInput(h.link, h.link.Info())
		c, first, err = side(ctx)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		h.fail(err)
	}
	return c, first, err
}

func (m *Manager) logRefusal(remote string, err error) {
	m.stats.refused.Add(1)
	// Port probes and two nodes that dial each other are everyday events.
	_, theirChoice := errors.AsType[closeReceived](err)
	ours, _ := errors.AsType[refusal](err)
	routine := theirChoice || ours.reason == wire.CloseMaxLinks || errors.Is(err, errHungUp) || m.ctx.Err() != nil
	level := slog.LevelDebug
	m.mu.Lock()
	if now := m.now(); !routine && now >= m.nextRefusalLog {
		level, m.nextRefusalLog = slog.LevelWarn, now+refusalLogGap
	}
	m.mu.Unlock()
	m.log.Log(context.Background(), level, "refused a link", "link", remote, "cause", err)
}
