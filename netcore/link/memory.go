package link

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
)

// memoryBuffer is how many bytes a memory link holds in each direction.
const memoryBuffer = 64 << 10

var errNoMemory = errors.New(`"mem" endpoints need an in-process network`)

// Memory is a network inside one process, with endpoints "mem/<name>". Its
// links touch no socket, so nodes on it run under testing/synctest.
type Memory struct {
	mu        sync.Mutex
	listeners map[string]*memoryListener
	accepted  map[*memoryLink]string // open links, with their listener's name
}

// NewMemory returns an empty network.
func NewMemory() *Memory {
	return &Memory{listeners: map[string]*memoryListener{}, accepted: map[*memoryLink]string{}}
}

// Cut breaks every link that was made to "mem/<name>".
func (m *Memory) Cut(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for l, listener := range m.accepted {
		if listener == name {
			l.in.end(net.ErrClosed, true)
			l.out.end(net.ErrClosed, true)
		}
	}
}

type memoryListener struct {
	*backlog
	endpoint Endpoint
}

func listenMemory(_ context.Context, e Endpoint, c *Config) (Listener, error) {
	m := c.Memory
	if m == nil {
		return nil, errNoMemory
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.listeners[e.Address]; l != nil && !l.isShut() {
		return nil, errors.New("address already in use")
	}
	l := &memoryListener{newBacklog(), e}
	m.listeners[e.Address] = l
	return l, nil
}

func (l *memoryListener) Locators() []string { return []string{l.endpoint.String()} }

func (l *memoryListener) Close() error {
	l.shut()
	return nil
}

func dialMemory(_ context.Context, e Endpoint, c *Config) (Link, error) {
	m := c.Memory
	if m == nil {
		return nil, errNoMemory
	}
	up, down := newMemoryPipe(), newMemoryPipe()
	near, far := &memoryLink{m, down, up, "mem/dialer", e.String()}, &memoryLink{m, up, down, e.String(), "mem/dialer"}
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.listeners[e.Address]; l == nil || !l.offer(far) {
		return nil, fmt.Errorf("dial %s: connection refused", e)
	}
	m.accepted[far] = e.Address
	return near, nil
}

type memoryLink struct {
	network       *Memory
	in, out       *memoryPipe
	local, remote string
}

func (l *memoryLink) Info() Info {
	return Info{Protocol: "mem", Local: l.local, Remote: l.remote, Reliable: true, Streamed: true, MTU: maxBatch}
}

func (l *memoryLink) Read(b []byte) (int, error)  { return l.in.read(b) }
func (l *memoryLink) Write(b []byte) (int, error) { return l.out.write(b, true) }

func (l *memoryLink) TryWrite(b []byte) int {
	n, _ := l.out.write(b, false)
	return n
}

func (l *memoryLink) CloseWrite() error {
	l.out.end(io.EOF, false)
	return nil
}

func (l *memoryLink) Close() error {
	l.in.end(net.ErrClosed, true)
	l.out.end(io.EOF, false)
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	delete(l.network.accepted, l)
	return nil
}

// memoryPipe is one direction of a link.
type memoryPipe struct {
	mu      sync.Mutex
	changed sync.Cond
	data    bytes.Buffer
	err     error // what a read returns once data has run out
}

func newMemoryPipe() *memoryPipe {
	p := &memoryPipe{}
	p.changed.L = &p.mu
	return p
}

func (p *memoryPipe) read(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.data.Len() == 0 {
		if p.err != nil {
			return 0, p.err
		}
		p.changed.Wait()
	}
	p.changed.Broadcast()
	return p.data.Read(b)
}

func (p *memoryPipe) write(b []byte, wait bool) (written int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.err == nil {
		n := min(len(b)-written, memoryBuffer-p.data.Len())
		p.data.Write(b[written : written+n])
		p.changed.Broadcast()
		if written += n; written == len(b) || !wait {
			return written, nil
		}
		p.changed.Wait()
	}
	return written, io.ErrClosedPipe
}

func (p *memoryPipe) end(err error, discard bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if discard {
		p.data.Reset()
	}
	if discard || p.err == nil {
		p.err = err
	}
	p.changed.Broadcast()
}
