// Package stage gives an example a real varve process on the loopback
// interface, and sessions on it.
package stage

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/netcore"
)

// Stage is a varve that is yet to be started. Set its Args or Config first.
type Stage struct {
	*rig.Server
	sessions []*netcore.Session
}

// New prepares a varve in a temporary folder.
func New() (*Stage, error) {
	dir, err := os.MkdirTemp("", "varve-example-")
	if err != nil {
		return nil, err
	}
	server, err := rig.NewVarve(dir)
	if err != nil {
		_ = os.RemoveAll(dir)
		return nil, err
	}
	return &Stage{Server: server}, nil
}

// WriteFile puts a file in the stage's folder, and returns its path.
func (s *Stage) WriteFile(name, content string) (string, error) {
	path := filepath.Join(s.Dir, name)
	return path, os.WriteFile(path, []byte(content), 0o600)
}

// Join opens a session that is linked to the varve. It redials quickly,
// which keeps the examples short.
func (s *Stage) Join(ctx context.Context, mode netcore.Mode, changes ...func(*netcore.Config)) (*netcore.Session, error) {
	config := netcore.DefaultConfig(mode)
	config.Connect = []string{s.Endpoint}
	config.ConnectRetry.InitialPeriod, config.ConnectRetry.MaxPeriod = 100*time.Millisecond, 200*time.Millisecond
	config.QueryTimeout = rig.Patience
	for _, change := range changes {
		change(&config)
	}
	session, err := netcore.Open(ctx, config)
	if err == nil {
		s.sessions = append(s.sessions, session)
	}
	return session, err
}

// Close ends the sessions and the process, and removes the folder.
func (s *Stage) Close() {
	for _, session := range s.sessions {
		_ = session.Close()
	}
	s.Server.Close()
	_ = os.RemoveAll(s.Dir)
}

// Await repeats check until it passes, for something that is on its way.
func Await(check func() error) error { return rig.Poll(rig.Patience, check) }

// RoundTrip returns once the varve has routed all that the session sent before,
// since it answers a query on key only after that.
func RoundTrip(ctx context.Context, session *netcore.Session, key string) error {
	for _, err := range session.Get(ctx, key) {
		if err != nil {
			return err
		}
	}
	return nil
}
