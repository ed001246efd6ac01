package netcore

import (
	"cmp"
	"slices"

	"github.com/varve-io/varve/netcore/keyexpr"
	"github.com/varve-io/varve/netcore/routing"
	"github.com/varve-io/varve/netcore/wire"
)

// Put publishes a value. It returns once local subscribers have run and the
// sample is queued on each link, and blocks while a link is full.
func (s *Session) Put(key string, payload []byte, opts ...Option) error {
	return s.publishWith(options{}.with(opts), key, Put, payload)
}

// Delete publishes the removal of a value, or with wildcards of many.
func (s *Session) Delete(key string, opts ...Option) error {
	return s.publishWith(options{}.with(opts), key, Delete, nil)
}

// Publish sends a sample as it is, without allocating. If the node stamps, a
// timestamp that is missing, or is another clock's and too far ahead, is replaced.
func (s *Session) Publish(sample *Sample) error { return s.publish(sample, Anywhere) }

func (s *Session) publishWith(o options, key string, kind Kind, payload []byte) error {
	o.sample.Key, o.sample.Kind, o.sample.Payload = key, kind, payload
	return s.publish(&o.sample, o.locality)
}

func (s *Session) publish(sample *Sample, to Locality) error {
	if s.closed.Load() {
		return ErrClosed
	}
	qos := sample.QoS
	if rules := s.node.cfg.PublicationQoS; len(rules) > 0 {
		if err := keyexpr.Validate(sample.Key); err != nil {
			return err
		}
		override(rules, sample.Key, &qos, &to)
	}
	m := wire.Push{Key: wire.Key{Suffix: s.namespace.wrap(sample.Key)}, QoS: qos.wire()}
	sample.toWire(&m.Sample)
	if sample.Settled && !sample.Timestamp.IsZero() {
		m.Sample.Unknown = routing.Settle(sample.Timestamp)
	}
	return s.local.Push(&m, to)
}

func override(rules []PublicationQoS, key string, qos *QoS, to *Locality) {
	for _, rule := range rules {
		if slices.ContainsFunc(rule.KeyExprs, func(expr string) bool { return keyexpr.Includes(expr, key) }) {
			qos.Priority, qos.Congestion = cmp.Or(rule.Priority, qos.Priority), cmp.Or(rule.Congestion, qos.Congestion)
			qos.Express, qos.BestEffort = *cmp.Or(rule.Express, &qos.Express), *cmp.Or(rule.BestEffort, &qos.BestEffort)
			*to = *cmp.Or(rule.Destination, to)
			return
		}
	}
}

// Publisher publishes on one key. Its node learns whether anyone subscribes,
// and while nobody does, sends nothing.
type Publisher struct {
	*matcher
	defaults options
}

// Publisher declares a publisher, whose options apply to all that it sends.
func (s *Session) Publisher(key string, opts ...Option) (*Publisher, error) {
	o := options{}.with(opts)
	m, err := s.match(routing.Subscriber, key, &o)
	if err != nil {
		return nil, err
	}
	return &Publisher{m, o}, nil
}

// Put publishes a value.
func (p *Publisher) Put(payload []byte, opts ...Option) error { return p.send(Put, payload, opts) }

// Delete publishes the value's removal.
func (p *Publisher) Delete(opts ...Option) error { return p.send(Delete, nil, opts) }

func (p *Publisher) send(kind Kind, payload []byte, opts []Option) error {
	if p.isClosed() {
		return ErrClosed
	}
	return p.session.publishWith(p.defaults.with(opts), p.key, kind, payload)
}
