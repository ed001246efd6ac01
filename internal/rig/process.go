package rig

import (
	"bytes"
	"fmt"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// Patience bounds every wait for something that should happen at once. It is
// long so that a crowded machine fails no test.
const Patience = 90 * time.Second

// maxLogBytes is how much of a program's latest output is kept.
const maxLogBytes = 4 << 20

// Log collects a program's output. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text.Write(p)
	l.text.Next(max(0, l.text.Len()-maxLogBytes))
	return len(p), nil
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Process is a running child. On Linux it does not outlive this program.
type Process struct {
	// Log holds the output streams that the command had not redirected.
	Log Log

	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set before exited is closed
}

// Start starts cmd.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.Log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.Log
	}
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed once the process has ended and its output is in the log.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Running reports whether the process has not ended.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Wait waits for the end of the process, and returns nil for exit status 0.
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM and waits. It returns nil for exit status 0.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		return p.err
	case <-time.After(Patience):
		p.Signal(syscall.SIGQUIT) // a Go program logs its stacks
		time.AfterFunc(5*time.Second, p.Kill)
		<-p.exited
		return fmt.Errorf("%s still ran %v after SIGTERM", p.cmd.Path, Patience)
	}
}

// Await polls ready until it is true. It fails when the process ends first,
// or after timeout.
func (p *Process) Await(timeout time.Duration, ready func() bool) error {
	err := Poll(timeout, func() error {
		if p.Running() && !ready() {
			return fmt.Errorf("%s is not ready", p.cmd.Path)
		}
		return nil
	})
	if err == nil && !p.Running() {
		err = fmt.Errorf("%s ended: %v", p.cmd.Path, p.cmd.ProcessState)
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, &p.Log)
	}
	return nil
}

// Poll calls check, less and less often, until it returns nil. After timeout
// it returns the last error.
func Poll(timeout time.Duration, check func() error) error {
	for start := time.Now(); ; {
		err := check()
		if err == nil {
			return nil
		}
		waited := time.Since(start)
		if waited > timeout {
			return fmt.Errorf("after %v: %w", timeout, err)
		}
		time.Sleep(min(2*time.Millisecond+waited/8, 250*time.Millisecond))
	}
}
