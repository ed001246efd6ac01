package rig

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Server is a varve or a zenohd with ports and a folder of its own, which it
// keeps across restarts. Change the exported settings before a start.
type Server struct {
	// Config is laid over a router on Endpoint with HTTP on URL. If it is nil,
	// varve runs on flags alone.
	Config Config
	// Args and Env are added to the command line and the environment.
	Args, Env []string
	// Under is a command, such as unshare, that ends by executing the server.
	Under []string

	Address  string // "127.0.0.1:port"
	Endpoint string // "tcp/" + Address
	URL      string // "http://127.0.0.1:port"
	Dir      string // its ZENOH_HOME
	Data     string // varve's data directory

	// Process is the latest run, or nil before the first.
	*Process

	program    string
	isZenohd   bool
	port, http *Port
}

// NewVarve prepares a `varve serve` that keeps its files in dir.
func NewVarve(dir string) (*Server, error) {
	program, err := Varve()
	if err != nil {
		return nil, err
	}
	return newServer(dir, program, false)
}

// NewZenohd prepares the zenohd of `make peer`, with its files in dir.
func NewZenohd(dir string) (*Server, error) {
	program, err := Tool("peer/zenohd", "peer")
	if err != nil {
		return nil, err
	}
	return newServer(dir, program, true)
}

func newServer(dir, program string, isZenohd bool) (*Server, error) {
	s := &Server{Dir: dir, Data: filepath.Join(dir, "data"), program: program, isZenohd: isZenohd}
	err := os.MkdirAll(dir, 0o755)
	if err != nil {
		return nil, err
	}
	if s.port, err = ReservePort(); err != nil {
		return nil, err
	}
	if s.http, err = ReservePort(); err != nil {
		s.port.Release()
		return nil, err
	}
	s.Address = s.port.Address()
	s.Endpoint = "tcp/" + s.Address
	s.URL = "http://" + s.http.Address()
	return s, nil
}

// Launch starts the process and does not wait for it to serve.
func (s *Server) Launch() error {
	args := []string{"-l", s.Endpoint, "--rest-http-port", s.http.Address()}
	if s.Config != nil || s.isZenohd {
		base := Config{"mode": "router", "plugins/rest/http_port": s.http.Address()}
		text, err := Merge(base, Listen(s.Endpoint), s.Config).JSON()
		if err != nil {
			return err
		}
		file := filepath.Join(s.Dir, "config.json")
		if err := os.WriteFile(file, text, 0o600); err != nil {
			return err
		}
		args = []string{"-c", file}
	}
	if !s.isZenohd {
		args = append([]string{"serve", "--data", s.Data}, args...)
	}
	line := slices.Concat(s.Under, []string{s.program}, args, s.Args)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env = append(os.Environ(), "ZENOH_HOME="+s.Dir, "NO_COLOR=1", "AWS_EC2_METADATA_DISABLED=true")
	cmd.Env = append(cmd.Env, s.Env...)
	process, err := Start(cmd)
	if err != nil {
		return err
	}
	s.Process = process
	return nil
}

// Start starts the process and waits until it serves.
func (s *Server) Start() error {
	if err := s.Launch(); err != nil {
		return err
	}
	if err := s.Await(Patience, s.ready); err != nil {
		return err
	}
	// zenohd carries on without a volume or storage that it cannot open.
	if log := s.Log.String(); s.isZenohd && strings.Contains(log, "Cannot spawn") {
		s.Kill()
		return fmt.Errorf("zenohd started without a storage:\n%s", log)
	}
	return nil
}

func (s *Server) ready() bool {
	if s.isZenohd {
		return strings.Contains(s.Log.String(), "Zenoh can be reached at")
	}
	return Answers(s.URL + "/@varve/ready")
}

// Close kills the process and releases the ports.
func (s *Server) Close() {
	if s.Process != nil {
		s.Kill()
	}
	s.port.Release()
	s.http.Release()
}

var prober = &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Answers reports whether a GET of url succeeds.
func Answers(url string) bool {
	response, err := prober.Get(url)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode < http.StatusMultipleChoices
}
