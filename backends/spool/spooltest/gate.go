package spooltest

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/testkit"
)

// Hook answers a request in place of the service, which it reaches by pass. The
// text is the request's method, URL and body, unescaped.
type Hook func(w http.ResponseWriter, r *http.Request, text string, pass http.Handler)

// NewGate returns a proxy for the service at target. The caller starts it.
func NewGate(t testing.TB, target string, hook Hook) *httptest.Server {
	transport := &http.Transport{DisableCompression: true}
	proxy := httputil.NewSingleHostReverseProxy(must.Get(url.Parse(target)))
	proxy.Transport, proxy.ErrorLog = transport, log.New(io.Discard, "", 0)
	gate := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the client has gone
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		text := r.Method + " " + r.URL.RequestURI() + " " + string(body)
		if plain, err := url.QueryUnescape(text); err == nil {
			text = plain
		}
		hook(w, r, text, proxy)
	}))
	gate.Config.ErrorLog = proxy.ErrorLog
	t.Cleanup(func() {
		gate.Close()
		transport.CloseIdleConnections()
	})
	return gate
}

// Through returns the place as it is seen through a gate.
func (p Place) Through(t testing.TB, hook Hook) Place {
	gate := NewGate(t, p.URL, hook)
	gate.Start()
	return p.At(gate.URL)
}

// Stall is a node that can be made to freeze in the middle of a request.
type Stall struct {
	*Node
	words  atomic.Pointer[[]string]
	frozen atomic.Bool
	thaw   func()
	landed chan struct{}
}

// StartStall starts a node whose lease is short.
func StartStall(t testing.TB, place Place, history bool) *Stall {
	thawed := make(chan struct{})
	s := &Stall{thaw: sync.OnceFunc(func() { close(thawed) }), landed: make(chan struct{})}
	s.Node = NewNode(t, place.Through(t, func(w http.ResponseWriter, r *http.Request, text string, pass http.Handler) {
		if s.matches(text) && !s.frozen.Swap(true) {
			defer close(s.landed)
		}
		if s.frozen.Load() {
			<-thawed
		}
		ctx, cancel := context.WithCancel(context.Background()) // it lands even if the node has given up
		defer cancel()
		pass.ServeHTTP(w, r.WithContext(ctx))
	}), Storage(history))
	t.Cleanup(s.thaw)
	s.Options.LeaseTime = time.Second
	must.Pass(t, s.Open())
	return s
}

func (s *Stall) matches(text string) bool {
	words := s.words.Load()
	if words == nil {
		return false
	}
	for _, word := range *words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

// FreezeAt holds up the next request that has all the words, and all after it.
func (s *Stall) FreezeAt(words ...string) { s.words.Store(&words) }

// Successor returns a node that has taken the place from the frozen one.
func (s *Stall) Successor(place Place) *Node {
	testkit.EventuallyEqual(s.t, true, s.frozen.Load)
	next := NewNode(s.t, place, s.Options.Storage)
	testkit.Eventually(s.t, next.Open)
	return next
}

// Thaw lets the requests land.
func (s *Stall) Thaw() {
	s.thaw()
	<-s.landed
}
