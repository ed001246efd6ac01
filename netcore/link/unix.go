package link

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"
)

func unixStream(conn net.Conn, e Endpoint) (Link, error) {
	s, err := newStream(conn, Info{Protocol: e.Protocol, Local: e.String(), Remote: e.String()})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func dialUnix(ctx context.Context, e Endpoint, _ *Config) (Link, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", e.Address)
	if err != nil {
		return nil, err
	}
	return unixStream(conn, e)
}

type unixListener struct {
	net.Listener
	endpoint Endpoint
}

func listenUnix(ctx context.Context, e Endpoint, c *Config) (Listener, error) {
	// A killed process leaves its socket behind. Nothing else is ever removed.
	if file, err := os.Lstat(e.Address); err == nil && file.Mode().Type() == fs.ModeSocket {
		if live, err := dialUnix(ctx, e, c); err == nil {
			_ = live.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(e.Address) // if that fails, Listen says that the address is in use
		}
	}
	l, err := new(net.ListenConfig).Listen(ctx, "unix", e.Address)
	if err != nil {
		return nil, err
	}
	return &unixListener{l, e}, nil
}

func (l *unixListener) Accept() (Link, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return unixStream(conn, l.endpoint)
}

func (l *unixListener) Locators() []string { return []string{l.endpoint.String()} }
