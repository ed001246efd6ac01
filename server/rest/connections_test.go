package rest

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/varve-io/varve/internal/must"
)

func TestConnectionLimit(t *testing.T) {
	for _, kind := range []string{"shortcut", "handed over", "TLS"} {
		t.Run(kind, func(t *testing.T) {
			handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "served") })
			server, transport, url := NewServer(handler), new(http.Transport), "http://"
			if kind == "TLS" {
				keys := httptest.NewTLSServer(handler)
				keys.Close()
				server.TLSConfig, transport, url = &tls.Config{Certificates: keys.TLS.Certificates}, keys.Client().Transport.(*http.Transport), "https://"
			}
			listener := must.Get(Listen("127.0.0.1:0", 2, server.TLSConfig))
			url += listener.Addr().String() + "/k"
			if kind == "TLS" {
				go func() { _ = server.ServeTLS(listener, "", "") }()
			} else {
				go func() { _ = server.Serve(NewShortcut(listener, handler, slog.Default())) }()
			}
			defer server.Close()

			// Each call keeps a connection of its own.
			get := func() (answer string, hangUp func()) {
				own := transport.Clone()
				t.Cleanup(own.CloseIdleConnections)
				request := must.Get(http.NewRequest(http.MethodGet, url, nil))
				if kind == "handed over" {
					request.Method = http.MethodPost
				}
				response, err := own.RoundTrip(request)
				must.Pass(t, err)
				defer response.Body.Close()
				return response.Status + ": " + string(must.Get(io.ReadAll(response.Body))), own.CloseIdleConnections
			}
			const served, refused = "200 OK: served", "503 Service Unavailable: 2 HTTP connections are open already\n"
			first, hangUp := get()
			second, _ := get()
			third, _ := get()
			if first != served || second != served || third != refused {
				t.Fatalf("got %q, %q and %q", first, second, third)
			}
			hangUp()
			for deadline := time.Now().Add(time.Minute); third != served; third, _ = get() {
				if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
					t.Fatalf("after a connection closed: %q", third)
				}
			}
			if fourth, _ := get(); fourth != refused {
				t.Errorf("with the limit reached again: %q", fourth)
			}
		})
	}
}
