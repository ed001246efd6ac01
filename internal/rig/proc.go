package rig

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// Proc reads one of the files that Linux keeps about a running process.
func (p *Process) Proc(file string) (string, error) {
	if !p.Running() {
		return "", errors.Join(fmt.Errorf("a process has ended:\n%s", &p.Log), p.Wait())
	}
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), file))
	return string(text), err
}

// Memory returns a size from its status, such as the peak "VmHWM:".
func (p *Process) Memory(field string) (bytes float64, err error) {
	status, err := p.Proc("status")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(status, field)
	_, err = fmt.Sscan(rest, &bytes)
	return bytes * 1024, err
}
