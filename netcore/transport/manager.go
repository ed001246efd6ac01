package transport

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

// Manager owns a node's listeners and transports.
type Manager struct {
	identity   Identity
	config     Config
	handler    Handler
	log        *slog.Logger
	epoch      time.Time
	seed       maphash.Seed
	stats      counters
	assembling allowance
	// multilinkKey is nil unless a session may have several links.
	multilinkKey *rsa.PrivateKey

	// ctx ends when Close begins, and started is closed by Start.
	ctx       context.Context
	stop      context.CancelFunc
	started   chan struct{}
	startOnce sync.Once
	workers   sync.WaitGroup
	// pending holds a value for each accepted link that is in its handshake.
	pending chan struct{}

	mu         sync.Mutex // taken before any transport's
	transports map[hlc.ID]*Transport
	// opening counts the OPENs that this node has sent and awaits an answer to.
	opening   map[hlc.ID]int
	listeners []link.Listener
	// nextRefusalLog keeps a flood of bad links from flooding the log.
	nextRefusalLog time.Duration
}

// NewManager returns a manager with no listener or transport. A nil logger
// discards.
func NewManager(identity Identity, config Config, handler Handler, log *slog.Logger) (*Manager, error) {
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("transport: %w", err)
	}
	if identity.ID.IsZero() || len(identity.Region) > wire.MaxRegion {
		return nil, fmt.Errorf("transport: a node needs an id, and a region name of at most %d bytes", wire.MaxRegion)
	}
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	m := &Manager{
		identity: identity, config: config, handler: handler, log: log,
		epoch: time.Now(), seed: maphash.MakeSeed(),
		started: make(chan struct{}), pending: make(chan struct{}, config.MaxPending),
		transports: map[hlc.ID]*Transport{}, opening: map[hlc.ID]int{},
	}
	if config.MaxLinks > 1 {
		var err error
		if m.multilinkKey, err = rsa.GenerateKey(rand.Reader, multilinkKeyBits); err != nil {
			return nil, fmt.Errorf("transport: %w", err)
		}
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	return m, nil
}

// Start lets the listeners accept.
func (m *Manager) Start() { m.startOnce.Do(func() { close(m.started) }) }

// Transport returns the transport to a node, or nil.
func (m *Manager) Transport(id hlc.ID) *Transport {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.transports[id]
}

// Locators says where other nodes can reach this one.
func (m *Manager) Locators() []string {
	m.mu.Lock()
	listeners := slices.Clone(m.listeners)
	m.mu.Unlock()
	var locators []string
	for _, l := range listeners {
		locators = append(locators, l.Locators()...)
	}
	return locators
}

// Close stops dialing and accepting, drains every transport, and waits for all
// that the manager started. A Receiver must not call it. For a client, whose
// messages have no other way, it reports a drain that did not finish.
func (m *Manager) Close() error {
	m.mu.Lock()
	m.stop()
	transports, listeners := slices.Collect(maps.Values(m.transports)), m.listeners
	m.listeners = nil
	m.mu.Unlock()
	for _, t := range transports {
		t.Close()
	}
	var errs []error
	for _, t := range transports {
		if <-t.done; m.identity.Mode == wire.Client && errors.Is(t.err, ErrDropped) {
			errs = append(errs, t.err)
		}
	}
	for _, l := range listeners { // only now: some links share their listener's socket
		errs = append(errs, l.Close())
	}
	m.workers.Wait()
	return errors.Join(errs...)
}

// enter counts the caller among the workers, unless the manager is closing.
func (m *Manager) enter() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return false
	}
	m.workers.Add(1)
	return true
}

// bounded returns a context that also ends with the manager.
func (m *Manager) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	release := context.AfterFunc(m.ctx, cancel)
	return ctx, func() { release(); cancel() }
}

// now reads the monotonic clock, which is cheaper than time.Now.
func (m *Manager) now() time.Duration { return time.Since(m.epoch) }

// initialSN is the same for every link to a peer, since they share their numbers.
func (m *Manager) initialSN(peer hlc.ID, resolution wire.Resolution) uint32 {
	return uint32(maphash.Comparable(m.seed, peer)) & resolution.SNMask()
}

func (m *Manager) logLinkEnd(c *conn, err error) {
	level := slog.LevelDebug
	for _, notable := range []error{wire.ErrMalformed, ErrTooLarge, ErrExpired, ErrDropped, errBacklog, errLostControl} {
		if errors.Is(err, notable) {
			level = slog.LevelWarn
		}
	}
	m.log.Log(context.Background(), level, "link closed", "node", c.transport.peer.ID, "link", c.info.Remote, "cause", err)
}
