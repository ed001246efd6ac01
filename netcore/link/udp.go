package link

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"runtime"
	"sync"
)

// udpBuffers asks for room for a burst of fragments. The system may give less.
var udpBuffers = Buffers{Receive: 4 << 20}

// udpMTU is the largest datagram that the system sends by default.
func udpMTU() int {
	switch runtime.GOOS {
	case "linux", "windows":
		return 65487
	case "darwin":
		return 9216
	}
	return 8192
}

func connectUDP(ctx context.Context, e Endpoint) (net.Conn, error) {
	dialer, err := dialerFor("udp", e, udpBuffers)
	if err != nil {
		return nil, err
	}
	return dialer.DialContext(ctx, "udp", e.Address)
}

func bindUDP(ctx context.Context, e Endpoint) (*net.UDPConn, error) {
	config, err := listenConfigFor(e, udpBuffers)
	if err != nil {
		return nil, err
	}
	conn, err := config.ListenPacket(ctx, family("udp", e), e.Address)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

func udpInfo(local, remote net.Addr) Info {
	info := ipInfo("udp", local, remote)
	info.MTU = udpMTU()
	return info
}

// udpLink is a dialed link, which has a socket of its own.
type udpLink struct {
	net.Conn
	info Info
}

func (l *udpLink) Info() Info { return l.info }

func dialUDP(ctx context.Context, e Endpoint, _ *Config) (Link, error) {
	if e.IsMulticast() {
		return nil, errors.New("a multicast group is joined, not dialed")
	}
	conn, err := connectUDP(ctx, e)
	if err != nil {
		return nil, err
	}
	return &udpLink{conn, udpInfo(conn.LocalAddr(), conn.RemoteAddr())}, nil
}

// udpListener sorts the datagrams of one socket by their source.
type udpListener struct {
	*backlog
	conn     *net.UDPConn
	endpoint Endpoint
	reading  sync.WaitGroup

	mu    sync.Mutex
	links map[netip.AddrPort]*udpSource
}

func listenUDP(ctx context.Context, e Endpoint, _ *Config) (Listener, error) {
	conn, err := bindUDP(ctx, e)
	if err != nil {
		return nil, err
	}
	l := &udpListener{backlog: newBacklog(), conn: conn, endpoint: e, links: map[netip.AddrPort]*udpSource{}}
	l.reading.Go(l.read)
	return l, nil
}

func (l *udpListener) read() {
	buffer := make([]byte, maxBatch)
	for {
		n, from, err := l.conn.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			continue // Windows reports an earlier send's failure here
		}
		l.mu.Lock()
		s := l.links[from]
		if s == nil {
			info := sync.OnceValue(func() Info { return udpInfo(l.conn.LocalAddr(), net.UDPAddrFromAddrPort(from)) })
			if s = (&udpSource{newInbox(), l, from, info}); l.offer(s) {
				l.links[from] = s
			}
		}
		l.mu.Unlock()
		s.put(buffer[:n])
	}
}

func (l *udpListener) Locators() []string { return ipLocators(l.endpoint, l.conn.LocalAddr()) }

func (l *udpListener) Close() error {
	err := l.conn.Close()
	l.reading.Wait()
	l.shut()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.links {
		s.end()
	}
	return err
}

// udpSource is an accepted link.
type udpSource struct {
	*inbox
	listener *udpListener
	remote   netip.AddrPort
	info     func() Info
}

func (s *udpSource) Info() Info { return s.info() }

func (s *udpSource) Write(b []byte) (int, error) {
	return s.listener.conn.WriteToUDPAddrPort(b, s.remote)
}

func (s *udpSource) Close() error {
	s.end()
	s.listener.mu.Lock()
	defer s.listener.mu.Unlock()
	if s.listener.links[s.remote] == s {
		delete(s.listener.links, s.remote)
	}
	return nil
}
