package rest

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/server/config"
)

// pipes is a listener whose connections run in virtual time.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p pipes) Close() error   { close(p); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestSilentClientsAreCutOff(t *testing.T) {
	for sent, want := range map[string]time.Duration{
		"GET /a HTTP/1.1\r\nHo": 10 * time.Second,
		"PUT /a HTTP/1.1\r\nHost: h\r\nContent-Length: 300000\r\n\r\nab": 30 * time.Second,
		"GET /a HTTP/1.1\r\nHost: h\r\n\r\n":                             2 * time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			h, listener := NewHandler(Options{HTTP: config.HTTP{MaxBody: 1 << 20}}), make(pipes)
			server := NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = (&call{Handler: h, w: w, r: r}).body()
			}))
			go func() { _ = server.Serve(listener) }()
			near, far := net.Pipe()
			listener <- far
			start := time.Now()
			must.Get(fmt.Fprint(near, sent))
			must.Get(io.ReadAll(near))
			if took := time.Since(start).Truncate(time.Second); took != want {
				t.Errorf("after %q the connection lasted %v", sent, took)
			}
			must.Pass(t, server.Close())
		})
	}
}

func TestLargeBodiesShareABound(t *testing.T) {
	h := NewHandler(Options{HTTP: config.HTTP{MaxBody: 1 << 20}})
	receive := func(size int) error {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPut, "/a", strings.NewReader(strings.Repeat("x", size)))
		_, err := (&call{Handler: h, w: httptest.NewRecorder(), r: r}).body()
		return err
	}
	for range maxBodies {
		must.Pass(t, receive(1<<20))
	}
	must.Pass(t, receive(bodyStep))
	if err := receive(1 << 20); statusOf(err) != http.StatusServiceUnavailable {
		t.Errorf("one more gave %v", err)
	}
}
