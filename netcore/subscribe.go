package netcore

import (
	"context"
	"iter"
	"sync"

	"github.com/varve-io/varve/netcore/routing"
	"github.com/varve-io/varve/netcore/wire"
)

// Subscriber is a declared subscriber.
type Subscriber struct{ *handle }

var samples = sync.Pool{New: func() any { return new(Sample) }}

// Subscribe calls handler with each sample whose key intersects keyExpr. The
// sample is borrowed.
func (s *Session) Subscribe(keyExpr string, handler func(*Sample), opts ...Option) (*Subscriber, error) {
	deliver := func(m wire.Push, from *Origin) {
		key, inside := s.namespace.unwrap(m.Key.Suffix)
		if !inside {
			return
		}
		sample := samples.Get().(*Sample)
		sample.fromWire(key, m.QoS, &m.Sample)
		sample.From = from
		handler(sample)
		sample.Key, sample.Payload, sample.Attachment = "", nil, nil
		samples.Put(sample)
	}
	h, err := s.declare(&routing.Entity{Kind: routing.Subscriber, Key: keyExpr, Locality: options{}.with(opts).locality, OnSample: deliver})
	if err != nil {
		return nil, err
	}
	return &Subscriber{h}, nil
}

// Samples subscribes for as long as the loop runs, and yields copies. It ends
// with an error when ctx does or the session closes. A loop that falls behind
// slows the senders.
func (s *Session) Samples(ctx context.Context, keyExpr string, opts ...Option) iter.Seq2[*Sample, error] {
	return func(yield func(*Sample, error) bool) {
		p := newPipe[*Sample]()
		defer p.abandon()
		sub, err := s.Subscribe(keyExpr, func(sample *Sample) { p.send(sample.Clone(), nil, sample.size()) }, opts...)
		if err != nil {
			yield(nil, err)
			return
		}
		defer func() { _ = sub.Close() }() // never fails
		p.drain(ctx, sub.done, yield)
	}
}
