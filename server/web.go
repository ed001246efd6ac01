package server

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/netcore"
	"github.com/varve-io/varve/server/config"
	"github.com/varve-io/varve/server/console"
	"github.com/varve-io/varve/server/rest"
	"github.com/varve-io/varve/server/status"
)

// httpDrain is how long a stop waits for requests that are running.
const httpDrain = 3 * time.Second

// web is the node's HTTP side.
type web struct {
	listener net.Listener
	server   *http.Server
	handler  *rest.Handler
	stopping chan struct{}
	secure   bool
}

func (s *Server) listenHTTP(cfg *config.Config) (*web, error) {
	w := &web{stopping: make(chan struct{})}
	pages := &console.Handler{Storages: s.Storages, Now: s.clock.Physical}
	w.handler = rest.NewHandler(rest.Options{
		HTTP: *cfg.HTTP, Node: s.node, QueryTimeout: cfg.Node.QueryTimeout, Stopping: w.stopping,
		Configure: func(sample *netcore.Sample) (bool, error) { return s.admin.Write(sample) },
		WriteLocal: func(from *netcore.Origin, e *backends.Event, acks int, timeout time.Duration) (bool, error) {
			return s.quorums.WriteLocal(from, e, acks, timeout)
		},
		Pages: map[string]http.Handler{
			rest.ReadyPath:   http.HandlerFunc(s.serveReady),
			rest.StatusPath:  s.report(http.HandlerFunc(s.serveStatus)),
			rest.MetricsPath: s.report(s.metrics),
			console.Prefix:   pages,
			"/":              pages,
		},
	})
	pages.MayRead = w.handler.MayRead
	w.server = rest.NewServer(w.handler)
	w.server.ErrorLog = slog.NewLogLogger(s.log.Handler(), slog.LevelDebug)
	if cfg.HTTP.CertificateFile != "" {
		certificate, err := tls.LoadX509KeyPair(cfg.HTTP.CertificateFile, cfg.HTTP.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("plugins.rest.tls: %w", err)
		}
		w.server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
		w.secure = true
	}
	listener, err := rest.Listen(cfg.HTTP.Address, rest.MaxConnections, w.server.TLSConfig)
	if err != nil {
		return nil, fmt.Errorf("HTTP: %w", err)
	}
	if w.listener = listener; !w.secure {
		w.listener = rest.NewShortcut(listener, w.handler, s.log)
	}
	return w, nil
}

// URL returns where the REST API is served, or "" if it is off.
func (s *Server) URL() string {
	switch {
	case s.web == nil:
		return ""
	case s.web.secure:
		return "https://" + s.web.listener.Addr().String()
	}
	return "http://" + s.web.listener.Addr().String()
}

func (s *Server) serveReady(w http.ResponseWriter, _ *http.Request) {
	select {
	case <-s.ready:
		fmt.Fprintln(w, "ready")
	default:
		http.Error(w, "starting", http.StatusServiceUnavailable)
	}
}

// report puts a page under the access rules for the key of "varve status".
func (s *Server) report(page http.Handler) http.Handler {
	key := status.KeyPrefix + s.node.ID().String()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.web.handler.Session(r).Origin().MayInspect(key) {
			http.Error(w, `denied by access control: this needs "query" and "reply" on `+key, http.StatusForbidden)
			return
		}
		page.ServeHTTP(w, r)
	})
}

func (s *Server) serveStatus(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s.statusFor(s.web.handler.Session(r).Origin())) // the client is gone
}

func (w *web) serve() (err error) {
	if w.secure {
		err = w.server.ServeTLS(w.listener, "", "")
	} else {
		err = w.server.Serve(w.listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return fmt.Errorf("HTTP: %w", err)
}

func (w *web) drain() {
	close(w.stopping)
	ctx, cancel := context.WithTimeout(context.Background(), httpDrain)
	defer cancel()
	_ = w.server.Shutdown(ctx) // close cuts the requests that are left
	if shortcut, ok := w.listener.(*rest.Shortcut); ok {
		_ = shortcut.Close() // in case that serve has not got as far as to own it
		shortcut.Wait(ctx)
	}
}

func (w *web) close() {
	_ = w.server.Close()
	_ = w.listener.Close() // closed already, if it was ever served
}
