package transport

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/netcore/link"
	"github.com/varve-io/varve/netcore/wire"
)

const (
	maxMulticastBatch = 8192
	// maxMemberScopes bounds the key expressions that one member has declared, in bytes.
	maxMemberScopes = 1 << 20
)

var errTooManyScopes = errors.New("too many declared key expressions")

// Multicast tunes the transports over multicast groups. Resolution, BatchSize
// and these switches must be the same for all of a group's members.
type Multicast struct {
	JoinInterval     time.Duration
	MaxMembers       int
	QoS, Compression bool
}

// group is a transport over a multicast group. It has no handshake and carries
// only publications. The Handler sees the whole group as one peer that
// subscribes to everything.
type group struct {
	*conn
	link *link.Group
	// expander undoes the compression of batches, whoever sent them.
	expander reader
	// members is guarded by the transport's receiving lock.
	members map[netip.AddrPort]*member
	// assembling is apart from the node's, since a member cannot be made to give way.
	assembling allowance
}

// member is a node that has announced itself to the group.
type member struct {
	reader
	terms terms
	id    hlc.ID
	heard time.Duration

	group      *group
	scopes     map[uint16]string
	scopeBytes int
}

func (m *Manager) joinGroup(t target) error {
	switch auth := &m.config.Auth; {
	case m.identity.Mode == wire.Client:
		return errors.New("a client cannot join a multicast group")
	case auth.usesPasswords() || auth.PrivateKey != nil:
		return errors.New("a multicast group cannot authenticate its members, and this node demands authentication")
	}
	l, err := m.config.Link.Join(t.endpoint)
	if err != nil {
		return err
	}
	settings := &m.config.Multicast
	h := &handshake{link: l, terms: terms{
		batchSize: min(m.config.BatchSize, l.Info().MTU, maxMulticastBatch), resolution: m.config.Resolution,
		qos: settings.QoS, compression: settings.Compression, markers: true,
	}}
	h.peer = Peer{ID: hlc.NewID(), Mode: wire.Peer, Multicast: true, QoS: settings.QoS}
	m.mu.Lock()
	defer m.mu.Unlock()
	c, err := m.create(h)
	if err != nil {
		return errors.Join(err, l.Close())
	}
	g := &group{conn: c, link: l, members: map[netip.AddrPort]*member{}}
	m.workers.Go(g.run)
	return nil
}

func (g *group) run() {
	t := g.transport
	var helpers sync.WaitGroup
	helpers.Go(g.write)
	select {
	case <-g.manager.started:
	case <-g.manager.ctx.Done():
	}
	err := t.open()
	for _, d := range []*wire.Declare{
		{Kind: wire.DeclareSubscriber, ID: 1, Key: wire.Key{Suffix: "**"}},
		{Kind: wire.DeclareFinal, HasInterest: true},
	} {
		err = errors.Join(err, t.receiver.Receive(d, nil))
	}
	helpers.Go(g.announce)
	if err == nil {
		err = g.listen()
	}
	g.abort(err)
	helpers.Wait()
	if g.cause != nil {
		g.manager.log.Warn("left a multicast group", "group", g.info.Remote, "cause", g.cause)
	}
	t.finish(g.cause)
}

// announce sends a JOIN at each interval, and forgets members that do not.
func (g *group) announce() {
	m, q := g.manager, &g.queue
	join := wire.Join{
		Version: wire.Version, ID: m.identity.ID, Mode: m.identity.Mode, Resolution: g.terms.resolution,
		BatchSize: uint16(g.terms.batchSize), Lease: m.config.Lease, QoS: g.terms.qos, Patch: patchLevel,
	}
	ticker := time.NewTicker(m.config.Multicast.JoinInterval)
	defer ticker.Stop()
	for {
		q.mu.Lock()
		for p := range wire.Priority(wire.Priorities) {
			join.Next[p] = wire.NextSN{Reliable: q.sn.peek(classOf(p, true)), BestEffort: q.sn.peek(classOf(p, false))}
		}
		if q.first == nil && q.state == queueOpen {
			q.first = q.ownChunk(join.Append(nil))
			q.wake()
		}
		q.mu.Unlock()
		if g.transport.receiving.TryLock() { // while the reader is held up, silence proves nothing
			for address, known := range g.members {
				if m.now()-known.heard > known.terms.lease {
					g.remove(address)
				}
			}
			g.transport.receiving.Unlock()
		}
		select {
		case <-g.aborted:
			return
		case <-ticker.C:
		}
	}
}

func (g *group) listen() error {
	buffer := make([]byte, math.MaxUint16)
	for {
		n, from, err := g.link.Receive(buffer)
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		g.transport.receiving.Lock()
		err = g.receive(buffer[:n], from)
		if _, left := errors.AsType[closeReceived](err); left || errors.Is(err, errTooManyScopes) {
			g.remove(from)
		} else if err != nil {
			g.manager.logRefusal("udp/"+from.String(), err)
		}
		g.transport.receiving.Unlock()
	}
}

func (g *group) receive(batch []byte, from netip.AddrPort) (err error) {
	if g.terms.compression {
		batch, err = g.expander.expand(batch)
	}
	if len(batch) > 0 && wire.KindOf(batch[0]) == wire.KindJoin {
		var join wire.Join
		if batch, err = join.Decode(batch); err == nil {
			err = g.admit(&join, from)
		}
	}
	known := g.members[from]
	if err != nil || known == nil {
		return err
	}
	known.heard = g.manager.now()
	if g.manager.Transport(known.id) != nil {
		return nil // its publications come by that transport too
	}
	g.manager.stats.receivedBytes.Add(uint64(len(batch)))
	defer known.settle()
	return known.batch(batch)
}

func (g *group) admit(join *wire.Join, from netip.AddrPort) error {
	m := g.manager
	if known := g.members[from]; known != nil && known.id == join.ID || join.ID == m.identity.ID {
		return nil
	}
	switch {
	case join.Mode == wire.Router && m.identity.Mode == wire.Router:
		return nil // routers that relayed for each other would make loops
	case join.Version != wire.Version || join.Resolution != g.terms.resolution || int(join.BatchSize) != g.terms.batchSize:
		return fmt.Errorf("its version, resolution or batch size (%d) is not the group's", join.BatchSize)
	case len(g.members) >= m.config.Multicast.MaxMembers:
		return fmt.Errorf("the limit of %d members is reached", len(g.members))
	}
	joined := &member{group: g, id: join.ID, scopes: map[uint16]string{}}
	joined.terms = terms{resolution: join.Resolution, lease: join.Lease, markers: join.Patch >= 1}
	joined.reader = reader{transport: g.transport, receiver: joined, terms: &joined.terms, allowance: &g.assembling}
	g.remove(from)
	g.members[from] = joined
	return nil
}

func (g *group) remove(address netip.AddrPort) {
	if known := g.members[address]; known != nil {
		known.forget()
		delete(g.members, address)
	}
}

// Receive passes on the member's publications, with their keys spelt out.
func (m *member) Receive(message wire.Message, f *Flusher) error {
	switch message := message.(type) {
	case *wire.Push:
		if key, ok := m.resolve(message.Key); ok {
			message.Key = wire.Key{Suffix: key}
			return m.group.transport.receiver.Receive(message, f)
		}
	case *wire.Declare:
		if key, ok := m.resolve(message.Key); ok && message.Kind <= wire.UndeclareKeyExpr {
			scope := uint16(message.ID)
			m.scopeBytes += len(key) - len(m.scopes[scope])
			if m.scopes[scope] = strings.Clone(key); m.scopeBytes > maxMemberScopes {
				return errTooManyScopes
			}
		}
	}
	return nil
}

// Closed is never called: a member comes and goes inside its group.
func (m *member) Closed(error) {}

func (m *member) resolve(k wire.Key) (key string, ok bool) {
	prefix := m.scopes[k.Scope]
	return prefix + k.Suffix, k.Scope == 0 || prefix != ""
}
