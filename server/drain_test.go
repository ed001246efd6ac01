package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore"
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

func TestAStopWaitsOnlySoLongForARequest(t *testing.T) {
	for lasts, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Minute: 3 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			slow := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(lasts) })
			listener := make(pipes)
			w := &web{listener: listener, server: &http.Server{Handler: slow}, stopping: make(chan struct{})}
			go func() { _ = w.serve() }()
			client, served := net.Pipe()
			listener <- served
			must.Get(fmt.Fprint(client, "GET / HTTP/1.1\r\nHost: h\r\n\r\n"))
			must.Pass(t, client.Close())
			synctest.Wait()
			start := time.Now()
			w.drain()
			if took := time.Since(start).Truncate(time.Second); took != want {
				t.Errorf("with a request of %v it took %v", lasts, took)
			}
			time.Sleep(lasts)
		})
	}
}

func TestAStopWaitsOnlySoLongForSamples(t *testing.T) {
	for lasts, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Minute: 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			cfg := must.Get(config.Load(config.Flags{Data: t.TempDir(), Store: []string{"a/**"}, Volume: "memory"}))
			cfg.HTTP, cfg.Node.Listen, cfg.Node.Logger = nil, nil, slog.New(slog.DiscardHandler)
			cfg.Node.Scouting.Multicast.Enabled = false
			s := must.Get(New(cfg))
			ctx, stop := context.WithCancel(t.Context())
			start, session := time.Now(), s.Node().Session()
			var publisher sync.WaitGroup
			publisher.Go(func() {
				<-s.Ready()
				stop()
				for time.Since(start) < lasts && session.Publish(&netcore.Sample{Key: "a/k"}) == nil {
					time.Sleep(10 * time.Millisecond)
				}
			})
			must.Pass(t, s.Run(ctx))
			if took := time.Since(start).Truncate(100 * time.Millisecond); took != want {
				t.Errorf("with samples for %v it took %v", lasts, took)
			}
			publisher.Wait()
		})
	}
}
