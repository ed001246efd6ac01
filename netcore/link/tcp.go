package link

import (
	"context"
	"errors"
	"net"
	"os"
	"runtime"
	"syscall"
	"time"
)

const writeRetry = 200 * time.Millisecond

// socket is a *net.TCPConn or a *net.UnixConn.
type socket interface {
	net.Conn
	syscall.Conn
	HalfCloser
}

// stream is a link over a stream socket.
type stream struct {
	socket
	info Info
	raw  syscall.RawConn

	// TryWrite's argument, result and callback live here so that it allocates nothing.
	offered []byte
	taken   int
	attempt func(fd uintptr) bool
}

func newStream(conn net.Conn, info Info) (*stream, error) {
	info.Reliable, info.Streamed, info.MTU = true, true, maxBatch
	s := &stream{socket: conn.(socket), info: info}
	s.attempt = func(fd uintptr) bool {
		s.taken = writeNow(fd, s.offered)
		return true
	}
	var err error
	if s.raw, err = s.SyscallConn(); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return s, nil
}

func (s *stream) Info() Info { return s.info }

// Write tries again every writeRetry while it waits. Linux would wake it
// only when a third of a buffer of megabytes is free, and behind a slow reader
// that gap is long enough for nodes further up to take this one for stalled.
func (s *stream) Write(b []byte) (written int, err error) {
	if runtime.GOOS != "linux" {
		return s.socket.Write(b)
	}
	if written = s.TryWrite(b); written == len(b) {
		return written, nil
	}
	defer func() { _ = s.SetWriteDeadline(time.Time{}) }()
	for {
		_ = s.SetWriteDeadline(time.Now().Add(writeRetry)) // a closed socket fails below
		n, err := s.socket.Write(b[written:])
		if written += n; !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
	}
}

func (s *stream) TryWrite(b []byte) int {
	s.offered, s.taken = b, 0
	_ = s.raw.Write(s.attempt)
	s.offered = nil
	return s.taken
}

func (s *stream) Idle() (d time.Duration, known bool) {
	_ = s.raw.Control(func(fd uintptr) { d, known = tcpIdle(fd) })
	return d, known
}

// dialStream opens the TCP connection under a tcp, tls or ws link.
func dialStream(ctx context.Context, e Endpoint, buffers Buffers) (*stream, error) {
	dialer, err := dialerFor("tcp", e, buffers)
	if err != nil {
		return nil, err
	}
	conn, err := dialer.DialContext(ctx, "tcp", e.Address)
	if err != nil {
		return nil, err
	}
	return newStream(conn, ipInfo(e.Protocol, conn.LocalAddr(), conn.RemoteAddr()))
}

// streamListener accepts TCP connections, and makes links of them with wrap.
type streamListener struct {
	net.Listener
	endpoint Endpoint
	wrap     func(*stream) Link
}

func listenStream(ctx context.Context, e Endpoint, buffers Buffers, wrap func(*stream) Link) (Listener, error) {
	config, err := listenConfigFor(e, buffers)
	if err != nil {
		return nil, err
	}
	l, err := config.Listen(ctx, family("tcp", e), e.Address)
	if err != nil {
		return nil, err
	}
	return &streamListener{l, e, wrap}, nil
}

func (l *streamListener) Accept() (Link, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	s, err := newStream(conn, ipInfo(l.endpoint.Protocol, conn.LocalAddr(), conn.RemoteAddr()))
	if err != nil {
		return nil, err
	}
	return l.wrap(s), nil
}

func (l *streamListener) Locators() []string { return ipLocators(l.endpoint, l.Addr()) }

func plain(s *stream) Link { return s }

func dialTCP(ctx context.Context, e Endpoint, c *Config) (Link, error) {
	s, err := dialStream(ctx, e, c.TCP)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func listenTCP(ctx context.Context, e Endpoint, c *Config) (Listener, error) {
	return listenStream(ctx, e, c.TCP, plain)
}
