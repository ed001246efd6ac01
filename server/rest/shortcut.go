package rest

import (
	"bufio"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"time"
)

// Shortcut is a listener that answers the plainest requests itself: a GET, PUT
// or DELETE of one key with common headers and a small body. For those, net/http
// costs more than the rest of varve together, mostly for the goroutine with
// which it watches each connection.
//
// It refuses nothing. At the first request that it is not sure of, it gives
// the connection, with that request unread, to whoever calls Accept.
type Shortcut struct {
	net.Listener
	handler http.Handler
	log     *slog.Logger

	accepting sync.Once
	handOver  chan accepted
	closing   chan struct{}
	requests  context.Context
	abort     context.CancelFunc

	mu     sync.Mutex
	conns  map[*connection]struct{} // nil once closed
	served sync.WaitGroup
}

type accepted struct {
	conn net.Conn
	err  error
}

// NewShortcut wraps a Listener for plain HTTP. It starts at the first Accept.
func NewShortcut(l *Listener, handler http.Handler, log *slog.Logger) *Shortcut {
	s := &Shortcut{
		Listener: l, handler: handler, log: log,
		handOver: make(chan accepted), closing: make(chan struct{}), conns: map[*connection]struct{}{},
	}
	s.requests, s.abort = context.WithCancel(context.Background())
	return s
}

// Accept returns the next connection that needs a full HTTP server.
func (s *Shortcut) Accept() (net.Conn, error) {
	s.accepting.Do(func() { go s.acceptAll() })
	select {
	case next := <-s.handOver:
		return next.conn, next.err
	case <-s.closing:
		return nil, net.ErrClosed
	}
}

func (s *Shortcut) acceptAll() {
	for {
		conn, err := s.Listener.Accept()
		if tcp, ok := conn.(*connection); ok {
			s.start(tcp)
		} else if !s.pass(conn, err) { // the caller of Accept pauses after an error
			return
		}
	}
}

func (s *Shortcut) pass(conn net.Conn, err error) bool {
	select {
	case s.handOver <- accepted{conn, err}:
		return true
	case <-s.closing:
		if conn != nil {
			_ = conn.Close()
		}
		return false
	}
}

func (s *Shortcut) start(conn *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns == nil {
		_ = conn.Close()
		return
	}
	s.conns[conn] = struct{}{}
	s.served.Go(func() {
		input := bufio.NewReaderSize(conn, maxPlainRequest)
		needsMore := s.serve(conn, input)
		s.mu.Lock()
		delete(s.conns, conn)
		s.mu.Unlock()
		if needsMore && conn.SetDeadline(time.Time{}) == nil {
			s.pass(readAhead{conn, input}, nil)
		} else {
			_ = conn.Close()
		}
	})
}

// serve reports whether it stopped at a request that is not plain.
func (s *Shortcut) serve(conn *connection, input *bufio.Reader) (needsMore bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler {
			s.log.Error("an HTTP handler panicked", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	request := newPlainRequest(context.WithValue(s.requests, http.LocalAddrContextKey, conn.LocalAddr()), conn.RemoteAddr())
	response := &plainResponse{TCPConn: conn.TCPConn, header: http.Header{}}
	if conn.SetReadDeadline(time.Now().Add(headerTimeout)) != nil {
		return false
	}
	// Close sets a deadline after closing, so one of the two is seen.
	for !s.isClosing() {
		length, err := request.read(input)
		if err != nil {
			return errors.Is(err, errNotPlain)
		}
		s.handler.ServeHTTP(response, request.Request)
		if response.finish() != nil {
			return false
		}
		_, _ = input.Discard(length) // it is buffered
	}
	return false
}

func (s *Shortcut) isClosing() bool {
	select {
	case <-s.closing:
		return true
	default:
		return false
	}
}

// Close stops accepting, and ends each connection after its current request.
func (s *Shortcut) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns == nil {
		return nil
	}
	close(s.closing)
	for conn := range s.conns {
		_ = conn.SetReadDeadline(time.Now())
		context.AfterFunc(s.requests, func() { _ = conn.Close() })
	}
	s.conns = nil
	return s.Listener.Close()
}

// Wait follows Close. It waits for the running requests, and cuts them when ctx ends.
func (s *Shortcut) Wait(ctx context.Context) {
	defer s.abort()
	defer context.AfterFunc(ctx, s.abort)()
	s.served.Wait()
}

// readAhead is a connection whose first bytes are in a buffer.
type readAhead struct {
	*connection
	input *bufio.Reader
}

func (r readAhead) Read(b []byte) (int, error) { return r.input.Read(b) }
