// Package link opens the connections that Zenoh sessions run over. It knows
// endpoints and sockets, and nothing of the messages that they carry.
package link

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"
)

// maxBatch is the largest batch that Zenoh's 16-bit sizes allow.
const maxBatch = 1<<16 - 1

// Link is one connection. One goroutine may read while another writes, and
// Close interrupts both. Unless the link is streamed, each Read and each Write
// is one whole batch.
type Link interface {
	io.ReadWriteCloser
	Info() Info
}

// What a Link may offer besides.
type (
	// Handshaker is an accepted link with a handshake of its own, which must
	// run before anything else. Info is complete only after it.
	Handshaker interface {
		Handshake(ctx context.Context) error
	}
	// TryWriter writes as much as it can without waiting. It leaves any error
	// for the next Write to report.
	TryWriter interface{ TryWrite(b []byte) int }
	// HalfCloser ends its output and can still be read.
	HalfCloser interface{ CloseWrite() error }
	// IdleReporter knows how long ago the system last sent data to the other
	// side. That shows progress while a Write waits for a large buffer to drain.
	IdleReporter interface {
		Idle() (d time.Duration, known bool)
	}
)

// Info describes a link.
type Info struct {
	Protocol string
	// Local and Remote are locators.
	Local, Remote string
	// Interfaces names the network interfaces that hold the local address.
	Interfaces []string
	// CommonName is from the other side's verified certificate, if it has one.
	CommonName string
	// Expires, unless zero, is when that certificate makes the link end.
	Expires  time.Time
	Reliable bool
	Streamed bool
	// Abrupt says that Close loses what was written and not yet read.
	Abrupt bool
	// MTU is the size of the largest batch.
	MTU int
}

// Listener accepts links. Close leaves the accepted ones open, unless they
// share the listener's socket.
type Listener interface {
	// Accept returns net.ErrClosed once the listener is closed.
	Accept() (Link, error)
	// Locators says where others can reach the listener.
	Locators() []string
	Close() error
}

// Config holds the settings that an endpoint does not give itself.
type Config struct {
	// Protocols lists those that may be used. Nil allows all.
	Protocols []string
	// TCP sizes the buffers of tcp links.
	TCP Buffers
	// TLS secures tls and quic links.
	TLS TLS
	// PipeMode is the permission of the pipes of unixpipe links, before the
	// umask. Zero means 0777.
	PipeMode uint32
	// Memory is the network behind "mem" endpoints.
	Memory *Memory
}

// Buffers sizes a socket's buffers in bytes. Zero leaves one to the system.
type Buffers struct{ Send, Receive int }

// protocol is one kind of link.
type protocol struct {
	dial   func(context.Context, Endpoint, *Config) (Link, error)
	listen func(context.Context, Endpoint, *Config) (Listener, error)
	// options names what may follow an endpoint's "#".
	options []string
}

var protocols = map[string]protocol{
	"tcp":             {dialTCP, listenTCP, socketOptions},
	"tls":             {dialTLS, listenTLS, slices.Concat(socketOptions, tlsOptions)},
	"quic":            {dialQUIC, listenQUIC, slices.Concat(socketOptions, tlsOptions, quicOptions)},
	"udp":             {dialUDP, listenUDP, slices.Concat(socketOptions, []string{"join", "ttl"})},
	"ws":              {dialWebSocket, listenWebSocket, slices.Concat(socketOptions, []string{"origins"})},
	"unixsock-stream": {dialUnix, listenUnix, nil},
	"unixpipe":        {dialPipe, listenPipe, []string{"file_mask"}},
	"serial":          {dialSerial, listenSerial, []string{"baudrate", "exclusive", "tout", "release_on_close"}},
	"mem":             {dialMemory, listenMemory, nil},
}

// retryOptions may stand on any endpoint. They are for the caller of Dial and
// Listen.
var retryOptions = []string{
	"exit_on_failure", "retry_period_init_ms", "retry_period_max_ms", "retry_period_increase_factor",
}

// Check reports whether c allows e and knows all of its options. An unknown
// one may be a misspelt security setting, so it is not ignored.
func (c *Config) Check(e Endpoint) error {
	p, known := protocols[e.Protocol]
	if !known {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(protocols)), func(name string) bool { return name == "mem" })
		return fmt.Errorf("endpoint %s: unknown protocol %q: want one of %v", e, e.Protocol, names)
	}
	if c.Protocols != nil && !slices.Contains(c.Protocols, e.Protocol) {
		return fmt.Errorf("endpoint %s: protocol %q is not among the allowed %v", e, e.Protocol, c.Protocols)
	}
	if e.Protocol == "udp" && e.Metadata["rel"] == "1" {
		return fmt.Errorf("endpoint %s: reliable UDP is not supported; use quic or tcp", e)
	}
	for name := range e.Options {
		if !slices.Contains(p.options, name) && !slices.Contains(retryOptions, name) {
			return fmt.Errorf("endpoint %s: unknown option %q: want one of %v", e, name, slices.Concat(p.options, retryOptions))
		}
	}
	return nil
}

// Dial connects to e. The context bounds only the dialing.
func (c *Config) Dial(ctx context.Context, e Endpoint) (Link, error) {
	if err := c.Check(e); err != nil {
		return nil, err
	}
	return protocols[e.Protocol].dial(ctx, e, c)
}

// Listen binds e.
func (c *Config) Listen(ctx context.Context, e Endpoint) (Listener, error) {
	if err := c.Check(e); err != nil {
		return nil, err
	}
	return protocols[e.Protocol].listen(ctx, e, c)
}
