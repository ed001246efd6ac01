package transport

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

// minBatchSize leaves room for a fragment's header and some of its message.
const minBatchSize = 32

// Identity is how a node presents itself.
type Identity struct {
	ID     hlc.ID
	Mode   wire.Mode
	Region string
}

// Config tunes and secures a node's transports. Start from DefaultConfig.
type Config struct {
	// Lease is how long the other side should wait for a sign of life, and
	// KeepAlives how many of those an idle link sends in that time.
	Lease      time.Duration
	KeepAlives int
	// BatchSize and Resolution are offers; the smaller of both sides' is used.
	BatchSize  int
	Resolution wire.Resolution
	// QoS, Compression and LowLatency are used if both sides ask for them.
	// LowLatency does without frames, and so without QoS and large messages.
	QoS, Compression, LowLatency bool

	// OpenTimeout bounds dialing with its handshake, and AcceptTimeout the
	// handshake of an accepted link.
	OpenTimeout, AcceptTimeout time.Duration
	// StallTimeout is how long a full queue may make no progress before
	// messages for it are dropped. Towards a router the wait is twice as long,
	// and a client waits five times as long.
	StallTimeout time.Duration

	// MaxPending limits the accepted links that are still in their handshake.
	MaxPending  int
	MaxSessions int
	// MaxLinks limits the links of one session.
	MaxLinks int
	// MaxMessageSize limits one message, in bytes, in both directions.
	MaxMessageSize int

	Auth      Auth
	Multicast Multicast
	Link      link.Config
}

// DefaultConfig returns zenohd's defaults, with more room for clients.
func DefaultConfig() Config {
	return Config{
		Lease:          10 * time.Second,
		KeepAlives:     4,
		BatchSize:      math.MaxUint16,
		Resolution:     wire.DefaultResolution,
		QoS:            true,
		OpenTimeout:    10 * time.Second,
		AcceptTimeout:  10 * time.Second,
		StallTimeout:   2 * time.Second,
		MaxPending:     1024,
		MaxSessions:    10_000,
		MaxLinks:       1,
		MaxMessageSize: 1 << 30,
		Multicast:      Multicast{JoinInterval: 2500 * time.Millisecond, MaxMembers: 1000},
	}
}

// Validate reports the first setting that cannot work.
func (c *Config) Validate() error {
	switch {
	case c.Lease < time.Millisecond || c.KeepAlives < 1:
		return errors.New("the lease must be at least 1 ms, with at least one keep-alive")
	case c.BatchSize < minBatchSize || c.BatchSize > math.MaxUint16:
		return fmt.Errorf("the batch size is %d: want %d to %d", c.BatchSize, minBatchSize, math.MaxUint16)
	case c.LowLatency && c.QoS:
		return errors.New("low latency and QoS cannot both be enabled")
	case min(c.OpenTimeout, c.AcceptTimeout, c.StallTimeout, c.Multicast.JoinInterval) <= 0:
		return errors.New("the open, accept and stall timeouts and the join interval must be above zero")
	case min(c.MaxPending, c.MaxSessions, c.MaxLinks, c.MaxMessageSize) < 1:
		return errors.New("the limits on handshakes, sessions, links and message size must be at least 1")
	case (c.Auth.User == "") != (c.Auth.Password == ""):
		return errors.New("a user and a password must be given together")
	case c.Auth.PrivateKey == nil && c.Auth.KnownKeys != nil:
		return errors.New("known public keys need a private key of this node's own")
	case c.Auth.PrivateKey != nil && c.Auth.PrivateKey.N.BitLen() < minOwnKeyBits:
		return fmt.Errorf("the private key must have at least %d bits", minOwnKeyBits)
	}
	return nil
}
