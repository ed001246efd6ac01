package transport

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/must"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

// node is a manager whose Receiver keeps copies of what it is given.
type node struct {
	*Manager
	t *testing.T

	mu       sync.Mutex
	gate     chan struct{} // Receive waits for it, if it is set
	forward  func(wire.Message, *Flusher)
	messages []wire.Message
	opened   []*Transport
	ends     []error
}

// network makes nodes that share a Memory.
type network struct {
	*link.Memory
	t    *testing.T
	last byte
}

func newNetwork(t *testing.T) *network { return &network{Memory: link.NewMemory(), t: t} }

func (n *network) node(name string, mode wire.Mode, changes ...func(*Config)) *node {
	n.last++
	return n.nodeWithID(hlc.ID{n.last}, name, mode, changes...)
}

// nodeWithID starts a node, which listens on "mem/<name>" unless that is empty.
func (n *network) nodeWithID(id hlc.ID, name string, mode wire.Mode, changes ...func(*Config)) *node {
	config := DefaultConfig()
	config.Link.Memory = n.Memory
	for _, change := range changes {
		change(&config)
	}
	made := &node{t: n.t}
	var err error
	made.Manager, err = NewManager(Identity{ID: id, Mode: mode}, config, made, nil)
	must.Pass(n.t, err)
	if name != "" {
		must.Pass(n.t, made.Listen(context.Background(), []string{"mem/" + name}, DefaultListenPolicy()))
	}
	made.Start()
	n.t.Cleanup(func() {
		made.resume()
		_ = made.Close()
	})
	return made
}

// pair returns a client, its router, and the client's transport.
func (n *network) pair(changes ...func(*Config)) (client, router *node, up *Transport) {
	router, client = n.node("router", wire.Router, changes...), n.node("", wire.Client, changes...)
	return client, router, client.mustDial("router")
}

func (n *node) mustDial(name string) *Transport {
	n.t.Helper()
	t, err := n.Dial(context.Background(), "mem/"+name)
	must.Pass(n.t, err)
	return t
}

func (n *node) Open(t *Transport) (Receiver, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.opened = append(n.opened, t)
	return n, nil
}

func (n *node) Receive(m wire.Message, f *Flusher) error {
	n.mu.Lock()
	gate, forward := n.gate, n.forward
	n.mu.Unlock()
	if gate != nil {
		<-gate
	}
	if forward != nil {
		forward(m, f)
		return nil
	}
	qos, _ := wire.Inspect(m)
	kept, _, err := new(wire.Decoder).Decode(wire.Append(nil, m), !qos.Has(wire.BestEffort))
	n.mu.Lock()
	defer n.mu.Unlock()
	n.messages = append(n.messages, kept)
	return err
}

func (n *node) Closed(err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ends = append(n.ends, err)
}

func (n *node) handle(forward func(wire.Message, *Flusher)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.forward = forward
}

func (n *node) pause() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.gate = make(chan struct{})
}

func (n *node) resume() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.gate != nil {
		close(n.gate)
		n.gate = nil
	}
}

// seen lets the network settle, and returns what the node has been told.
func (n *node) seen() (messages []wire.Message, opened []*Transport, ends []error) {
	time.Sleep(time.Millisecond)
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.messages, n.opened, n.ends
}

func (n *node) received() []wire.Message {
	messages, _, _ := n.seen()
	return messages
}

// numbered returns a push whose key and payload both follow from i.
func numbered(i, size int, qos wire.QoS) *wire.Push {
	key := fmt.Sprint("k/", i)
	payload := bytes.Repeat([]byte(key), size/len(key)+1)[:size]
	return &wire.Push{Key: wire.Key{Suffix: key}, QoS: qos, Sample: wire.Sample{Payload: payload}}
}

func same(a, b wire.Message) bool {
	qosA, _ := wire.Inspect(a)
	qosB, _ := wire.Inspect(b)
	return qosA == qosB && bytes.Equal(wire.Append(nil, a), wire.Append(nil, b))
}

// rawClient is a client that writes what it likes after a plain handshake.
type rawClient struct {
	handshake
	t *testing.T
}

func (n *network) rawLink(name string) *rawClient {
	config := link.Config{Memory: n.Memory}
	l, err := config.Dial(context.Background(), link.Endpoint{Protocol: "mem", Address: name})
	must.Pass(n.t, err)
	n.t.Cleanup(func() { _ = l.Close() })
	return &rawClient{handshake{link: l, input: newInput(l, l.Info())}, n.t}
}

func (n *network) raw(name string, patch uint8) *rawClient {
	c := n.rawLink(name)
	n.last++
	init := wire.Init{Version: wire.Version, ID: hlc.ID{n.last}, Mode: wire.Client, Resolution: wire.DefaultResolution, BatchSize: 1024, Patch: patch}
	must.Pass(n.t, c.send(&init))
	must.Pass(n.t, c.receive(&init))
	open := wire.Open{Lease: 10 * time.Second, Cookie: init.Cookie}
	must.Pass(n.t, c.send(&open))
	must.Pass(n.t, c.receive(&open))
	return c
}

type rawBatch []byte

func (b rawBatch) Append(to []byte) []byte { return append(to, b...) }

func (c *rawClient) batch(parts ...[]byte) { must.Pass(c.t, c.send(rawBatch(bytes.Join(parts, nil)))) }

func frame(sn uint32, m wire.Message) []byte {
	return wire.Append((&wire.Frame{Reliable: true, Priority: wire.Data, SN: sn}).Append(nil), m)
}
