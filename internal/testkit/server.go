package testkit

import (
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
)

// Server is a varve or zenohd process. Its ports and files last for the whole
// test, so it can be killed and started again. A server that ends by itself,
// or reports a data race, fails the test.
type Server struct {
	*rig.Server
	t           testing.TB
	running     bool
	earlierLogs string
}

// Serve starts `varve serve` with flags, beside those for its ports and data.
func Serve(t testing.TB, flags ...string) *Server {
	t.Helper()
	s := NewVarve(t)
	s.Config, s.Args = nil, flags
	s.Start()
	return s
}

// StartVarve starts varve as a router, on a file made of the given parts.
func StartVarve(t testing.TB, config ...Config) *Server {
	t.Helper()
	s := NewVarve(t, config...)
	s.Start()
	return s
}

// StartZenohd starts the zenohd of `make peer` in the same way. Tests that use
// it carry the build tag "peer".
func StartZenohd(t testing.TB, config ...Config) *Server {
	t.Helper()
	s := NewZenohd(t, config...)
	s.Start()
	return s
}

// NewVarve is StartVarve without the start.
func NewVarve(t testing.TB, config ...Config) *Server {
	t.Helper()
	Binary(t)
	return newServer(t, rig.NewVarve, config)
}

// NewZenohd is StartZenohd without the start.
func NewZenohd(t testing.TB, config ...Config) *Server {
	t.Helper()
	return newServer(t, rig.NewZenohd, config)
}

func newServer(t testing.TB, prepare func(dir string) (*rig.Server, error), config []Config) *Server {
	t.Helper()
	server, err := prepare(t.TempDir())
	must.Pass(t, err)
	server.Config = rig.Merge(config...)
	s := &Server{Server: server, t: t}
	t.Cleanup(func() {
		s.Kill()
		s.Close()
		if strings.Contains(s.Log(), "WARNING: DATA RACE") {
			t.Errorf("%s reported a data race", s.Endpoint)
		}
		showLog(t, s.Endpoint, s.Log())
	})
	return s
}

// Start starts the server and waits until it serves.
func (s *Server) Start() {
	s.t.Helper()
	must.Pass(s.t, s.TryStart())
}

// TryStart is Start for a server that may refuse. The error holds its log.
func (s *Server) TryStart() error {
	s.earlierLogs = s.Log()
	err := s.Server.Start()
	s.running = err == nil
	return err
}

// Kill ends the server with SIGKILL.
func (s *Server) Kill() {
	s.t.Helper()
	if s.running && !s.Running() {
		s.t.Errorf("%s ended by itself: %v", s.Endpoint, s.Wait())
	}
	if s.running {
		s.Server.Kill()
	}
	s.running = false
}

// Stop ends varve with SIGTERM, and requires exit status 0.
func (s *Server) Stop() {
	s.t.Helper()
	s.running = false
	must.Pass(s.t, s.Server.Stop())
}

// Restart stops varve cleanly and starts it again.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.Start()
}

// Log returns what the server has printed, in all its runs.
func (s *Server) Log() string {
	if s.Process == nil {
		return ""
	}
	return s.earlierLogs + s.Process.Log.String()
}

// HTTP sends a request for path, which begins with a slash. The headers are
// pairs of name and value.
func (s *Server) HTTP(method, path, body string, headers ...string) (status int, answer string) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, strings.NewReader(body))
	must.Pass(s.t, err)
	request.Close = true // a kept connection would not survive a restart
	for i := 0; i+1 < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	must.Pass(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must.Pass(s.t, err)
	return response.StatusCode, string(text)
}

// Binary returns the path of the varve binary, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	must.Pass(t, dependOnSources())
	path, err := rig.Varve()
	must.Pass(t, err)
	return path
}

// dependOnSources lists every source folder. The go command notes what a test
// opens, so it then runs the test again when the binary's sources change.
var dependOnSources = sync.OnceValue(func() error {
	root, err := rig.Root()
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
})
