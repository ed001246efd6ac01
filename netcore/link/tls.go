package link

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"
)

// tlsLink is TLS over TCP.
type tlsLink struct {
	*tls.Conn
	records  *recordBuffer
	settings *TLS
	limit    time.Duration // on the handshake
	info     Info
}

func newTLSLink(s *stream, settings *TLS, config *tls.Config, side func(net.Conn, *tls.Config) *tls.Conn) *tlsLink {
	records := &recordBuffer{stream: s, input: bufio.NewReaderSize(s, 64<<10)}
	return &tlsLink{Conn: side(records, config), records: records, settings: settings, info: s.info}
}

func dialTLS(ctx context.Context, e Endpoint, c *Config) (Link, error) {
	settings, err := c.TLS.with(e.Options)
	if err != nil {
		return nil, err
	}
	config, err := settings.client(e.host())
	if err != nil {
		return nil, err
	}
	s, err := dialStream(ctx, e, settings.Buffers)
	if err != nil {
		return nil, err
	}
	l := newTLSLink(s, settings, config, tls.Client)
	if err := l.HandshakeContext(ctx); err != nil {
		_ = s.Close()
		return nil, err
	}
	settings.identify(&l.info, l.ConnectionState())
	return l, nil
}

func listenTLS(ctx context.Context, e Endpoint, c *Config) (Listener, error) {
	settings, settingsErr := c.TLS.with(e.Options)
	limit, limitErr := handshakeLimit(e)
	if err := errors.Join(settingsErr, limitErr); err != nil {
		return nil, err
	}
	config, err := settings.server()
	if err != nil {
		return nil, err
	}
	return listenStream(ctx, e, settings.Buffers, func(s *stream) Link {
		l := newTLSLink(s, settings, config, tls.Server)
		l.limit = limit
		return l
	})
}

func (l *tlsLink) Handshake(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.limit)
	defer cancel()
	if err := l.HandshakeContext(ctx); err != nil {
		return err
	}
	l.settings.identify(&l.info, l.ConnectionState())
	return nil
}

func (l *tlsLink) Info() Info                  { return l.info }
func (l *tlsLink) Idle() (time.Duration, bool) { return l.records.Idle() }

// Close skips TLS's farewell, which could wait. An orderly end has had CloseWrite.
func (l *tlsLink) Close() error { return l.records.Close() }

func (l *tlsLink) Write(b []byte) (int, error) {
	l.records.hold()
	n, err := l.Conn.Write(b)
	return n, errors.Join(err, l.records.release())
}

// recordBuffer lies under TLS, which would make a system call for each record.
type recordBuffer struct {
	*stream
	input *bufio.Reader

	mu   sync.Mutex // TLS also writes while it reads, to answer a key update
	held *[]byte    // nil unless holding
}

var heldRecords = sync.Pool{New: func() any { return new([]byte) }}

func (r *recordBuffer) Read(b []byte) (int, error) { return r.input.Read(b) }

func (r *recordBuffer) Write(b []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held == nil {
		return r.stream.Write(b)
	}
	*r.held = append(*r.held, b...)
	return len(b), nil
}

func (r *recordBuffer) hold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held = heldRecords.Get().(*[]byte)
}

func (r *recordBuffer) release() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := r.stream.Write(*r.held)
	*r.held = (*r.held)[:0]
	heldRecords.Put(r.held)
	r.held = nil
	return err
}
