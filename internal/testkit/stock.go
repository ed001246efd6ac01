package testkit

import (
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
)

//go:embed stock.py
var stockProgram string

// Release selects a release of the eclipse-zenoh Python package. The Makefile
// pins both.
type Release string

const (
	// Newest is the current release.
	Newest Release = "zenoh"
	// Older cannot send timestamps or source info, and has neither matching
	// status nor advanced publishers and subscribers.
	Older Release = "zenoh-older"
)

// Stock is a stock Zenoh node: a Python process that does as it is told.
type Stock struct {
	// ID is the node's zid.
	ID hlc.ID
	// Endpoint is where a router or peer listens, unless its config says otherwise.
	Endpoint string
	// Process allows signals, such as SIGSTOP for a node that stalls.
	Process *rig.Process

	t        testing.TB
	requests io.WriteCloser

	writing  sync.Mutex // held while a request is written
	lastID   atomic.Int64
	handlers sync.Map // id → func(message)
}

// message is a line from the node: the end of a request, or an event of the
// entity that the request with this id declared.
type message struct {
	ID     int             `json:"id"`
	Event  json.RawMessage `json:"event"`
	Result json.RawMessage `json:"result"`
	Error  string          `json:"error"`
}

// StockClient starts a client of the node at endpoint.
func StockClient(t testing.TB, endpoint string, config ...Config) *Stock {
	t.Helper()
	return StartStock(t, "client", append([]Config{Connect(endpoint)}, config...)...)
}

// StartStock starts a "client", "peer" or "router" of the newest release.
func StartStock(t testing.TB, mode string, config ...Config) *Stock {
	t.Helper()
	return Newest.Start(t, mode, config...)
}

// Start starts a node of this release.
func (r Release) Start(t testing.TB, mode string, config ...Config) *Stock {
	t.Helper()
	s, err := r.TryStart(t, mode, config...)
	must.Pass(t, err)
	return s
}

// TryStart is Start for a session that may fail to open.
func (r Release) TryStart(t testing.TB, mode string, config ...Config) (*Stock, error) {
	t.Helper()
	s := &Stock{t: t}
	base := Config{
		"mode": mode,
		// Tests must not lose a link because the machine is busy.
		"transport/link/tx/queue/congestion_control/block/wait_before_close": Patience.Microseconds(),
	}
	if mode != "client" {
		s.Endpoint = Endpoint(t)
		base = rig.Merge(base, Listen(s.Endpoint))
	}
	merged := rig.Merge(append([]Config{base}, config...)...)
	text, err := merged.JSON()
	must.Pass(t, err)

	s.launch([]string{Tool(t, string(r)+"/bin/python", "tools"), "-c", stockProgram})
	return s, s.try(s.newID(), "open", map[string]string{"config": string(text)}, &s.ID)
}

func (s *Stock) launch(command []string) {
	s.t.Helper()
	messages, stdout, err := os.Pipe()
	must.Pass(s.t, err)
	defer stdout.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout = stdout
	s.requests, err = cmd.StdinPipe()
	must.Pass(s.t, err)
	s.Process = StartProcess(s.t, cmd)

	go func() {
		defer messages.Close()
		for decoder := json.NewDecoder(messages); ; {
			var m message
			if decoder.Decode(&m) != nil {
				return
			}
			if handler, ok := s.handlers.Load(m.ID); ok {
				handler.(func(message))(m)
			}
		}
	}()
}

func (s *Stock) newID() int { return int(s.lastID.Add(1)) }

// try sends a request and waits for its result. Its events go to onEvent,
// then and later.
func (s *Stock) try(id int, op string, args, result any, onEvent ...func(json.RawMessage)) error {
	done := make(chan message, 1)
	s.handlers.Store(id, func(m message) {
		if m.Event == nil {
			done <- m
			return
		}
		for _, handle := range onEvent {
			handle(m.Event)
		}
	})
	if onEvent == nil {
		defer s.handlers.Delete(id)
	}
	s.writing.Lock()
	err := json.NewEncoder(s.requests).Encode(map[string]any{"id": id, "op": op, "args": args})
	s.writing.Unlock()
	if err != nil {
		return err
	}
	select {
	case m := <-done:
		if m.Error != "" {
			return errors.New("stock node: " + op + ": " + m.Error)
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(m.Result, result)
	case <-s.Process.Exited():
		return errors.New("stock node ended during " + op)
	case <-time.After(2 * Patience):
		return errors.New("stock node: no answer to " + op)
	}
}

// call is try for a request that must succeed. It returns the request's id.
func (s *Stock) call(op string, args, result any, onEvent ...func(json.RawMessage)) int {
	s.t.Helper()
	id := s.newID()
	must.Pass(s.t, s.try(id, op, args, result, onEvent...))
	return id
}

// Neighbours returns the zids of the routers and peers with which the node has
// a session.
func (s *Stock) Neighbours() (routers, peers []hlc.ID) {
	s.t.Helper()
	var result struct{ Routers, Peers []hlc.ID }
	s.call("neighbours", nil, &result)
	return result.Routers, result.Peers
}

// Close closes the session in good order, and ends the process.
func (s *Stock) Close() {
	s.t.Helper()
	s.call("close", nil, nil)
	s.Kill()
}

// Kill ends the process with SIGKILL.
func (s *Stock) Kill() { s.Process.Kill() }
