package rest

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxConnections keeps HTTP clients from taking all memory, or the file
	// descriptors that the volumes need.
	MaxConnections = 10_000
	// Further ones are told why, maxRefusals at a time. The rest are just closed.
	maxRefusals    = 64
	refusalTimeout = 5 * time.Second
)

// Listener accepts a limited number of connections at a time.
type Listener struct {
	*net.TCPListener
	limit          int64
	tls            *tls.Config
	open, refusing atomic.Int64
}

// Listen listens on a TCP address. A secure server passes its settings, which
// are used only to refuse.
func Listen(address string, limit int, secure *tls.Config) (*Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return &Listener{TCPListener: l.(*net.TCPListener), limit: int64(limit), tls: secure.Clone()}, nil
}

// Accept returns the next connection that is within the limit. One goroutine calls it.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		switch {
		case err != nil:
			return nil, err
		case l.open.Load() < l.limit:
			l.open.Add(1)
			return &connection{conn, sync.OnceFunc(func() { l.open.Add(-1) })}, nil
		case l.refusing.Load() < maxRefusals:
			l.refusing.Add(1)
			go l.refuse(conn)
		default:
			_ = conn.Close()
		}
	}
}

// refuse answers once a request begins, since a client takes an earlier answer
// for a broken connection. It reads to the end, or closing would reset the answer away.
func (l *Listener) refuse(conn net.Conn) {
	defer l.refusing.Add(-1)
	if l.tls != nil {
		conn = tls.Server(conn, l.tls)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(refusalTimeout)) // if it is closed, so is the read
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return
	}
	text := fmt.Sprintf("%d HTTP connections are open already\n", l.limit)
	fmt.Fprintf(conn, "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s", len(text), text)
	_, _ = io.Copy(io.Discard, conn)
}

// connection gives its place back when it closes.
type connection struct {
	*net.TCPConn
	release func()
}

func (c *connection) Close() error {
	c.release()
	return c.TCPConn.Close()
}
