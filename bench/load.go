package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/varve-io/varve/internal/rig"
)

// args are settings of the load client; see peer/load/src. Later ones win.
type args map[string]any

// outcome is the load client's report.
type outcome struct {
	Ops, Replies, Wrong    int
	Seconds, P50, P99, Max float64
}

// load is a load client that is connected, and waits for the word to begin.
type load struct {
	t       *trial
	cmd     *exec.Cmd
	process *rig.Process
	input   io.WriteCloser
	output  *bufio.Scanner
}

func (t *trial) loadCommand(command string, settings ...args) *exec.Cmd {
	program, err := rig.Tool("peer/load", "peer")
	t.check(err)
	cmd := exec.Command(program, command)
	for _, part := range settings {
		for name, value := range part {
			cmd.Args = append(cmd.Args, fmt.Sprintf("%s=%v", name, value))
		}
	}
	return cmd
}

// prepare starts a load client of server.
func (t *trial) prepare(server *rig.Server, command string, settings ...args) *load {
	cmd := t.loadCommand(command, append([]args{{"connect": server.Endpoint}}, settings...)...)
	output, stdout, err := os.Pipe()
	t.check(err)
	t.cleanup(func() { _ = output.Close() })
	cmd.Stdout = stdout
	l := &load{t: t, cmd: cmd, output: bufio.NewScanner(output)}
	l.input, err = cmd.StdinPipe()
	t.check(err)
	l.process = t.start(cmd)
	t.check(stdout.Close())
	l.line('r') // "ready"
	return l
}

// line returns the next line that begins with first. Others are Zenoh's log.
func (l *load) line(first byte) []byte {
	for l.output.Scan() {
		line := l.output.Bytes()
		if len(line) > 0 && line[0] == first {
			return line
		}
		fmt.Fprintf(&l.process.Log, "%s\n", line)
	}
	l.t.failf("%v: %v\n%s", l.cmd.Args[1:], l.process.Wait(), &l.process.Log)
	return nil
}

func (l *load) begin() {
	_, err := io.WriteString(l.input, "\n")
	l.t.check(err)
}

// wait returns the report. Any wrong answer fails the trial.
func (l *load) wait() (o outcome) {
	l.t.check(json.Unmarshal(l.line('{'), &o))
	if o.Wrong > 0 || o.Ops == 0 {
		l.t.failf("%v: %d of %d operations went wrong\n%s", l.cmd.Args[1:], o.Wrong, o.Ops, &l.process.Log)
	}
	return o
}

// end closes the client's sessions in good order.
func (l *load) end() {
	_ = l.input.Close()
	l.t.check(l.process.Wait())
}

// measure runs the client to its end. The figure holds its rate, and what an
// operation cost the servers.
func (l *load) measure(servers ...*rig.Process) (figure, outcome) {
	t := l.t
	serverCPU, clientCPU := t.cpu(servers...), t.cpu(l.process)
	l.begin()
	o := l.wait()
	ops := float64(o.Ops)
	f := figure{
		Value:     ops / o.Seconds,
		CPU:       (t.cpu(servers...) - serverCPU) / ops,
		ClientCPU: (t.cpu(l.process) - clientCPU) / ops,
		Resident:  t.resident(servers...),
	}
	l.end()
	return f, o
}

// run prepares and measures a load client of one server.
func (t *trial) run(server *rig.Server, command string, settings ...args) (figure, outcome) {
	return t.prepare(server, command, settings...).measure(server.Process)
}

// rate records the rate of a load client, if the row is wanted.
func (t *trial) rate(r *row, server *rig.Server, command string, settings ...args) {
	if t.wants(r) {
		f, _ := t.run(server, command, settings...)
		t.record(r, f)
	}
}

// latency returns the median time of a get, asked for one at a time.
func (t *trial) latency(server *rig.Server, settings ...args) figure {
	f, o := t.run(server, "get", append([]args{{"seconds": t.seconds(1)}}, settings...)...)
	f.Value = o.P50
	return f
}
