package advanced

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-io/varve/netcore"
)

// PublisherConfig says what a Publisher offers. It always numbers and stamps its
// samples, which lets subscribers notice a gap.
type PublisherConfig struct {
	// Cache is how many of the latest samples it keeps for subscribers to ask for.
	Cache int
	// Heartbeat, unless zero, is how often it announces its last number, so that
	// the loss of a last sample is noticed too.
	Heartbeat time.Duration
	// Sporadic sends a heartbeat only if there has been a sample since the last.
	Sporadic bool
	// Detectable lets subscribers notice it, and fetch its cache, when it comes
	// into reach.
	Detectable bool
	// Meta is a key that is added to its token's.
	Meta string
	// QoS applies to its samples. The zero value is reliable and blocking.
	QoS netcore.QoS
}

// Publisher publishes on one key, and keeps what subscribers may miss.
type Publisher struct {
	plain   *netcore.Publisher
	session *netcore.Session
	cfg     PublisherConfig
	source  netcore.Source
	parts   []io.Closer

	// sending keeps the samples in the order of their numbers.
	sending sync.Mutex
	sent    atomic.Uint64

	mu    sync.Mutex
	cache []*netcore.Sample // oldest first
}

// NewPublisher declares a publisher.
func NewPublisher(session *netcore.Session, key string, cfg PublisherConfig) (*Publisher, error) {
	plain, err := session.Publisher(key)
	if err != nil {
		return nil, err
	}
	p := &Publisher{plain: plain, session: session, cfg: cfg, source: session.NewSource(), parts: []io.Closer{plain}}
	own := ownKey(key, "pub", p.source, cfg.Meta)
	if cfg.Cache > 0 {
		err = keep(&p.parts)(session.Queryable(own, p.answer))
	}
	if cfg.Detectable && err == nil {
		err = keep(&p.parts)(session.Liveliness().Token(own))
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	if cfg.Heartbeat > 0 {
		go p.beat(own)
	}
	return p, nil
}

// keep returns a function that adds what was declared to parts.
func keep(parts *[]io.Closer) func(io.Closer, error) error {
	return func(part io.Closer, err error) error {
		if err == nil {
			*parts = append(*parts, part)
		}
		return err
	}
}

func closeAll(parts []io.Closer) (err error) {
	for _, part := range slices.Backward(parts) {
		err = errors.Join(err, part.Close())
	}
	return err
}

// Close withdraws the publisher and its cache.
func (p *Publisher) Close() error { return closeAll(p.parts) }

// Matching reports whether a subscriber is known to exist.
func (p *Publisher) Matching() bool { return p.plain.Matching() }

// Put publishes a value.
func (p *Publisher) Put(payload []byte) error { return p.Publish(&netcore.Sample{Payload: payload}) }

// Delete publishes the value's removal.
func (p *Publisher) Delete() error { return p.Publish(&netcore.Sample{Kind: netcore.Delete}) }

// Publish sends a sample with the publisher's own key, source and QoS. It is in
// the cache even if an error says that it could not be sent. A subscriber's
// handler on the same node must not call it for the key that it is handling.
func (p *Publisher) Publish(sample *netcore.Sample) error {
	select {
	case <-p.plain.Done():
		return netcore.ErrClosed
	default:
	}
	p.sending.Lock()
	defer p.sending.Unlock()
	s := *sample
	s.Key, s.QoS, s.Source = p.plain.Key(), p.cfg.QoS, p.source
	s.Source.Sequence = uint32(p.sent.Load())
	if s.Timestamp.IsZero() {
		s.Timestamp = p.session.Node().Clock().Now() // so that the cached copy is the same event
	}
	if p.cfg.Cache > 0 {
		p.mu.Lock()
		if len(p.cache) == p.cfg.Cache {
			p.cache[0], p.cache = nil, p.cache[1:]
		}
		p.cache = append(p.cache, s.Clone())
		p.mu.Unlock()
	}
	defer p.sent.Add(1)
	return p.session.Publish(&s)
}

func (p *Publisher) answer(q *netcore.Query) {
	request, ok := ParseRequest(q, p.session.Node().Clock().Physical())
	if !ok {
		return
	}
	p.mu.Lock()
	samples := slices.Clone(p.cache)
	p.mu.Unlock()
	samples = slices.DeleteFunc(samples, func(s *netcore.Sample) bool { return !request.Selects(s.Source, s.Timestamp) })
	if request.Max > 0 {
		samples = samples[max(len(samples)-request.Max, 0):]
	}
	for _, s := range samples {
		if q.Reply(s) != nil {
			return
		}
	}
}

func (p *Publisher) beat(key string) {
	qos := netcore.QoS{Priority: p.cfg.QoS.Priority, Congestion: netcore.Drop}
	if p.cfg.Sporadic {
		qos.Congestion = netcore.Block
	}
	ticks := time.NewTicker(p.cfg.Heartbeat)
	defer ticks.Stop()
	for announced := uint64(0); ; {
		select {
		case <-p.plain.Done():
			return
		case <-ticks.C:
		}
		if sent := p.sent.Load(); sent > 0 && (sent != announced || !p.cfg.Sporadic) {
			if p.session.Put(key, binary.LittleEndian.AppendUint32(nil, uint32(sent-1)), netcore.WithQoS(qos)) == nil {
				announced = sent
			}
		}
	}
}
