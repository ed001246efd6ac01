package testkit

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/internal/rig"
)

// Result is the outcome of a command.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Command returns a varve client command that connects to s.
func (s *Server) Command(args ...string) *exec.Cmd {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*Patience)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, Binary(s.t), args...)
	cmd.Env = append(os.Environ(), "VARVE_CONNECT="+s.Endpoint, "ZENOH_HOME="+s.Dir)
	return cmd
}

// CLI runs a varve client command against s.
func (s *Server) CLI(args ...string) Result {
	s.t.Helper()
	return Run(s.t, s.Command(args...))
}

// Run runs cmd to its end.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	process, err := rig.Start(cmd)
	must.Pass(t, err)
	if err := process.Wait(); !errors.As(err, new(*exec.ExitError)) {
		must.Pass(t, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// StartProcess starts cmd, and kills it when the test ends.
func StartProcess(t testing.TB, cmd *exec.Cmd) *rig.Process {
	t.Helper()
	process, err := rig.Start(cmd)
	must.Pass(t, err)
	t.Cleanup(func() {
		process.Kill()
		showLog(t, cmd.Path, process.Log.String())
	})
	return process
}
