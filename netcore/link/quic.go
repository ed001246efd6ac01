package link

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"
)

const (
	// quicProtocol is the one ALPN name that every Zenoh 1.x release offers. It
	// means one stream, used as TCP would be.
	quicProtocol = "hq-29"
	// quicDatagramMTU fits the smallest packet that a QUIC path must carry.
	quicDatagramMTU = 1100
	// quicLinger lets queued datagrams leave before their connection closes.
	quicLinger = 100 * time.Millisecond
)

// quicOptions are accepted and have no effect: the path's MTU is discovered.
var quicOptions = []string{"initial_mtu", "mtu_discovery_interval_secs"}

func wantsDatagrams(e Endpoint) bool { return e.Metadata["rel"] == "0" }

func quicConfig(e Endpoint) *quic.Config {
	return &quic.Config{
		EnableDatagrams:       wantsDatagrams(e),
		MaxIncomingStreams:    1,
		MaxIncomingUniStreams: -1,
		// Leases find dead links. These only keep QUIC from doing so first.
		MaxIdleTimeout:  10 * time.Minute,
		KeepAlivePeriod: 10 * time.Second,
	}
}

// quicLink is a QUIC connection's one stream or, without one, its datagrams.
type quicLink struct {
	conn   *quic.Conn
	stream *quic.Stream
	info   Info
	// socket is set if the link has one of its own.
	socket *quicSocket
	// lastSent is when, after opened, flow control last let a part of the stream go.
	opened   time.Time
	lastSent atomic.Int64
}

func newQUICLink(conn *quic.Conn, e Endpoint, settings *TLS) *quicLink {
	l := &quicLink{conn: conn, opened: time.Now(), info: ipInfo("quic", conn.LocalAddr(), conn.RemoteAddr())}
	if l.info.MTU = quicDatagramMTU; !wantsDatagrams(e) {
		l.info.Reliable, l.info.Streamed, l.info.Abrupt, l.info.MTU = true, true, true, maxBatch
	}
	settings.identify(&l.info, conn.ConnectionState().TLS)
	return l
}

func (l *quicLink) Info() Info { return l.info }

func (l *quicLink) Handshake(ctx context.Context) (err error) {
	if l.info.Streamed {
		l.stream, err = l.conn.AcceptStream(ctx)
	}
	return err
}

func (l *quicLink) Read(b []byte) (n int, err error) {
	if l.stream != nil {
		n, err = l.stream.Read(b)
	} else {
		var datagram []byte
		datagram, err = l.conn.ReceiveDatagram(context.Background())
		n = copy(b, datagram)
	}
	if closed, ok := errors.AsType[*quic.ApplicationError](err); ok && closed.Remote {
		err = io.EOF
	}
	return n, err
}

func (l *quicLink) Write(b []byte) (int, error) {
	if l.stream != nil {
		return l.stream.WriteWithLimit(b, l.noteSent)
	}
	return len(b), l.conn.SendDatagram(b)
}

func (l *quicLink) noteSent(allowed int) int {
	if allowed > 0 {
		l.lastSent.Store(int64(time.Since(l.opened)))
	}
	return allowed
}

func (l *quicLink) Idle() (time.Duration, bool) {
	return time.Since(l.opened) - time.Duration(l.lastSent.Load()), l.info.Streamed
}

// Close discards what QUIC has yet to send, and what the other side has yet to
// read. That is why an orderly end waits for the other side to close first.
func (l *quicLink) Close() error {
	if !l.info.Streamed {
		select {
		case <-l.conn.Context().Done():
		case <-time.After(quicLinger):
		}
	}
	err := l.conn.CloseWithError(0, "")
	if l.socket != nil {
		err = errors.Join(err, l.socket.close())
	}
	return err
}

type quicSocket struct{ quic.Transport }

func (s *quicSocket) close() error { return errors.Join(s.Close(), s.Conn.Close()) }

func dialQUIC(ctx context.Context, e Endpoint, c *Config) (Link, error) {
	settings, err := c.TLS.with(e.Options)
	if err != nil {
		return nil, err
	}
	config, err := settings.client(e.host())
	if err != nil {
		return nil, err
	}
	config.NextProtos = []string{quicProtocol}
	// A connected socket resolves the name and picks the local address. QUIC
	// then needs one that is not connected.
	probe, err := connectUDP(ctx, e)
	if err != nil {
		return nil, err
	}
	local, remote := e, probe.RemoteAddr()
	local.Address = probe.LocalAddr().String()
	_ = probe.Close()
	packets, err := bindUDP(ctx, local)
	if err != nil {
		return nil, err
	}
	socket := &quicSocket{quic.Transport{Conn: quicPackets(packets, e)}}
	conn, err := socket.Dial(ctx, remote, config, quicConfig(e))
	if err != nil {
		_ = socket.close()
		return nil, err
	}
	l := newQUICLink(conn, e, settings)
	if l.socket = socket; l.info.Streamed {
		if l.stream, err = conn.OpenStreamSync(ctx); err != nil {
			_ = l.Close()
			return nil, err
		}
	}
	return l, nil
}

type quicListener struct {
	listener *quic.Listener
	socket   *quicSocket
	endpoint Endpoint
	settings *TLS
}

func listenQUIC(ctx context.Context, e Endpoint, c *Config) (Listener, error) {
	settings, err := c.TLS.with(e.Options)
	if err != nil {
		return nil, err
	}
	config, err := settings.server()
	if err != nil {
		return nil, err
	}
	config.NextProtos = []string{quicProtocol}
	packets, err := bindUDP(ctx, e)
	if err != nil {
		return nil, err
	}
	// A round trip for each new link keeps forged addresses from costing memory.
	socket := &quicSocket{quic.Transport{Conn: quicPackets(packets, e), VerifySourceAddress: func(net.Addr) bool { return true }}}
	listener, err := socket.Listen(config, quicConfig(e))
	if err != nil {
		_ = socket.close()
		return nil, err
	}
	return &quicListener{listener, socket, e, settings}, nil
}

func (l *quicListener) Accept() (Link, error) {
	conn, err := l.listener.Accept(context.Background())
	if err != nil {
		return nil, errors.Join(net.ErrClosed, err)
	}
	return newQUICLink(conn, l.endpoint, l.settings), nil
}

func (l *quicListener) Locators() []string { return ipLocators(l.endpoint, l.listener.Addr()) }
func (l *quicListener) Close() error       { return errors.Join(l.listener.Close(), l.socket.close()) }
