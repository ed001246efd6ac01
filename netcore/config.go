package netcore

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/routing"
	"github.com/varve-io/varve/netcore/transport"
	"github.com/varve-io/varve/netcore/wire"
)

// Mode is a node's role.
type Mode = wire.Mode

// The modes.
const (
	// Router relays for the clients and peers attached to it, and for other routers.
	Router = wire.Router
	// Peer links to every other peer, and relays only for its own clients.
	Peer = wire.Peer
	// Client has one link, to a router or peer.
	Client = wire.Client
)

// Config holds a node's settings. Start from DefaultConfig.
type Config struct {
	Settings
	// Listen and Connect are endpoints, such as "tcp/127.0.0.1:7447".
	Listen, Connect           []string
	ListenRetry, ConnectRetry Retry

	// Namespace, unless empty, is put before every key that this node's sessions
	// send, and taken off those that they receive.
	Namespace string
	// PublicationQoS overrides the settings of this node's own publications. The
	// first entry that applies is used.
	PublicationQoS []PublicationQoS

	Transport transport.Config
	Scouting  Scouting
}

// Settings are the fields of a Config that routing reads: ID, Mode, Clock,
// Logger, timestamping, timeouts, link weights, Filters and Limits.
type Settings = routing.Settings

// Limits bound what one neighbour or session may ask of a node.
type Limits = routing.Limits

// Retry says how hard to try an endpoint.
type Retry struct {
	// Timeout is how long to keep trying: zero for one try, negative for ever.
	Timeout time.Duration
	// ExitOnFailure makes the start wait for the outcome, and fail with it.
	ExitOnFailure bool
	// The pause between tries starts at InitialPeriod and grows by Factor.
	InitialPeriod, MaxPeriod time.Duration
	Factor                   float64
}

func retryOf(p transport.Policy) Retry {
	return Retry{p.Timeout, p.ExitOnFailure, p.Retry.Initial, p.Retry.Max, p.Retry.Factor}
}

func (r Retry) policy() transport.Policy {
	return transport.Policy{
		Timeout: r.Timeout, ExitOnFailure: r.ExitOnFailure,
		Retry: transport.Retry{Initial: r.InitialPeriod, Max: r.MaxPeriod, Factor: r.Factor},
	}
}

// Scouting says how a node finds others that it was not told of.
type Scouting struct {
	// Timeout is how long a client with no endpoints looks for a router.
	Timeout time.Duration
	// Delay is the longest that a starting peer waits to meet its neighbours.
	Delay     time.Duration
	Multicast Multicast
	Gossip    Gossip
}

// Multicast is scouting by UDP multicast.
type Multicast struct {
	Enabled            bool
	Address, Interface string
	TTL                int
	// Listen answers other nodes' scouts.
	Listen      bool
	Autoconnect Autoconnect
}

// Gossip is scouting through the neighbours that a node already has.
type Gossip struct {
	Enabled bool
	// Multihop passes on hearsay. All nodes must agree on it.
	Multihop bool
	// Target lists the modes of the neighbours that are told.
	Target      []Mode
	Autoconnect Autoconnect
}

// Autoconnect says which discovered nodes to dial.
type Autoconnect struct {
	Modes []Mode
	// GreaterID lists those of Modes that are dialed only if this node's id is
	// the greater, so that two nodes do not dial each other at once.
	GreaterID []Mode
}

// PublicationQoS replaces some settings of the puts and deletes whose key one
// of its expressions includes. Zero and nil fields change nothing.
type PublicationQoS struct {
	KeyExprs            []string
	Priority            Priority
	Congestion          Congestion
	Express, BestEffort *bool
	Destination         *Locality
}

// DefaultConfig returns Zenoh's defaults, except that the node listens nowhere
// and sends no multicast.
func DefaultConfig(mode Mode) Config {
	var dial Autoconnect
	if mode != Router {
		dial.Modes = []Mode{Router, Peer}
	}
	return Config{
		Settings: Settings{
			Mode: mode, Timestamping: mode == Router, BrokerPeers: true,
			QueryTimeout: 10 * time.Second, InterestTimeout: 10 * time.Second, Limits: routing.DefaultLimits(),
		},
		ListenRetry:  retryOf(transport.DefaultListenPolicy()),
		ConnectRetry: retryOf(transport.DefaultConnectPolicy(mode)),
		Transport:    transport.DefaultConfig(),
		Scouting: Scouting{
			Timeout:   3 * time.Second,
			Delay:     500 * time.Millisecond,
			Multicast: Multicast{Address: "224.0.0.224:7446", Interface: "auto", TTL: 1, Listen: true, Autoconnect: dial},
			Gossip:    Gossip{Enabled: true, Target: []Mode{Router, Peer}, Autoconnect: dial},
		},
	}
}

// complete checks c and fills in what may be left out.
func (c *Config) complete() error {
	switch {
	case c.Mode != Router && c.Mode != Peer && c.Mode != Client, c.Limits.TableBytes <= 0, c.Limits.PendingQueries <= 0:
		return errors.New("the configuration has no mode or no limits: start from DefaultConfig")
	case c.QueryTimeout <= 0 || c.InterestTimeout <= 0:
		return errors.New("the query and interest timeouts must be positive")
	case c.Namespace != "" && (keyexpr.Validate(c.Namespace) != nil || keyexpr.IsWild(c.Namespace)):
		return fmt.Errorf("namespace %q is not a key without wildcards", c.Namespace)
	}
	for _, rule := range c.PublicationQoS {
		for _, expr := range rule.KeyExprs {
			if err := keyexpr.Validate(expr); err != nil {
				return fmt.Errorf("publication QoS: %w", err)
			}
		}
	}
	if err := c.Filters.Validate(); err != nil {
		return err
	}
	if c.ID.IsZero() && c.Clock != nil {
		c.ID = c.Clock.ID()
	} else if c.ID.IsZero() {
		c.ID = hlc.NewID()
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if c.Clock != nil {
		return nil
	}
	options, err := hlc.OptionsFromEnv()
	c.Clock = hlc.NewClock(c.ID, options)
	return err
}
